"""Opening a case, drawing its panel, and undoing all that it froze when it ends."""

from typing import NamedTuple

from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.encoding import ordered
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger import agents, deadlines, log
from refundnet_protocol.ledger.agents import AGENTS, agent_record
from refundnet_protocol.ledger.cases import arbiters, eligibility, history, reasons, reviewed
from refundnet_protocol.ledger.cases.reasons import CaseEnded, CaseQueued, PanelSeated
from refundnet_protocol.ledger.cases.records import (
    ALL_CASES,
    CASES,
    EVERYBODY,
    OPEN_CASES,
    QUEUES,
    Case,
    CaseKind,
    CaseState,
)
from refundnet_protocol.ledger.escrow import lifecycle as escrows
from refundnet_protocol.ledger.escrow.timing import live_escrow, longest_case_ms
from refundnet_protocol.ledger.graph import edges
from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.ledger.outcomes import Call
from refundnet_protocol.ledger.records import TRADES, HeldRefund, TradeRecord, save_trade
from refundnet_protocol.ledger.refunds.bounds import NAMED_CASES, Breach, Hold, named_case_key
from refundnet_protocol.ledger.refunds.funding import funding_of
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.schema import Agent

PANEL_TIMEOUT = "panel_timeout"
# Both fall due at once. An agent's queue moves up, or a trade's open cases are looked at again.
NEXT_TURN = "next_turn"
FOLLOW_UP = "follow_up"
_NO_BREACH = Breach((), (), ())


class _SharedPanel(NamedTuple):
    panel: tuple[Agent, ...]
    drawn_ms: int


# By the two agents, sorted.
_SHARED_PANELS = Table("shared_panels", _SharedPanel)


def may_start_case(state: State, agent: bytes) -> bool:
    return agent_record(state, agent).open_cases_started < state.policy.open_cases_per_agent


def open_case(
    state: State,
    call: Call,
    kind: CaseKind,
    record: TradeRecord,
    *,
    started_by: bytes | None,
    refunder: bytes,
    others: tuple[bytes, ...] = (),
    subject: bytes | None = None,
    appealed: int | None = None,
    breach: Breach = _NO_BREACH,
    queued: bool = False,
    follows: bytes | None = None,
    max_award: int | None = None,
) -> Case:
    """One action opens at most one case. Its parties are the trade's, the halted and `others`.

    A halt reviews the refunds behind its breach; any other case, those of its own trade.
    This saves the trade's record: read it again before changing it.
    """
    refunds = breach.reviewed if kind is CaseKind.HALT else record.refunds
    case = Case(
        id=_case_id(state, call),
        kind=kind,
        state=CaseState.OPEN,
        trade=record.id,
        asset=record.asset,
        subject=subject,
        started_by=started_by,
        opened_by_receipt=call.sequence,
        opened_ms=state.clock_ms,
        refunder=refunder,
        was_one_sided=record.is_one_sided,
        parties=tuple(sorted({*record.parties, *breach.halted, *others})),
        halted=breach.halted,
        named=breach.named,
        reviewed_count=len(refunds),
        appealed=appealed,
        panel=(),
        panel_number=0,
        deadline_ms=FOREVER_MS,
        voided_at_ms=FOREVER_MS,
        follows=follows,
        max_award=max_award,
    )
    reviewed.save(state, case.id, refunds)
    if case.holds_trade:
        escrows.pause(state, save_trade(state, record._replace(open_cases=(*record.open_cases, case.id))))
    for agent in case.halted:
        agents.halt(state, agent, case.id, is_own=agent == refunder)
    for name in case.named:
        state.put(NAMED_CASES, named_case_key(name, case.asset), case.id)
    log.remember(state, case.id, call.sequence)
    return _queue(state, case) if queued else seat(state, case, started_by)


def seat(state: State, case: Case, charged_to: bytes | None) -> Case:
    """Draw a case's first panel and start its time, out of this agent's allowance of open cases."""
    if case.queued:
        _unqueue(state, case)
    voided_at_ms = clipped_ms(state, case, state.clock_ms + 2 * state.policy.panel_timeout_ms)
    case = case._replace(
        queued=False,
        charged_to=None if charged_to == case.started_by else charged_to,
        panel_number=1,
        deadline_ms=(state.clock_ms + voided_at_ms) // 2,
        voided_at_ms=voided_at_ms,
    )
    _count_started(state, case, 1)
    return _seat_panel(state, case, reasons.CASE_OPENED)


def clipped_ms(state: State, case: Case, at_ms: int) -> int:
    """This time, or the latest end of the escrow that the case holds if that is sooner.

    An escrow leaves room for a whole case, but the policy may have given cases more time since.
    """
    escrow = live_escrow(state, case.trade) if case.holds_trade else None
    if escrow is None or escrow.latest_end_ms is None:
        return at_ms
    return min(at_ms, max(state.clock_ms, escrow.latest_end_ms))


