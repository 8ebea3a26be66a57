"""`refundnet demo`: the whole story, told by four real validators."""

from refundnet_testnet.demo.command import demo

__all__ = ["demo"]
