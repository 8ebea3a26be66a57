"""A refund request, and the open ones of a trade or an agent."""

from dataclasses import replace

from refundnet.api.parameters import from_did
from refundnet.api.requests import thread_view
from refundnet.server.service import Service
from refundnet.views.codec import to_json
from refundnet.views.explanations import Explanation, Related, facts
from refundnet.views.threads import Thread, thread_ruling_in_words
from refundnet_protocol.ledger.requests import reasons, records
from refundnet_protocol.ledger.requests.records import ThreadState

_MOST_RELATED = 10


def explain_thread(service: Service, id: bytes) -> Explanation | None:
    state = service.ledger.state
    thread = state.get(records.THREADS, id)
    if thread is None:
        return None
    view, budget = thread_view(state, thread), state.policy.loop_prevention.turn_budget
    escalation = view.escalation
    related = [Related("trade", view.trade), Related("request", view.receipt)]
    related += [Related("delegated from", view.parent)] if view.parent else []
    related += [Related("delegated to", each) for each in view.delegations]
    if escalation:
        related += [Related("block", escalation.receipt), Related("case", escalation.case, escalation.state)]
    shown = facts(
        ("state", view.state),
        ("chain", " -> ".join(view.chain)),
        ("note", view.note),
        ("asked", f"{view.asked} {view.asset}"),
        ("offered", f"{view.offered} {view.asset}"),
        ("refunded", f"{view.refunded} {view.asset}"),
        ("turns", view.turn_count),
        ("without progress", None if thread.has_ended else f"{view.turns_without_progress} of {budget}"),
        ("escalated by", escalation and f"the {escalation.guard} guard"),
        ("decision", escalation and escalation.ruling and thread_ruling_in_words(escalation.ruling)),
    )
    return Explanation(
        view.id, "thread", _summary(view), shown, tuple(related), to_json(view), thread.has_ended
    )


def _summary(thread: Thread) -> str:
    if thread.state is ThreadState.OPEN:
        return f"This refund request waits for {thread.waits_for}."
    return reasons.ENDINGS.get(thread.state, reasons.ESCALATED).meaning


def with_requests(service: Service, explanation: Explanation) -> Explanation:
    """A trade's open requests, and those that wait for an agent."""
    if explanation.kind == "trade":
        index, prefix, role = records.LIVE_BY_TRADE, bytes.fromhex(explanation.id), "open request"
    elif explanation.kind == "agent":
        index, prefix, role = records.INBOX, from_did(explanation.id), "inbox"
    else:
        return explanation
    threads = records.threads_in(service.ledger.state, index, prefix, limit=_MOST_RELATED)
    related = (Related(role, thread.id.hex(), thread.state) for thread in threads)
    return replace(explanation, related=(*explanation.related, *related))