def follow_up(state: State, record: TradeRecord) -> None:
    """Have the trade's open cases looked at as the next commit begins, when no rule is half done."""
    if state.rules.moot_cases_end and record.open_cases:
        deadlines.schedule(state, state.clock_ms, FOLLOW_UP, record.id)


def list_under(state: State, case: Case, listeners: tuple[bytes, ...]) -> None:
    """Put an open case in these agents' lists."""
    for agent in listeners:
        state.put(ALL_CASES, agent + ordered(case.opened_by_receipt), case.id)
        state.put(OPEN_CASES, agent + ordered(case.opened_by_receipt), case.id)


def open_halt(state: State, call: Call, record: TradeRecord, hold: Hold) -> bytes:
    """Hold a refund with its funds reserved, and halt its subgraph. Returns the case's id."""
    sender, amount = hold.sender, hold.amount
    assert not record.was_held, "a trade has at most one held refund, ever"
    funding_of(state, record).reserve(state, record, amount)
    receiver = record.other_party(sender)
    edge = Edge(
        sequence=call.sequence,
        height=state.height,
        clock_ms=state.clock_ms,
        sender=sender,
        receiver=receiver,
        asset=record.asset,
        amount=amount,
        held=True,
        loop_charge=hold.loop_charge,
    )
    edges.hold(state, edge)
    held = HeldRefund(
        receipt=call.sequence,
        case=_case_id(state, call),
        sender=sender,
        amount=amount,
        uses_refund_slot=hold.uses_refund_slot,
        loop_charge=hold.loop_charge,
    )
    record = record._replace(held=held, was_held=True)
    case = open_case(state, call, CaseKind.HALT, record, started_by=None, refunder=sender, breach=hold.breach)
    return case.id


def opening_receipt(state: State, case_id: bytes) -> int:
    """The sequence of the receipt that opened this case."""
    return state.need(CASES, case_id).opened_by_receipt


def replace_panel(state: State, case: Case) -> None:
    """Give a case whose first panel had no majority in time its second draw."""
    arbiters.note_silences(state, case, sitting_arbiters(state, case))
    case = dismiss_panel(state, case)._replace(deadline_ms=case.voided_at_ms)
    _seat_panel(state, case, reasons.PANEL_REPLACED)


def dismiss_panel(state: State, case: Case) -> Case:
    """End the present panel's work. The case names it until `install_panel` seats the next."""
    _unlist(state, case, case.panel)
    if state.rules.arbiters_have_records:
        case = case._replace(earlier_arbiters=tuple(sorted({*case.earlier_arbiters, *case.panel})))
    return case._replace(panel_number=case.panel_number + 1, ballots=())


def sitting_arbiters(state: State, case: Case) -> tuple[bytes, ...]:
    """Those of the panel whose votes count. A key may be struck from the policy because it was stolen."""
    # A one-sided trade can gain its payer after the draw.
    record = state.need(TRADES, case.trade)
    listed = (each for each in case.panel if each in state.policy.arbiters and each not in record.parties)
    return tuple(eligibility.without_ties(state, record, listed, record.parties))


def held_refund(state: State, case: Case) -> HeldRefund | None:
    held = state.need(TRADES, case.trade).held
    return held if held and held.case == case.id else None


def take_held(state: State, case: Case, held: HeldRefund) -> TradeRecord:
    """Take the held refund off the trade and the graph. Its funds stay reserved."""
    edges.drop_held(state, held.receipt)
    return save_trade(state, state.need(TRADES, case.trade)._replace(held=None))


def drop_held(state: State, case: Case) -> int:
    """Returns the amount dropped."""
    held = held_refund(state, case)
    if held is None:
        return 0
    record = take_held(state, case, held)
    funding_of(state, record).unreserve(state, record, held.amount)
    return held.amount


def announce_end(state: State, case: Case, ended: CaseEnded) -> Case:
    """The first half of closing. What a ruling does comes between the halves, under the notice's number."""
    # A preview is free, so its cost must not grow with the evidence.
    if not state.trial:
        history_digest, page_count = history.close(state, case.id)
        ended = ended._replace(history=history_digest, history_page_count=page_count)
    notice = log.notify(state, reasons.CASE_ENDED, case.id, case.audience, ended, case.asset)
    case = case.moved_to(ended.state)._replace(ruling=ended.ruling, ended_by_notice=notice, offers=())
    state.put(CASES, case.id, case)
    return case


def unfreeze(state: State, case: Case) -> None:
    """The second half of closing."""
    deadlines.unschedule(state, case.deadline_ms, PANEL_TIMEOUT, case.id)
    _unlist(state, case, (EVERYBODY, *case.audience))
    if case.queued:
        _unqueue(state, case)
        state.put(CASES, case.id, case._replace(queued=False))
    else:
        _count_started(state, case, -1)
    for name in case.named:
        state.delete(NAMED_CASES, named_case_key(name, case.asset))
    for agent in case.halted:
        # Where a halt need not pause, any that lifts may be the last that did.
        if agents.lift_halt(state, agent, case.id) or state.rules.own_halts_pause_nothing:
            for hook in state.hooks.on_halt_lifted:
                hook(state, agent)
    if not case.holds_trade:
        return
    record = state.need(TRADES, case.trade)
    still_open = tuple(other for other in record.open_cases if other != case.id)
    record = save_trade(state, record._replace(open_cases=still_open))
    if not still_open:
        escrows.resume(state, record)
    elif case.kind is not CaseKind.PAYOUT:
        follow_up(state, record)


