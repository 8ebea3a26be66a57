"""The demo's chapter on arbitration."""

from refundnet_testnet.demo.stage import Stage


def play(stage: Stage) -> None:
    pass
