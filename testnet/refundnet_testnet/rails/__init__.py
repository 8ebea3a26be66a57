"""Rails on loopback, for the demo and the tests: a real EVM chain, and a stand-in for Stripe."""
