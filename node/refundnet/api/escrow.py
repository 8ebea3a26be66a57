"""Routes for ledger money, escrow and claims."""

from fastapi import APIRouter

from refundnet.api.parameters import Node, Paging, from_did
from refundnet.api.problems import Refusal
from refundnet.api.rendering import amount_of, decimals_of
from refundnet.api.trades import need_trade
from refundnet.views.deriving import derive
from refundnet.views.escrow import Balance, Deposit, Entitlement, Escrow
from refundnet.views.pages import Page
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import claims, money
from refundnet_protocol.ledger.escrow import lifecycle
from refundnet_protocol.ledger.escrow.records import DEPOSITS, ESCROWS, Deposits
from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import TradeKind

router = APIRouter(prefix="/v1", tags=["escrow"])


@router.get("/agents/{agent}/balances")
async def list_balances(service: Node, agent: str, paging: Paging) -> Page[Balance]:
    """An agent's ledger money, in each asset of which it has any."""
    state = service.ledger.state
    rows = state.scan(money.BALANCES, from_did(agent), after=paging.after_key, limit=paging.limit)
    return paging.page(
        rows,
        lambda row: Balance(row[0].decode(), amount_of(state, row[1].amount, row[0].decode())),
        lambda row: row[0],
    )


@router.get("/agents/{agent}/claimable")
async def list_claimable(service: Node, agent: str, paging: Paging) -> Page[Entitlement]:
    """All that an agent may claim now, by trade. A page may be short or empty and still have a `next`."""
    state = service.ledger.state
    found, after = claims.claimable(state, from_did(agent), after=paging.after_key, limit=paging.limit)
    return Page(tuple(_entitlement_view(state, each) for each in found), after.hex() if after else None)


@router.get("/escrows/{id}")
async def get_escrow(service: Node, id: str) -> Escrow:
    """An escrow, by its trade's id."""
    return escrow_view(service.ledger.state, _need_escrow(service.ledger.state, id))


@router.get("/escrows/{id}/deposits")
async def list_deposits(service: Node, id: str, paging: Paging) -> Page[Deposit]:
    """Who has deposited in an escrow: for an auction, the bids."""
    state = service.ledger.state
    record = _need_escrow(state, id)

    def view(row: tuple[bytes, Deposits]) -> Deposit:
        depositor, deposits = row
        return Deposit(
            depositor=to_did(depositor),
            amount=amount_of(state, deposits.amount, record.asset),
            claimable=amount_of(state, claims.entitlement(state, record, depositor).amount, record.asset),
        )

    rows = state.scan(DEPOSITS, record.id, after=paging.after_key, limit=paging.limit)
    return paging.page(rows, view, lambda row: row[0])


def escrow_view(state: State, record: TradeRecord) -> Escrow:
    escrow, terms = state.need(ESCROWS, record.id), lifecycle.terms_of(record)
    latest_ms = None if escrow.has_ended else escrow.latest_end_ms
    # The ledger marks a group at its first deposit, but the first depositor needs to know beforehand.
    will_need_vouching = state.rules.groups_need_vouching and lifecycle.is_group(record)
    return derive(
        Escrow,
        escrow,
        record,
        terms,
        decimals=decimals_of(state, record.asset),
        trade=record.id.hex(),
        depositor_count=escrow.depositors,
        payee_takes=amount_of(state, escrow.payee_takes, record.asset) if escrow.has_ended else None,
        time_left_ms=lifecycle.time_left_ms(state, record, escrow),
        paused=lifecycle.is_paused(state, record, escrow),
        latest_end_in_ms=None if latest_ms is None else max(0, latest_ms - state.clock_ms),
        ends_as=escrow.next_state,
        unvouched=escrow.unvouched or (will_need_vouching and escrow.deposited < record.amount),
    )


def _need_escrow(state: State, id: str) -> TradeRecord:
    record = need_trade(state, id)
    if record.kind is not TradeKind.ESCROW:
        raise Refusal(404, "not_found", f"trade {id} is of the kind {record.kind}, so it has no escrow")
    return record


def _entitlement_view(state: State, owed: claims.Entitlement) -> Entitlement:
    record = owed.trade
    return derive(
        Entitlement,
        record,
        trade=record.id.hex(),
        amount=amount_of(state, owed.amount, record.asset),
        ledger_money=record.kind is TradeKind.ESCROW,
    )
