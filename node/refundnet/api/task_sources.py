"""Where each kind of task is found.

Every source is a list, by agent, of business that is still open. So no source reads the log from its start,
or any commit, and pruning and snapshots take nothing from them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from refundnet.api.case_views import yet_to_vote
from refundnet.api.offers import offer_view
from refundnet.api.periods import need_index
from refundnet.api.rendering import amount_of, did_or_none, entry_id
from refundnet.views.tasks import Task, TaskKind
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.indexes.escrows import LIVE_ESCROWS, live_escrows
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import claims, offers
from refundnet_protocol.ledger.accounts.records import Account, account_of
from refundnet_protocol.ledger.agents import agent_record
from refundnet_protocol.ledger.cases.records import CASES, OPEN_CASES
from refundnet_protocol.ledger.escrow import lifecycle as escrows
from refundnet_protocol.ledger.escrow.records import ESCROWS, EscrowState
from refundnet_protocol.ledger.membership import changes, grants
from refundnet_protocol.ledger.payments import payouts
from refundnet_protocol.ledger.payments.facts import PayoutState
from refundnet_protocol.ledger.payments.records import DEBTS, PAYMENTS
from refundnet_protocol.ledger.records import STAKES, TRADES
from refundnet_protocol.ledger.requests.records import INBOX, THREADS
from refundnet_protocol.ledger.state import State, Table

_DIRECTIVES = {
    TaskKind.DEBT: "Pay this on its rail, through the gate.",
    TaskKind.PAYOUT: "It is reported paid; acknowledge it once the money has come for good, or dispute it.",
    TaskKind.CLAIM: "Claim what this trade owes you.",
    TaskKind.VOTE: "Read the case, and vote.",
    TaskKind.APPEAL: "The ruling went against you; appeal it, or waive your appeal.",
    TaskKind.CASE: "You are a party to this open case; add your evidence, or settle a dispute.",
    TaskKind.REQUEST: "Refund what is asked, or answer in the thread.",
    TaskKind.REPLY: "Your request has an answer; reply, withdraw it or dispute the trade.",
    TaskKind.ESCROW: "Finalize this escrow, or dispute it, before its time lock runs out.",
    TaskKind.BOUND: "Grant this agent the bound that it asks for, or decline.",
    TaskKind.CHANGE: "Read this change of validators or policy, and vote for it if you agree.",
    TaskKind.KEYS: "A change of this account's keys waits out its delay; have it stopped if it is not yours.",
    TaskKind.OFFER: "Read the offer, and accept or decline it.",
}
_FROZEN = "The account is frozen; have its recovery keys replace its key, or unfreeze it."
_VOTED = "A recovery key has voted on this account's keys; ask its holder why, if you do not know."


class Source(NamedTuple):
    kinds: tuple[TaskKind, ...]
    # Given an agent, a cursor and a limit: the next rows, each after its cursor.
    rows: Callable[[State, bytes, bytes | None, int], Sequence[tuple[bytes, Any]]]
    # Given the agent and a row: its task, unless the next move there is somebody else's.
    task: Callable[[State, bytes, bytes, Any], Task | None]


def _rows_of(table: Table[Any]) -> Callable[[State, bytes, bytes | None, int], Sequence[tuple[bytes, Any]]]:
    return lambda state, agent, after, limit: state.scan(table, agent, after=after, limit=limit)


def _task(state: State, kind: TaskKind, id: str, deadline_ms: int | None = None, **more: Any) -> Task:
    if deadline_ms is not None and deadline_ms < FOREVER_MS:
        more |= {"deadline_ms": deadline_ms, "time_left_ms": max(0, deadline_ms - state.clock_ms)}
    return Task(kind, id, _DIRECTIVES[kind], height=state.height, **more)


def _about(state: State, agent: bytes, trade: bytes, units: int | None = None) -> dict[str, Any]:
    """The fields that a task takes from its trade. An arbiter has no counterpart there."""
    record = state.need(TRADES, trade)
    return {
        "trade": record.id.hex(),
        "reference": record.reference,
        "asset": record.asset,
        "amount": None if units is None else amount_of(state, units, record.asset),
        "counterpart": did_or_none(record.other_party(agent)) if agent in record.parties else None,
    }


def _payment(state: State, agent: bytes, key: bytes, id: bytes) -> Task | None:
    payment = state.need(PAYMENTS, id)
    if payment.facts.payout is None or not payment.facts.payout.is_owed:
        return None
    facts, is_paid = payment.facts, bool(payouts.reported_paid(state, payment))
    about: dict[str, Any] = {
        # A redemption has no trade, and its issuer may be its creditor too.
        "trade": payment.trade and payment.trade.hex(),
        "reference": payment.reference,
        "asset": payment.asset,
        "amount": amount_of(state, facts.amount, payment.asset),
        "counterpart": did_or_none(payment.creditor if agent == payment.owner else payment.owner),
        "step": len(facts.attempts) + sum(each.receipt or 0 for each in facts.observations),
    }
    if agent == payment.creditor and is_paid:
        return _task(state, TaskKind.PAYOUT, id.hex(), payment.closes_at_ms, **about)
    if agent != payment.owner:
        return None
    # A panel may have upheld the debt against the debtor's report.
    is_upheld = bool(facts.contested) and facts.payout is not PayoutState.DISPUTED
    return _task(state, TaskKind.DEBT, id.hex(), **about) if is_upheld or not is_paid else None


def _claim(state: State, agent: bytes, trade: bytes, listed: bool) -> Task | None:
    record = state.need(TRADES, trade)
    if amount := claims.entitlement(state, record, agent).amount:
        about = _about(state, agent, trade, amount)
        return _task(state, TaskKind.CLAIM, trade.hex(), step=record.returned, **about)
    return None


def _case(state: State, agent: bytes, key: bytes, id: bytes) -> Task | None:
    case = state.need(CASES, id)
    about = _about(state, agent, case.trade)
    if case.first_ruling and case.is_in_appeal_window:
        may_appeal = agent in case.first_ruling.may_appeal
        return _task(state, TaskKind.APPEAL, id.hex(), case.deadline_ms, **about) if may_appeal else None
    if agent in yet_to_vote(state, case):
        return _task(state, TaskKind.VOTE, id.hex(), case.deadline_ms, step=case.panel_number, **about)
    if agent not in case.parties:
        return None
    step = case.panel_number + sum(offer.amount + 1 for offer in case.offers)
    return _task(state, TaskKind.CASE, id.hex(), case.deadline_ms, step=step, **about)


def _thread(state: State, agent: bytes, key: bytes, id: bytes) -> Task:
    thread = state.need(THREADS, id)
    kind = TaskKind.REQUEST if agent == thread.responder else TaskKind.REPLY
    about = _about(state, agent, thread.trade, thread.asked)
    task = _task(state, kind, id.hex(), thread.deadline_ms, step=thread.turn_count, **about)
    return replace(task, counterpart=to_did(thread.other_side(agent)))


def _escrow_rows(state: State, agent: bytes, after: bytes | None, limit: int) -> list[tuple[bytes, None]]:
    need_index(state, LIVE_ESCROWS, state.log_length)
    return [(trade, None) for trade in live_escrows(state.store, agent, after=after, limit=limit)]


def _escrow(state: State, agent: bytes, trade: bytes, nothing: None) -> Task | None:
    record, escrow = state.need(TRADES, trade), state.need(ESCROWS, trade)
    is_funded = escrow.deposited >= (record.amount if record.payer else 1)
    if escrow.state is not EscrowState.ACTIVE or not is_funded:
        return None
    deadline_ms = state.clock_ms + escrows.time_left_ms(state, record, escrow)
    if escrows.is_paused(state, record, escrow):
        deadline_ms = escrow.last_call_ms or FOREVER_MS
    about = _about(state, agent, trade, record.remaining)
    return _task(state, TaskKind.ESCROW, trade.hex(), deadline_ms, step=escrow.depositors, **about)


def _bound(state: State, agent: bytes, key: bytes, request: grants.BoundRequest) -> Task:
    return _task(
        state,
        TaskKind.BOUND,
        entry_id(state, request.receipt),
        counterpart=to_did(request.agent),
        asset=request.asset,
        amount=amount_of(state, request.amount, request.asset),
    )


def _change_rows(state: State, agent: bytes, after: bytes | None, limit: int) -> list[tuple[bytes, None]]:
    if all(agent != validator.key for validator in state.validators):
        return []
    ids = sorted(each.change.id for each in changes.proposals(state) if agent not in each.voters)
    return [(id, None) for id in ids if after is None or id > after][:limit]


def _change(state: State, agent: bytes, id: bytes, nothing: None) -> Task:
    return _task(state, TaskKind.CHANGE, id.hex())


def _keys_rows(state: State, agent: bytes, after: bytes | None, limit: int) -> list[tuple[bytes, Account]]:
    has_account = agent_record(state, agent).has_account
    return [(agent, account_of(state, agent))] if has_account and after is None else []


def _keys(state: State, agent: bytes, key: bytes, account: Account) -> Task | None:
    """One task for the account, about the gravest thing that its recovery keys or a thief are doing."""
    lapses_ms = max((each.lapses_ms for each in account.ballots), default=0)
    if account.due_ms is not None:
        return _task(state, TaskKind.KEYS, to_did(agent), account.due_ms)
    if account.is_frozen(state.clock_ms):
        frozen = _task(state, TaskKind.KEYS, to_did(agent), account.frozen_until_ms, step=1)
        return replace(frozen, directive=_FROZEN)
    if lapses_ms > state.clock_ms:
        return replace(_task(state, TaskKind.KEYS, to_did(agent), lapses_ms, step=2), directive=_VOTED)
    return None


def _offer(state: State, agent: bytes, key: bytes, id: bytes) -> Task:
    listing = state.need(offers.LISTINGS, id)
    offer = offer_view(state, listing).offer
    return _task(
        state,
        TaskKind.OFFER,
        offer.id,
        listing.expires_ms,
        counterpart=to_did(listing.sender),
        reference=offer.reference,
        asset=offer.asset,
        amount=offer.amount,
    )


SOURCES = (
    Source((TaskKind.DEBT, TaskKind.PAYOUT), _rows_of(DEBTS), _payment),
    Source((TaskKind.CLAIM,), _rows_of(STAKES), _claim),
    Source((TaskKind.VOTE, TaskKind.APPEAL, TaskKind.CASE), _rows_of(OPEN_CASES), _case),
    Source((TaskKind.REQUEST, TaskKind.REPLY), _rows_of(INBOX), _thread),
    Source((TaskKind.ESCROW,), _escrow_rows, _escrow),
    Source((TaskKind.BOUND,), _rows_of(grants.BOUND_REQUESTS), _bound),
    Source((TaskKind.CHANGE,), _change_rows, _change),
    Source((TaskKind.KEYS,), _keys_rows, _keys),
    Source((TaskKind.OFFER,), _rows_of(offers.WAITING), _offer),
)
