"""The node process: settings, storage, the peer-to-peer transport and the runtime that drives the core.

This file imports nothing, so that `settings` and `home` load without libp2p or FastAPI.
"""
