"""Benchmarks: `refundnet testnet bench`."""
