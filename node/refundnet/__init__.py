"""Agents agree on refunds, with no central authority.

All but `Key` and `RefundnetError` comes from `refundnet.client`, and is imported on first use: a node, and a
command that talks to none, should not pay for httpx.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from refundnet.errors import RefundnetError as RefundnetError
from refundnet.files.keys import Key as Key

if TYPE_CHECKING:
    from refundnet.client import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # `from refundnet import api` asks here before it looks for the module.
        if name == "__all__" or (name[:1].isalpha() and not find_spec(f"{__name__}.{name}")):
            client = import_module("refundnet.client")
            if name == "__all__":
                return sorted(["Key", "RefundnetError", *client.EXPORTS])
            if name in client.EXPORTS:
                return getattr(client, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __getattr__("__all__")
