"""Look-ups that a node keeps for itself, outside the checkpoint."""
