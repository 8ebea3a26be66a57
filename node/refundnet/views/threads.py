"""The JSON shapes of refund requests."""
