"""A trade, and what has gone back on it."""

from refundnet.api.explanations.receipts import mention
from refundnet.api.trades import trade_view
from refundnet.server.service import Service
from refundnet.times import format_time
from refundnet.views.codec import to_json
from refundnet.views.explanations import Explanation, Related, facts
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.records import find_trade


def explain_trade(service: Service, id: bytes) -> Explanation | None:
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
        ("unconfirmed", view.doubt),
        ("reference", view.reference),
        ("terms", view.terms),
        ("refunds left", view.refunds_left),
        ("unclaimed", view.unclaimed),
        ("recorded at height", view.height),
        ("time", view.timestamp_ms and format_time(view.timestamp_ms)),
    )
    related = (
        Related("recorded by", view.receipt),
        *(mention(state, "refund", log.entry_at(state, sequence)) for sequence in record.refunds),
        *([mention(state, "held", log.entry_at(state, record.held.receipt))] if record.held else []),
        *(Related("open case", case) for case in view.open_cases),
    )
    return Explanation(view.id, "trade", summary, shown, related, to_json(view))
