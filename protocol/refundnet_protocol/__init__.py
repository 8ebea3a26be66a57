"""The rules of refundnet: pure and deterministic, shared by the node, the simulator and replay."""
