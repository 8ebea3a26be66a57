"""The JSON shapes of cases and arbitration."""
