"""This domain's rows in the ledger's tables."""

from refundnet_protocol.ledger.deadlines import Handlers
from refundnet_protocol.ledger.outcomes import ActionKind
from refundnet_protocol.ledger.requests import lifecycle, opening, turns
from refundnet_protocol.ledger.requests.guards import breaker, duplicates, rate

ACTIONS = (
    ActionKind("request_refund", opening.RequestRefund, opening.request_refund),
    ActionKind("delegate", opening.Delegate, opening.delegate),
    ActionKind("take_turn", turns.TakeTurn, turns.take_turn),
)
WINDOWS = (duplicates.RECENT, rate.RECENT, breaker.BOUNCES, breaker.COOLDOWNS)
DEADLINES: Handlers = {
    lifecycle.TIMEOUT: lifecycle.on_timeout,
    **{window.name: window.sweep for window in WINDOWS},
}
