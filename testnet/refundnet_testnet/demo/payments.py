"""The demo's chapter on payments: a reply is lost, and the money still moves only once."""

from refundnet import Attempt, RailReport, Wallet
from refundnet.views.payments import PaymentResult
from refundnet_protocol.ledger.payments.gate import Decision
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.demo.stage import Stage


def play(stage: Stage) -> None:
    stage.chapter("A lost reply does not pay twice")
    shop, buyer = stage.agent("Uma", 0), stage.agent("Vic", 1)
    trade = stage.sale(shop, buyer, "30")
    shop.refund(trade, "12", idempotency_key="late")
    payout = buyer.claim(trade, idempotency_key="late")
    transfers: list[str] = []

    def send(attempt: Attempt) -> RailReport:
        transfers.append(attempt.rail_key)
        raise TimeoutError

    def lookup(attempt: Attempt) -> RailReport:
        return RailReport.paid() if attempt.rail_key in transfers else RailReport.unknown()

    def show(deed: str, result: PaymentResult, expected: Decision) -> None:
        stage.tell(deed)
        stage.chapters[-1].receipts.append(result.receipt)
        stage.answer(result.decision, result.directive, "green" if result.paid else "yellow")
        stage.expect(result.decision == expected, f"the gate should have said {expected}")

    Wallet(shop, send).pay(payout)
    restarted = stage.agent("Uma", 2)
    show(
        "Uma owes Vic a refund of 12. Her wallet sends it by bank, hears nothing, and tries again.",
        Wallet(restarted, send).pay(payout),
        Decision.RECONCILE,
    )
    show(
        "It asks the bank about the attempt's key.",
        Wallet(restarted, send, lookup).pay(payout),
        Decision.STOP,
    )
    stage.expect(len(transfers) == 1, "the wallet paid twice")
    stage.show("Vic got 12, once.", buyer.acknowledge(payout), Verdict.PAYOUT_ACKNOWLEDGED)
