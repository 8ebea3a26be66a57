"""Says what any id stands for, and why a verdict is what it is."""

import re

from fastapi import APIRouter

from refundnet.api.agents import agent_view
from refundnet.api.commits import commit_view
from refundnet.api.domains import DOMAINS
from refundnet.api.operations import receipt_of, result_of
from refundnet.api.parameters import Node, from_did
from refundnet.api.problems import not_found
from refundnet.api.rendering import receipt_view
from refundnet.api.trades import trade_view
from refundnet.server.service import Service
from refundnet.views.codec import to_json
from refundnet.views.explanations import Explanation, Related, facts
from refundnet.views.ids import is_id
from refundnet.views.receipts import OperationStatus, Receipt
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.records import find_trade
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import MALICIOUS_LOOP_ATTEMPT

router = APIRouter(prefix="/v1", tags=["explain"])

_HEIGHT = re.compile(r"[0-9]{1,15}")
_UNJUDGED = {
    OperationStatus.PENDING: "It has no verdict yet, and waits for: {}.",
    OperationStatus.UNKNOWN: "This node has no trace of it. It may be on its way; sending it again is safe.",
}


@router.get("/explain/{id}")
async def explain(service: Node, id: str) -> Explanation:
    """A receipt, operation, trade, case, thread or payment by its id, an agent, or a commit by its height."""
    explanation = _find(service, id)
    for domain in DOMAINS:
        if domain.amend:
            explanation = domain.amend(service, explanation)
    return explanation


def _find(service: Service, id: str) -> Explanation:
    if id.startswith("did:"):
        return _agent(service.ledger.state, from_did(id))
    if _HEIGHT.fullmatch(id):
        return _commit(service, int(id))
    if not is_id(id.partition("-")[0]):
        raise Malformed(
            f"{id[:80]!r} is not an id: give 64 hex digits, a receipt's id, a did:key or a commit's height"
        )
    if "-" in id:
        return explain_receipt(service.ledger.state, receipt_of(service, *log.parse_receipt_id(id)))
    for explainer in (_operation, _trade, *(domain.explain for domain in DOMAINS)):
        if explainer and (found := explainer(service, bytes.fromhex(id))):
            return found
    raise not_found("operation, trade, case, thread or payment", id)


def explain_receipt(state: State, view: Receipt) -> Explanation:
    receipt = None if view.sequence is None else log.entry_at(state, view.sequence)
    if not isinstance(receipt, log.Receipt):
        summary = _UNJUDGED[view.status].format(view.waits_for)
        return Explanation(view.id, "receipt", summary, data=to_json(view), settled=False)
    related = [_cause(state, receipt, sequence) for sequence in view.detail.get("caused_by", ())]
    if view.subject and view.subject != view.case:
        related.append(Related("subject", view.subject))
    if view.case:
        related.append(Related("case", view.case))
    flag = f"{MALICIOUS_LOOP_ATTEMPT}: the signer could have known that this sends value round"
    fields = {**view.action, **view.detail}
    for told_otherwise in ("signed", "flagged", "caused_by", "path", "path_edges", "case"):
        fields.pop(told_otherwise, None)
    if "original_transaction_id" in fields:
        fields.pop("trade", None)
    shown = facts(
        ("action", view.kind),
        ("cause", view.cause),
        ("flag", flag if view.flagged else None),
        ("loop", _loop(view)),
        ("signer", view.signer),
        ("idempotency key", view.idempotency_key),
        ("may be retried", None if view.accepted else view.retryable),
        ("try again", view.retry_in and f"{view.retry_in} after the verdict"),
        ("asset", view.asset),
        *((name.replace("_", " "), value) for name, value in fields.items()),
        ("judged", f"at height {view.height}, by a signer who had seen height {view.seen}"),
        ("block", f"validator {view.author}, round {view.round}, vector {list(view.vector)}"),
        ("digest", view.digest),
    )
    summary = f"{view.verdict}: {view.directive}" + (f" {view.outcome.summary}" if view.outcome else "")
    settled = not (view.outcome and view.outcome.state == "held")
    return Explanation(view.id, "receipt", summary, shown, tuple(related), to_json(view), settled)


def _loop(view: Receipt) -> str | None:
    path = view.detail.get("path")
    if not path or "path_edges" not in view.detail:
        return None
    left_out = view.detail["path_edges"] + 1 - len(path)
    return " -> ".join([path[-1], *path[:-1], *([f"({left_out} more)"] if left_out else []), path[-1]])


