"""Checking operations' signatures in other processes, ahead of the core."""
