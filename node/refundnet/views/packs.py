"""The JSON shapes of proofs and evidence packs."""
