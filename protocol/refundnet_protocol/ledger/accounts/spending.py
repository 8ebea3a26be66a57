"""A worker's limits, over a window that slides: no span of `per_ms` holds more than the limit.

To keep a record small, what is spent within one twenty-fourth of the window is kept as one sum, which counts
until the last of it is old enough. So room can come back that much late, and never early.
"""

from typing import NamedTuple

from refundnet_protocol.amounts import parse_amount
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.ledger.accounts import reasons
from refundnet_protocol.ledger.accounts.records import KeyRecord
from refundnet_protocol.ledger.outcomes import Outcome
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.schema import Total

_SUMS_PER_WINDOW = 24


class Spend(NamedTuple):
    """The most that an action gives away or commits. Even nothing needs a limit in its asset."""

    asset: str
    amount: int


class Room(NamedTuple):
    limit: int
    left: int
    more_at_ms: int | None


class _Sum(NamedTuple):
    first_ms: int
    last_ms: int
    amount: Total


class _Spent(NamedTuple):
    sums: tuple[_Sum, ...]


# account + key + asset. It outlives the key's rights, so adding a key again does not refill it.
_SPENT = Table("key_spending", _Spent)


def room(state: State, agent: bytes, key: bytes, record: KeyRecord, asset: str) -> Room | None:
    """None if the asset is closed to this worker."""
    text = next((limit.amount for limit in record.limits if limit.asset == asset), None)
    known = state.policy.asset(asset)
    if text is None or known is None:
        return None
    limit, sums = (
        parse_amount(text, known.decimals, allow_zero=True),
        _counting(state, agent, key, record, asset),
    )
    left = max(0, limit - sum(each.amount for each in sums))
    return Room(limit, left, _room_at_ms(record, sums, limit, left + 1))


def why_not_within(state: State, agent: bytes, key: bytes, record: KeyRecord, spend: Spend) -> Outcome | None:
    found = room(state, agent, key, record, spend.asset)
    if found is None:
        return Outcome(reasons.ASSET_CLOSED, asset=spend.asset if state.policy.asset(spend.asset) else None)
    if spend.amount <= found.left:
        return None
    at_ms = _room_at_ms(record, _counting(state, agent, key, record, spend.asset), found.limit, spend.amount)
    detail = reasons.LimitDetail(
        key=key,
        limit=found.limit,
        per_ms=record.per_ms,
        left=found.left,
        needed=spend.amount,
        more_at_ms=found.more_at_ms,
    )
    reason = reasons.ABOVE_LIMIT if at_ms is None else reasons.LIMIT_USED
    return Outcome(reason, detail, asset=spend.asset, retry_at_ms=at_ms)


def charge(state: State, agent: bytes, key: bytes, record: KeyRecord, spend: Spend) -> None:
    if not spend.amount:
        return
    sums, now_ms = _counting(state, agent, key, record, spend.asset), state.clock_ms
    is_recent = bool(sums) and now_ms - sums[-1].first_ms <= record.per_ms // _SUMS_PER_WINDOW
    # A window that was changed again and again could otherwise gather sums without bound.
    if is_recent or len(sums) > _SUMS_PER_WINDOW:
        sums[-1] = _Sum(sums[-1].first_ms, now_ms, sums[-1].amount + spend.amount)
    else:
        sums.append(_Sum(now_ms, now_ms, spend.amount))
    state.put(_SPENT, agent + key + spend.asset.encode(), _Spent(tuple(sums)))


def _counting(state: State, agent: bytes, key: bytes, record: KeyRecord, asset: str) -> list[_Sum]:
    spent = state.get(_SPENT, agent + key + asset.encode())
    return [each for each in spent.sums if each.last_ms + record.per_ms > state.clock_ms] if spent else []


def _room_at_ms(record: KeyRecord, sums: list[_Sum], limit: int, needed: int) -> int | None:
    """When so much will be left, if that happens before the key expires."""
    used = sum(each.amount for each in sums)
    for each in sums:
        used, at_ms = used - each.amount, each.last_ms + record.per_ms
        if limit - used >= needed:
            return None if at_ms >= FOREVER_MS or record.has_expired(at_ms) else at_ms
    return None