def _cause(state: State, refusal: log.Receipt, sequence: int) -> Related:
    entry = carrier = log.entry_at(state, sequence)
    # A released refund's entry is a notice. It follows the receipt of the vote that caused it.
    while isinstance(carrier, log.Notice):
        carrier = log.entry_at(state, carrier.sequence - 1)
    assert carrier is not None
    relation = "before" if carrier.is_before(refusal) else "concurrent"
    return _mention(state, "cause", entry, relation)


def _mention(state: State, role: str, entry: log.Entry | None, relation: str | None = None) -> Related:
    assert entry is not None
    if isinstance(entry, log.Notice):
        return Related(role, entry.subject.hex(), f"a panel's ruling at height {entry.height}", relation)
    view = receipt_view(state, entry)
    what = view.kind
    if "sender" in view.detail and "amount" in view.detail:
        receiver = view.detail.get("receiver") or "the payer"
        what = f"{view.detail['sender']} -> {receiver} {view.detail['amount']} {view.asset or ''}".rstrip()
    return Related(role, view.id, f"{what}, {view.verdict} at height {view.height}", relation)


def _operation(service: Service, id: bytes) -> Explanation | None:
    result = result_of(service, id, None, brief=False)
    if result.status is OperationStatus.UNKNOWN:
        return None
    receipts = service.ledger.receipts(id)
    if receipts is None:
        summary = _UNJUDGED[result.status].format(result.waits_for)
        return Explanation(id.hex(), "operation", summary, data=to_json(result), settled=False)
    summary = f"It is final, with {_count(len(receipts), 'receipt')}."
    related = tuple(_mention(service.ledger.state, "receipt", each) for each in receipts)
    shown = facts(("signer", result.receipts[0].signer))
    return Explanation(id.hex(), "operation", summary, shown, related, to_json(result))


def _trade(service: Service, id: bytes) -> Explanation | None:
    state = service.ledger.state
    record = find_trade(state, id)
    if record is None:
        return None
    view = trade_view(state, record)
    summary = f"Of this trade's {view.amount} {view.asset}, {view.returned} has gone back"
    summary += f"{f', {view.held.amount} is held,' if view.held else ''} and {view.remaining} remains."
    shown = facts(
        ("kind", f"{view.kind}, one-sided" if view.one_sided else view.kind),
        ("payer", view.payer),
        ("payee", view.payee),
        ("reference", view.reference),
        ("terms", view.terms),
        ("refunds left", view.refunds_left),
        ("unclaimed", view.unclaimed),
        ("recorded at height", view.height),
    )
    related = (
        Related("recorded by", view.receipt),
        *(_mention(state, "refund", log.entry_at(state, sequence)) for sequence in record.refunds),
        *([_mention(state, "held", log.entry_at(state, record.held.receipt))] if record.held else []),
        *(Related("open case", case) for case in view.open_cases),
    )
    return Explanation(view.id, "trade", summary, shown, related, to_json(view))


def _agent(state: State, agent: bytes) -> Explanation:
    view = agent_view(state, agent)
    halts = f"halted by {_count(len(view.halted_by), 'open case')}" if view.halted else "not halted"
    standing = sum(flag.cleared_by is None for flag in view.flags)
    summary = f"This agent is {halts}, and has {_count(standing, 'flag')}."
    shown = facts(
        *(
            (
                f"subgraph {each.name}" if each.name else "subgraph",
                f"{_count(each.size, 'agent')}, at {each.volume} of a bound of {each.bound} {each.asset}",
            )
            for each in view.subgraphs
        ),
        ("dependency hash", view.dependency_hash),
    )
    related = (
        *(Related("halted by", case) for case in view.halted_by),
        *(
            Related("cleared flag" if flag.cleared_by else "flag", flag.receipt, flag.flag)
            for flag in view.flags
        ),
    )
    return Explanation(view.id, "agent", summary, shown, related, to_json(view))


def _commit(service: Service, height: int) -> Explanation:
    view = commit_view(service, height)
    leader, operations = view.blocks[-1], [each for block in view.blocks for each in block.operations]
    summary = f"It ordered {_count(len(view.blocks), 'block')}, with {_count(len(operations), 'operation')}."
    shown = facts(
        ("digest", view.digest),
        ("leader", f"validator {leader.author}, round {leader.round}"),
        ("frontier", view.frontier),
        ("checkpoint", view.checkpoint),
        ("certified", view.certified),
    )
    related = tuple(Related("operation", each) for each in operations)
    return Explanation(str(height), "commit", summary, shown, related, to_json(view))


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"
