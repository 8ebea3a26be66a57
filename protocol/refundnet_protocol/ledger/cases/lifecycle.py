"""Opening a case, drawing its panel, and undoing all that it froze when it ends."""

from refundnet_protocol.encoding import ordered
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger import agents, deadlines, log
from refundnet_protocol.ledger.agents import AGENTS, agent_record
from refundnet_protocol.ledger.cases import reasons, reviewed
from refundnet_protocol.ledger.cases.reasons import CaseEnded, PanelSeated
from refundnet_protocol.ledger.cases.records import (
    ALL_CASES,
    CASES,
    EVERYBODY,
    OPEN_CASES,
    Case,
    CaseKind,
    CaseState,
)
from refundnet_protocol.ledger.escrow import lifecycle as escrows
from refundnet_protocol.ledger.escrow.records import is_depositor
from refundnet_protocol.ledger.graph import edges
from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.ledger.outcomes import Call
from refundnet_protocol.ledger.records import TRADES, HeldRefund, TradeRecord, save_trade
from refundnet_protocol.ledger.refunds.bounds import NAMED_CASES, Breach, Hold, named_case_key
from refundnet_protocol.ledger.refunds.funding import funding_of
from refundnet_protocol.ledger.state import State

PANEL_TIMEOUT = "panel_timeout"
_NO_BREACH = Breach((), (), ())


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
) -> Case:
    """One action opens at most one case. Its parties are the trade's, the halted and `others`.

    A halt reviews the refunds behind its breach; any other case, those of its own trade.
    This saves the trade's record: read it again before changing it.
    """
    timeout_ms = state.policy.panel_timeout_ms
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
        panel_number=1,
        deadline_ms=state.clock_ms + timeout_ms,
        voided_at_ms=state.clock_ms + 2 * timeout_ms,
    )
    reviewed.save(state, case.id, refunds)
    if case.holds_trade:
        escrows.pause(state, save_trade(state, record._replace(open_cases=(*record.open_cases, case.id))))
    for agent in case.halted:
        agents.halt(state, agent, case.id)
    for name in case.named:
        state.put(NAMED_CASES, named_case_key(name, case.asset), case.id)
    _count_started(state, case, 1)
    log.remember(state, case.id, call.sequence)
    return _seat_panel(state, case, reasons.CASE_OPENED)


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
    _unlist(state, case, case.panel)
    case = case._replace(panel_number=case.panel_number + 1, deadline_ms=case.voided_at_ms, ballots=())
    _seat_panel(state, case, reasons.PANEL_REPLACED)


def sitting_arbiters(state: State, case: Case) -> tuple[bytes, ...]:
    """Those of the panel whose votes count. A key may be struck from the policy because it was stolen."""
    # A one-sided trade can gain its payer after the draw.
    parties = state.need(TRADES, case.trade).parties
    return tuple(each for each in case.panel if each in state.policy.arbiters and each not in parties)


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
        sequences = (int.from_bytes(key) for key, _ in state.walk(log.HISTORY, case.id))
        ended = ended._replace(history=reasons.history_digest(sequences))
    notice = log.notify(state, reasons.CASE_ENDED, case.id, case.audience, ended, case.asset)
    case = case.moved_to(ended.state)._replace(ruling=ended.ruling, ended_by_notice=notice, offers=())
    state.put(CASES, case.id, case)
    return case


def unfreeze(state: State, case: Case) -> None:
    """The second half of closing."""
    deadlines.unschedule(state, case.deadline_ms, PANEL_TIMEOUT, case.id)
    _unlist(state, case, (EVERYBODY, *case.audience))
    _count_started(state, case, -1)
    for name in case.named:
        state.delete(NAMED_CASES, named_case_key(name, case.asset))
    for agent in case.halted:
        if agents.lift_halt(state, agent, case.id):
            for hook in state.hooks.on_halt_lifted:
                hook(state, agent)
    if not case.holds_trade:
        return
    record = state.need(TRADES, case.trade)
    still_open = tuple(other for other in record.open_cases if other != case.id)
    record = save_trade(state, record._replace(open_cases=still_open))
    if not still_open:
        escrows.resume(state, record)


def close_without_ruling(state: State, case: Case, final: CaseState, *, settled: int = 0) -> Case:
    """For a case that holds no refund."""
    case = announce_end(state, case, CaseEnded(final, case.trade, settled=settled))
    unfreeze(state, case)
    return case


def _case_id(state: State, call: Call) -> bytes:
    return digest(b"case/1", state.network + ordered(call.sequence))


def _seat_panel(state: State, case: Case, notice: log.NoticeKind) -> Case:
    outgoing = case.panel
    case = case._replace(panel=_draw_panel(state, case))
    state.put(CASES, case.id, case)
    deadlines.schedule(state, case.deadline_ms, PANEL_TIMEOUT, case.id)
    for agent in (EVERYBODY, *case.audience):
        state.put(ALL_CASES, agent + ordered(case.opened_by_receipt), case.id)
        state.put(OPEN_CASES, agent + ordered(case.opened_by_receipt), case.id)
    detail = PanelSeated(case.kind, case.trade, case.halted, case.panel, case.panel_number, case.deadline_ms)
    log.notify(state, notice, case.id, (*case.audience, *outgoing), detail, case.asset)
    return case


def _draw_panel(state: State, case: Case) -> tuple[bytes, ...]:
    """A whole panel or none. Those who sat on the last one are drawn only if there are too few others."""
    parties = {*case.parties, *state.need(TRADES, case.trade).parties}
    eligible = [
        arbiter
        for arbiter in state.policy.arbiters
        if arbiter not in parties
        and not agents.is_halted(state, arbiter)
        and not is_depositor(state, case.trade, arbiter)
    ]
    if len(eligible) < state.policy.panel_size:
        return ()
    eligible.sort(
        key=lambda arbiter: (arbiter in case.panel, digest(b"draw/1", state.seed + case.id + arbiter))
    )
    return tuple(sorted(eligible[: state.policy.panel_size]))


def _unlist(state: State, case: Case, listeners: tuple[bytes, ...]) -> None:
    for agent in listeners:
        state.delete(OPEN_CASES, agent + ordered(case.opened_by_receipt))


def _count_started(state: State, case: Case, change: int) -> None:
    if case.started_by is not None:
        record = agent_record(state, case.started_by)
        assert record.open_cases_started + change >= 0, "a case ends only once"
        state.put(
            AGENTS, case.started_by, record._replace(open_cases_started=record.open_cases_started + change)
        )
