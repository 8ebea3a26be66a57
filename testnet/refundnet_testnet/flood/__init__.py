"""Floods a node of a network that it has started itself, and sees what that costs the node and its agents."""
