"""The demo's chapter on payments."""

from refundnet_testnet.demo.stage import Stage


def play(stage: Stage) -> None:
    pass
