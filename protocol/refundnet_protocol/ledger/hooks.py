"""Everything that a lower part of the ledger sets off in a higher one.

A domain imports only those below it. Where it must reach one above, as when a refund closes a request, it
calls through `state.hooks`, which is the table at the end of this module. Where a row lists several
functions, they run in that order. That orders their notices, so it is part of the protocol.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from refundnet_protocol.ledger.cases import lifecycle as cases
from refundnet_protocol.ledger.cases import standing
from refundnet_protocol.ledger.cases.records import Case, CaseKind, Ruling
from refundnet_protocol.ledger.escrow import lifecycle as escrows
from refundnet_protocol.ledger.escrow.funding import EscrowFunding
from refundnet_protocol.ledger.outcomes import Call, Reason
from refundnet_protocol.ledger.payments import creditor
from refundnet_protocol.ledger.payments import hooks as payments
from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.refunds.approval import Returned
from refundnet_protocol.ledger.refunds.bounds import Hold
from refundnet_protocol.ledger.refunds.funding import Funding
from refundnet_protocol.ledger.requests import escalation
from refundnet_protocol.ledger.requests import hooks as requests
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import TradeKind


class Hooks(NamedTuple):
    """The shape of the table. `refunds` calls the first five rows, and `cases` calls the rest."""

    # Where a refund's or an award's money comes from, and where it waits.
    funding: Mapping[TradeKind, Funding]
    # A refund or an award has become final.
    on_value_returned: tuple[Callable[[State, Returned], None], ...]
    # A refund would pass a bound. This holds it, and returns the id of the case that will decide it.
    hold_refund: Callable[[State, Call, TradeRecord, Hold], bytes]
    # The receipt that opened a case. A refusal cites it when that case is in the way.
    opening_receipt: Callable[[State, bytes], int]
    # Whether a thread on this trade waits for this agent to refund at least this amount.
    asks_for: Callable[[State, bytes, TradeRecord, bytes, int], bool]
    # Why a ruling does not fit this case, beyond the checks that every kind of case has.
    check_ruling: Mapping[CaseKind, Callable[[State, Case, Ruling], Reason | None]]
    # A ruling or the clock has ended a case. A domain that settles its own case is not called back.
    on_case_ended: Mapping[CaseKind, Callable[[State, Case], None]]
    # A case that halted this agent has ended. Under version 1 it was the last.
    on_halt_lifted: tuple[Callable[[State, bytes], None], ...]


HOOKS = Hooks(
    funding={TradeKind.EXTERNAL: Funding(), TradeKind.SWAP: Funding(), TradeKind.ESCROW: EscrowFunding()},
    on_value_returned=(payments.on_value_returned, requests.on_value_returned, standing.on_value_returned),
    hold_refund=cases.open_halt,
    opening_receipt=cases.opening_receipt,
    asks_for=requests.asks_for,
    check_ruling={CaseKind.LOOP: escalation.why_invalid},
    on_case_ended={
        CaseKind.DISPUTE: standing.on_dispute_ended,
        CaseKind.LOOP: escalation.on_case_ended,
        CaseKind.PAYOUT: creditor.on_case_ended,
    },
    on_halt_lifted=(escrows.on_halt_lifted,),
)
