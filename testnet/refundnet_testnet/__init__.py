"""Local networks, the simulator, fault runs and the demo."""