def close_without_ruling(
    state: State, case: Case, final: CaseState, *, settled: int = 0, moot: bool = False
) -> Case:
    """For a case that holds no refund."""
    case = announce_end(state, case, CaseEnded(final, case.trade, settled=settled, moot=moot))
    unfreeze(state, case)
    return case


def _case_id(state: State, call: Call) -> bytes:
    return digest(b"case/1", state.network + ordered(call.sequence))


def _queue(state: State, case: Case) -> Case:
    case = case._replace(queued=True)
    escrow = live_escrow(state, case.trade) if case.holds_trade else None
    heard_by_ms = escrow.last_call_ms if escrow else None
    if heard_by_ms is not None:
        case = case._replace(deadline_ms=heard_by_ms, voided_at_ms=clipped_ms(state, case, FOREVER_MS))
        deadlines.schedule(state, heard_by_ms, PANEL_TIMEOUT, case.id)
    state.put(CASES, case.id, case)
    list_under(state, case, case.audience)
    for table in (ALL_CASES, QUEUES):
        state.put(table, EVERYBODY + ordered(case.opened_by_receipt), case.id)
    detail = CaseQueued(case.kind, case.trade, heard_by_ms)
    log.notify(state, reasons.CASE_QUEUED, case.id, case.audience, detail, case.asset)
    return case


def _unqueue(state: State, case: Case) -> None:
    deadlines.unschedule(state, case.deadline_ms, PANEL_TIMEOUT, case.id)
    state.delete(QUEUES, EVERYBODY + ordered(case.opened_by_receipt))


def _seat_panel(state: State, case: Case, notice: log.NoticeKind) -> Case:
    panel = _shared_panel(state, case) if case.shares_panel else _draw_panel(state, case)
    return install_panel(state, case, panel, notice)


def install_panel(state: State, case: Case, panel: tuple[bytes, ...], notice: log.NoticeKind) -> Case:
    """Seat these arbiters until the case's deadline, and tell everybody."""
    outgoing = case.panel
    case = arbiters.note_draw(state, case._replace(panel=panel))
    if state.rules.sponsors_bar_arbiters:
        case = case._replace(no_panel=None if case.panel else eligibility.why_no_panel(state, case))
    state.put(CASES, case.id, case)
    deadlines.schedule(state, case.deadline_ms, PANEL_TIMEOUT, case.id)
    list_under(state, case, (EVERYBODY, *case.audience))
    detail = PanelSeated(
        kind=case.kind,
        trade=case.trade,
        halted=case.halted,
        panel=case.panel,
        panel_number=case.panel_number,
        deadline_ms=case.deadline_ms,
        no_panel=case.no_panel,
    )
    log.notify(state, notice, case.id, (*case.audience, *outgoing), detail, case.asset)
    return case


def _shared_panel(state: State, case: Case) -> tuple[bytes, ...]:
    """The panel that last took a case of this pair past its allowance, if it may take this one too."""
    assert case.started_by is not None
    other = state.need(TRADES, case.trade).other_party(case.started_by)
    pair = b"".join(sorted((case.started_by, other or b"")))
    last = state.get(_SHARED_PANELS, pair)
    if (
        last
        and last.panel not in ((), case.panel)
        and state.clock_ms < last.drawn_ms + longest_case_ms(state.policy)
        and set(last.panel) <= set(eligibility.eligible_arbiters(state, case))
    ):
        return last.panel
    panel = _draw_panel(state, case)
    state.put(_SHARED_PANELS, pair, _SharedPanel(panel, state.clock_ms))
    return panel


def _draw_panel(state: State, case: Case) -> tuple[bytes, ...]:
    """A whole panel or none. Those who sat on the last one are drawn only if there are too few others."""
    eligible = eligibility.eligible_arbiters(state, case)
    if len(eligible) < state.policy.panel_size:
        return ()
    eligible.sort(key=lambda arbiter: (arbiter in case.panel, arbiters.place_in_draw(state, case, arbiter)))
    return tuple(sorted(eligible[: state.policy.panel_size]))


def _unlist(state: State, case: Case, listeners: tuple[bytes, ...]) -> None:
    for agent in listeners:
        state.delete(OPEN_CASES, agent + ordered(case.opened_by_receipt))


def _count_started(state: State, case: Case, change: int) -> None:
    agent = case.charged_to or case.started_by
    if agent is None:
        return
    record = agent_record(state, agent)
    assert record.open_cases_started + change >= 0, "a case ends only once"
    state.put(AGENTS, agent, record._replace(open_cases_started=record.open_cases_started + change))
    if change < 0 and state.scan(QUEUES, agent, limit=1):
        deadlines.schedule(state, state.clock_ms, NEXT_TURN, agent)
