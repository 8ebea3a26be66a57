"""Runs a refund history through the rules: offline on its own clock, or through a live network."""
