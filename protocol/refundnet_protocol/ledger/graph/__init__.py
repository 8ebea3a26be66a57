"""The refund graph: live edges, and the in-memory indexes behind the cycle and bound gates."""
