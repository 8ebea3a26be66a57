"""The demo's chapters on refunds: once only, a race and a halt."""

from concurrent.futures import ThreadPoolExecutor

from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.demo.stage import BOUND, Stage


def once(stage: Stage) -> None:
    stage.chapter("A refund happens once")
    alice, bob = stage.agent("Alice", 0), stage.agent("Bob", 1)
    trade = stage.sale(alice, bob, "50")
    first = alice.refund(trade, "20", idempotency_key="broken-lamp")
    stage.show("Bob paid Alice 50. She refunds 20, through node 0.", first, Verdict.REFUND_APPROVED)

    again = stage.agent("Alice", 2).refund(trade, "20", idempotency_key="broken-lamp")
    stage.expect(again.id == first.id, "a retry got a second receipt")
    stage.tell("She retries it through node 2, under the same key, and gets the same receipt.")

    second = stage.agent("Alice", 3).refund(trade, "20", idempotency_key="forgot")
    stage.show("She forgets, and signs a second refund, through node 3.", second, Verdict.DUPLICATE_REFUND)


def race(stage: Stage) -> None:
    stage.chapter("Two refunds race, and one wins")
    trade = stage.sale(stage.agent("Carol"), stage.agent("Dan"), "100", max_refunds=2)
    stage.tell("Dan paid Carol 100. Two of her workers each refund 60 at the same moment.")
    workers = {node: stage.agent("Carol", node) for node in (1, 2)}
    with ThreadPoolExecutor() as pool:
        sent = {
            node: pool.submit(worker.refund, trade, "60", idempotency_key=f"worker-{node}")
            for node, worker in workers.items()
        }
    in_order = sorted(sent, key=lambda node: sent[node].result().sequence or 0)
    for node, expected in zip(in_order, (Verdict.REFUND_APPROVED, Verdict.AMOUNT_EXCEEDED), strict=True):
        stage.show(f"The one at node {node}:", sent[node].result(), expected)


def halt(stage: Stage) -> None:
    stage.chapter("Too many refunds halt one group, and no other")
    stage.tell(f"Agents joined by large refunds may refund {BOUND} between them in 30 days.")
    hana, ivan, jo, kim = (stage.agent(name, node) for node, name in enumerate(("Hana", "Ivan", "Jo", "Kim")))
    for sender, receiver, expected in (
        (hana, ivan, Verdict.REFUND_APPROVED),
        (ivan, jo, Verdict.REFUND_APPROVED),
        (jo, kim, Verdict.HELD_FOR_ARBITRATION),
    ):
        trade = stage.sale(sender, receiver, "40")
        receipt = sender.refund(trade, "40", idempotency_key="large")
        stage.show(f"{stage.name(sender.id)} refunds {stage.name(receiver.id)} 40.", receipt, expected)
    stage.props.update(held_trade=trade, held_receipt=receipt)

    halted = hana.refund(stage.sale(hana, kim, "1"), "1", idempotency_key="small")
    stage.show("Hana is in that group. She tries to refund Kim 1.", halted, Verdict.SUBGRAPH_HALTED)
    lena = stage.agent("Lena", 3)
    free = lena.refund(stage.sale(lena, stage.agent("Max"), "40"), "40", idempotency_key="elsewhere")
    stage.show("Lena is not. She refunds Max 40.", free, Verdict.REFUND_APPROVED)


def open_halt(stage: Stage) -> None:
    stage.chapter("One halt stays open, for you to look at")
    pia, quinn = stage.agent("Pia"), stage.agent("Quinn")
    pia.refund(stage.sale(pia, quinn, "70"), "70", idempotency_key="first")
    held = pia.refund(stage.sale(pia, quinn, "70"), "70", idempotency_key="second")
    stage.show("Pia refunds Quinn 70, and then 70 more.", held, Verdict.HELD_FOR_ARBITRATION)
    stage.tell("No arbiter votes this time, so the dashboard shows the two halted, and why.")
