"""An account's keys in words, for `explain` and the command line."""

from refundnet.views.accounts import Account, AccountKey, Recovery
from refundnet.views.explanations import Fact, facts
from refundnet_protocol.durations import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, format_duration
from refundnet_protocol.ledger.accounts.records import Role


def account_facts(account: Account) -> tuple[Fact, ...]:
    def until(at_ms: int | None) -> str:
        return time_until(at_ms or 0, account.clock_ms)

    following = account.next_recovery
    return facts(
        ("key", account.owner),
        ("frozen", account.frozen_until_ms and f"for another {until(account.frozen_until_ms)}"),
        ("next key", account.next_owner and f"{account.next_owner}, in {until(account.due_ms)}"),
        *(("worker", _worker(key, account.clock_ms)) for key in account.keys if key.role is Role.WORKER),
        ("recovery", account.recovery and _recovery(account.recovery)),
        ("next recovery", following and f"in {until(account.due_ms)}: {_recovery(following)}"),
        *(("vote", f"{vote.key}: {vote.motion} {vote.new_key or ''}".rstrip()) for vote in account.votes),
    )


def time_until(at_ms: int, clock_ms: int) -> str:
    """Rounded up, to a unit that leaves at least three of it."""
    left_ms = max(0, at_ms - clock_ms)
    unit_ms = next((unit for unit in (DAY_MS, HOUR_MS, MINUTE_MS) if left_ms >= 3 * unit), SECOND_MS)
    return format_duration(-(-left_ms // unit_ms) * unit_ms)


def _worker(key: AccountKey, clock_ms: int) -> str:
    window = "in all" if key.per == "forever" else f"in any {key.per}"
    parts = [f"{key.id} may {', '.join(key.actions)}"]
    parts += [f"{key.left[asset]} of {limit} {asset} left {window}" for asset, limit in key.limits.items()]
    if key.expires_ms is not None:
        parts.append("expired" if key.expired else f"expires in {time_until(key.expires_ms, clock_ms)}")
    return "; ".join(parts)


def _recovery(recovery: Recovery) -> str:
    if not recovery.keys:
        return "none"
    return f"{recovery.threshold} of {', '.join(recovery.keys)}, with a delay of {recovery.delay}"
