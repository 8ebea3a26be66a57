"""The demo's chapter on the loop allowance: a market that trades both ways, and a ring that is stopped."""

from itertools import cycle, islice, permutations

from refundnet import Client, Receipt
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.demo.stage import LOOP_ALLOWANCE, Stage

_MOST_HOPS = 30


def play(stage: Stage) -> None:
    stage.chapter("A market refunds both ways, but a ring is stopped")
    stage.tell(f"Each agent may be charged {LOOP_ALLOWANCE} in 30 days for refunds that close a loop.")
    shops = [stage.agent(name, node) for node, name in enumerate(("Nora", "Omar", "Rosa"))]
    stage.tell("Nora, Omar and Rosa all sell to each other, and each refunds each of the others 2.")
    *earlier, last = (_refund(stage, seller, buyer, "2") for seller, buyer in permutations(shops, 2))
    stage.expect(all(receipt.accepted for receipt in earlier), "an honest refund was refused")
    looped = sum("loop_charge" in receipt.detail for receipt in (*earlier, last))
    stage.show(f"All six pass, though {looped} close a loop. The last:", last, Verdict.REFUND_APPROVED)
    stage.tell(_in_words(stage, last))

    erin, finn, gita = stage.agent("Erin", 0), stage.agent("Finn", 1), stage.agent("Gita", 2)
    stage.tell("Erin, Finn and Gita pass a refund of 5 round and round.")
    passed = 0
    for sender, receiver in islice(cycle(((erin, finn), (finn, gita), (gita, erin))), _MOST_HOPS):
        receipt = _refund(stage, sender, receiver, "5")
        if not receipt.accepted:
            break
        passed += 1
    deed = f"After {passed} hops, {stage.name(sender.id)} tries to refund {stage.name(receiver.id)} again."
    stage.show(deed, receipt, Verdict.CYCLE_DETECTED)
    stage.tell(_in_words(stage, receipt))
    stage.show(
        "The market goes on. Nora refunds Omar 2.",
        _refund(stage, shops[0], shops[1], "2"),
        Verdict.REFUND_APPROVED,
    )


def _refund(stage: Stage, seller: Client, buyer: Client, amount: str) -> Receipt:
    trade = stage.sale(seller, buyer, amount)
    return seller.refund(trade, amount, idempotency_key=trade.reference)


def _in_words(stage: Stage, receipt: Receipt) -> str:
    detail = receipt.detail
    path = [stage.name(agent) for agent in detail["path"]]
    return (
        f"The receipt names the loop, {' -> '.join([*path, path[0]])}, "
        f"a charge of {detail['loop_charge']}, and {detail['loop_allowance_left']} left."
    )
