"""An account's keys."""

from fastapi import APIRouter

from refundnet.api.parameters import Node, from_did
from refundnet.api.rendering import amount_of, did_or_none, entry_id
from refundnet.views.accounts import Account, AccountKey, Recovery, RecoveryVote
from refundnet.views.deriving import derive
from refundnet_protocol.durations import format_duration
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.accounts import records, spending
from refundnet_protocol.ledger.accounts.records import Role
from refundnet_protocol.ledger.state import State

router = APIRouter(prefix="/v1", tags=["agents"])


@router.get("/agents/{agent}/keys")
async def get_keys(service: Node, agent: str) -> Account:
    """An account's present keys, what is left of each worker's limits, and any freeze or recovery."""
    return account_view(service.ledger.state, from_did(agent))


def account_view(state: State, agent: bytes) -> Account:
    account = records.account_of(state, agent)
    return Account(
        id=to_did(agent),
        height=state.height,
        clock_ms=state.clock_ms,
        owner=to_did(account.owner),
        keys=(
            AccountKey(to_did(account.owner), Role.OWNER),
            *(_worker_view(state, agent, key) for key in account.workers),
            *(AccountKey(to_did(key), Role.RECOVERY) for key in account.recovery_keys),
        ),
        recovery=_recovery_view(account.recovery),
        votes=tuple(
            derive(RecoveryVote, each) for each in account.ballots if each.lapses_ms > state.clock_ms
        ),
        frozen_until_ms=account.frozen_until_ms if account.is_frozen(state.clock_ms) else None,
        due_ms=account.due_ms,
        next_owner=did_or_none(account.next_owner),
        next_recovery=_recovery_view(account.next_recovery),
    )


def _worker_view(state: State, agent: bytes, key: bytes) -> AccountKey:
    record = state.need(records.KEYS, agent + key)
    rooms = {each.asset: spending.room(state, agent, key, record, each.asset) for each in record.limits}
    return AccountKey(
        id=to_did(key),
        role=record.role,
        grant=None if record.granted_by is None else entry_id(state, record.granted_by),
        actions=record.actions,
        limits={asset: amount_of(state, room.limit, asset) for asset, room in rooms.items() if room},
        left={asset: amount_of(state, room.left, asset) for asset, room in rooms.items() if room},
        per=format_duration(record.per_ms),
        expires_ms=record.expires_ms,
        expired=record.has_expired(state.clock_ms),
    )


def _recovery_view(recovery: records.Recovery | None) -> Recovery | None:
    return recovery and derive(Recovery, recovery, delay=format_duration(recovery.delay_ms))
