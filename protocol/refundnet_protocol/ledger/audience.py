"""Which log entries concern a depositor.

An escrow can have too many depositors to list in an entry's audience, so a reader looks them up.
"""

from refundnet_protocol.ledger.cases.appeals import APPEAL_OPENED, RULING_GIVEN
from refundnet_protocol.ledger.cases.reasons import CASE_ENDED, CASE_OPENED, CASE_QUEUED, PANEL_REPLACED
from refundnet_protocol.ledger.escrow.reasons import ESCROW_ENDED
from refundnet_protocol.ledger.escrow.records import is_depositor
from refundnet_protocol.ledger.log import Entry, Receipt
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import Verdict

_CASE_NOTICES = (
    CASE_QUEUED.name,
    CASE_OPENED.name,
    PANEL_REPLACED.name,
    RULING_GIVEN.name,
    APPEAL_OPENED.name,
    CASE_ENDED.name,
)


def concerns_depositor(state: State, entry: Entry, agent: bytes) -> bool:
    """Whether this is a refund, a case or the end of an escrow in which the agent has deposited."""
    if isinstance(entry, Receipt):
        trade = entry.subject if entry.verdict is Verdict.REFUND_APPROVED else None
    elif entry.kind in _CASE_NOTICES:
        trade = entry.detail.trade
    else:
        trade = entry.subject if entry.kind == ESCROW_ENDED.name else None
    return trade is not None and is_depositor(state, trade, agent)
