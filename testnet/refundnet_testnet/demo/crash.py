"""The demo's last chapter: a validator is killed, and comes back."""

from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.demo.stage import Stage

_VICTIM = 3


def play(stage: Stage) -> None:
    stage.chapter("A validator is killed, and catches up")
    stage.network.kill(_VICTIM)
    stage.tell(f"Node {_VICTIM} gets kill -9. Three of four are enough to go on.")
    yara = stage.agent("Yara", 0)
    trade = stage.sale(yara, stage.agent("Zed", 1), "30")
    receipt = yara.refund(trade, "30", idempotency_key="while-down")
    stage.show("Yara refunds Zed 30.", receipt, Verdict.REFUND_APPROVED)

    stage.network.start(_VICTIM)
    stage.network.wait_ready()
    copy = stage.agent("Yara", _VICTIM).receipt(receipt.id)
    stage.expect(copy == receipt, f"node {_VICTIM} has another receipt")
    stage.tell(f"Node {_VICTIM} starts again, and has the same receipt for the refund that it missed.")
    digests = set()
    for node in range(len(stage.network.apis)):
        reader = stage.agent("Yara", node)
        reader.receipt(receipt.id)
        digest = reader.commit(receipt.height or 0).digest
        digests.add(digest)
        stage.tell(f"node {node}, height {receipt.height}: {digest[:32]}", indent=6)
    stage.expect(len(digests) == 1, "the nodes disagree")
    stage.tell("All four hold the same history.")
