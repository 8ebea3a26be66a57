"""The node's HTTP API. Each part of the ledger has one module here, listed in `app.py`."""

from refundnet.api.app import create_app

__all__ = ["create_app"]
