"""This domain's rows in the ledger's tables."""

from refundnet_protocol.ledger.cases.records import KindRules
from refundnet_protocol.ledger.deadlines import Handlers
from refundnet_protocol.ledger.outcomes import ActionKind

ACTIONS: tuple[ActionKind, ...] = ()
DEADLINES: Handlers = {}
CASE_RULES = KindRules(())
