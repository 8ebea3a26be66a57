"""Accounts that outlive their keys: workers, rotation and recovery."""
