"""Cases that wait for a panel.

Arbiters' time is scarce, so an agent has only so many of its cases heard at once. Refusing the next would
cost it a remedy whose deadline is running. So that case is accepted and queued. It pauses what any case
pauses, and takes evidence and settlements, but has no panel yet. It gets one at the first of these:

| When                                          | Its panel                                                 |
|-----------------------------------------------|-----------------------------------------------------------|
| an agent that asked for it has room           | its own                                                   |
| the dispute ahead of it on its trade ends     | its own if its starter has room, or else the pair's shared |
| its escrow's last call comes                  | the same                                                  |

Each agent has a queue of its own, so nobody can hold up another's case. The shared panel is what lets every
escrow keep its latest end while a pair occupies a bounded number of panels. A pair knows that panel in
advance, and free keys can try for one that suits them, so it never judges another depositor's money.
"""

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger import deadlines
from refundnet_protocol.ledger.cases import lifecycle, rulings
from refundnet_protocol.ledger.cases.records import CASES, QUEUES, Case
from refundnet_protocol.ledger.escrow.records import ESCROWS, is_depositor
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.state import State

_ROWS_PER_TURN = 16


def must_wait(state: State, agent: bytes) -> bool:
    """Whether a case that this agent starts now is queued."""
    return state.rules.cases_wait_their_turn and not lifecycle.may_start_case(state, agent)


def ask(state: State, case: Case, agent: bytes) -> Case:
    """Seat a queued case now if this agent has room, and otherwise put it in this agent's queue."""
    if lifecycle.may_start_case(state, agent):
        return lifecycle.seat(state, case, agent)
    state.put(QUEUES, agent + ordered(case.opened_by_receipt), case.id)
    return case


def seat_now(state: State, case: Case) -> None:
    """Seat a case that can wait no longer, whether or not its starter has room."""
    assert case.started_by is not None, "only a case that an agent asked for is queued"
    has_room = lifecycle.may_start_case(state, case.started_by)
    shares_panel = not has_room and _concerns_only_its_pair(state, case, case.started_by)
    lifecycle.seat(state, case._replace(shares_panel=shares_panel), case.started_by)


def _concerns_only_its_pair(state: State, case: Case, starter: bytes) -> bool:
    pair = filter(None, (starter, state.need(TRADES, case.trade).other_party(starter)))
    depositors = sum(is_depositor(state, case.trade, each) for each in pair)
    return depositors == state.need(ESCROWS, case.trade).depositors


def on_next_turn(state: State, agent: bytes) -> None:
    """Seat the oldest cases in an agent's queue, as far as it has room."""
    rows = state.scan(QUEUES, agent, limit=_ROWS_PER_TURN)
    for place, case_id in rows:
        case = state.need(CASES, case_id)
        # Another agent's turn may have seated it, or it may have been settled.
        if case.is_open and case.queued:
            if not lifecycle.may_start_case(state, agent):
                return
            lifecycle.seat(state, case, agent)
        state.delete(QUEUES, agent + place)
    if len(rows) == _ROWS_PER_TURN:
        deadlines.schedule(state, state.clock_ms, lifecycle.NEXT_TURN, agent)


def on_case_deadline(state: State, case_id: bytes) -> None:
    """A queued case's deadline is its escrow's last call. Any other's is its panel's time."""
    case = state.need(CASES, case_id)
    if case.queued:
        seat_now(state, case)
    else:
        rulings.on_panel_timeout(state, case_id)
