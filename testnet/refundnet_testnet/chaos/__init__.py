"""Fault runs: the workload's agents on real nodes, under a seeded schedule of faults."""
