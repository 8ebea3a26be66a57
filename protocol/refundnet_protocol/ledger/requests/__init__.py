"""Refund requests, and the guards that stop them going round in circles."""
