"""A receipt as a model needs it: what happened, and what to do next with the tools that it has."""

from refundnet.mcp.marking import marked
from refundnet.mcp.session import Answer
from refundnet.views.receipts import OperationStatus, Receipt
from refundnet_protocol.ledger.verdicts import Verdict

# Beside the ledger's directive, which may speak of actions that no tool offers.
_NEXT_STEPS = {
    Verdict.HELD_FOR_ARBITRATION: "Do not send it again. Tell the owner; follow its case with explain.",
    Verdict.CYCLE_DETECTED: "Do not retry or send it by another route. Tell the owner, who can appeal.",
    Verdict.SUBGRAPH_HALTED: "Do not retry now. Tell the owner, and try again only once the case has ended.",
    Verdict.AMOUNT_EXCEEDED: "Check the amount against the trade's `remaining` in list_trades.",
    Verdict.WRONG_DIRECTION: "You paid in this trade: use request_refund.",
    Verdict.UNKNOWN_TRANSACTION: "Check the id with list_trades.",
    Verdict.NOT_A_PARTY: "Check the id with status or list_trades, which show only your own.",
    Verdict.ACCOUNT_FROZEN: "Do nothing more. Tell the owner that the account is frozen.",
    Verdict.OUT_OF_TURN: "Your last turn stands. Wait until status lists this thread again.",
    Verdict.IDEMPOTENCY_CONFLICT: "An earlier call took its place. Check the trade before any more.",
}
_OVER_KEY_LIMIT = ("key_limit", "above_key_limit")
_PENDING = (
    "This is not a failure: it may still take effect. Call explain with the receipt's id, or repeat this "
    "very call, which is safe. Do not make up for it in any other way."
)
_SHOWN = ("id", "verdict", "cause", "directive", "subject", "asset", "detail", "outcome", "waits_for")


def answer(receipt: Receipt, done: str = "Follow the receipt's directive.") -> Answer:
    """`done` is the next step if the action was accepted."""
    outcome, step = _outcome(receipt, done)
    return {"outcome": outcome, "next_step": step, "receipt": brief(receipt)}


def already_done(receipt: Receipt, step: str) -> Answer:
    return {
        "outcome": "already_done",
        "next_step": f"Nothing was sent now. {step}",
        "receipt": brief(receipt),
    }


def may_count(receipt: Receipt) -> bool:
    """Whether the money has gone, or still may."""
    if receipt.verdict is Verdict.HELD_FOR_ARBITRATION:
        return receipt.outcome is None or receipt.outcome.state != "dropped"
    return receipt.accepted or (receipt.verdict is None and receipt.status is not OperationStatus.EXPIRED)


def brief(receipt: Receipt) -> Answer:
    found: Answer = marked({name: getattr(receipt, name) for name in _SHOWN})
    return found | {"proved": True} if receipt.proved else found


def next_step_after_refusal(receipt: Receipt) -> str:
    if receipt.verdict in _NEXT_STEPS:
        return _NEXT_STEPS[receipt.verdict]
    if receipt.signing_key and (
        receipt.verdict is Verdict.NOT_AUTHORIZED or receipt.cause in _OVER_KEY_LIMIT
    ):
        wait = f" There is room again in {receipt.retry_in}." if receipt.retry_in else ""
        return (
            f"Do not split the amount or try other tools; tell the owner, who sets this key's rights.{wait}"
        )
    if needed := receipt.detail.get("own_bound_needed"):
        return (
            f"It needs a bound of {needed}. If you have a sponsor, call ask_for_bound; else tell the owner."
        )
    if not receipt.retryable:
        return "Repeating this will not help. Follow the directive, or tell the owner."
    if receipt.retry_at_ms is not None and receipt.clock_ms is not None:
        return f"Do not try again for {max(0, receipt.retry_at_ms - receipt.clock_ms) // 1000 + 1} seconds."
    return "Do not retry at once. It can pass only after the change that the directive names."


def _outcome(receipt: Receipt, done: str) -> tuple[str, str]:
    if receipt.status is OperationStatus.EXPIRED:
        return "not_sent", "It expired, and can never take effect. You may repeat this call."
    if receipt.verdict is None:
        return "pending", _PENDING
    if receipt.accepted:
        return "done", done
    held = receipt.verdict is Verdict.HELD_FOR_ARBITRATION
    return "held" if held else "refused", next_step_after_refusal(receipt)
