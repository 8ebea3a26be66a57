"""The notice that a bound has passed 80%, so that an honest agent can ask for more before it is halted."""

from heapq import nsmallest
from typing import NamedTuple

from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.graph.edge import Counting
from refundnet_protocol.ledger.graph.named import Named
from refundnet_protocol.ledger.graph.volumes import Subgraph, Volumes
from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.refunds.bounds import Fit, named_case_key
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.schema import Total, Units

WARNING_PERCENT = 80
# A notice holds its audience. In a larger subgraph, those who have sent most hear of it.
MAX_WARNED = 5000
# A named subgraph's notice can be large, and a member can hover at the mark to repeat it.
NAMED_WARNINGS_PER_WINDOW = 10


class BoundNearlyUsed(NamedTuple):
    volume: Total
    bound: Units
    # The named subgraph whose bound it is, if any.
    subgraph: str | None
    # Whether it is an agent's own bound. If it is neither, it is the asset's, on a linked subgraph.
    is_own: bool


BOUND_NEARLY_USED = log.NoticeKind(
    "bound_nearly_used",
    "This trade's refund took a bound that you are under past 80%; ask for a higher one, or refund less.",
    BoundNearlyUsed,
)

# By `named_case_key`: when the subgraph was last warned.
_WARNED_AT = Table("named_warnings", int)


def below_the_mark(volumes: Volumes, fit: Fit, sender: bytes, receiver: bytes | None) -> list[Subgraph]:
    """Before an approval: the subgraphs at its ends that it may take past the mark. Most have none."""
    bound = volumes.bound_of(sender)
    if bound is None or not _is_past(fit.used_after, bound):
        return []
    ends = dict.fromkeys(volumes.subgraph(end) for end in (sender, receiver) if end)
    return [subgraph for subgraph in ends if not _is_past(subgraph.volume, bound)]


def warn(
    state: State,
    record: TradeRecord,
    sender: bytes,
    amount: int,
    counting: Counting | None,
    were_below: list[Subgraph],
) -> None:
    """After an approval: tell those whose bounds it took past the mark."""
    volumes = state.graph.volumes[record.asset]
    # The refund may have linked the two subgraphs, and then they share one notice.
    audiences: dict[Subgraph, set[bytes]] = {}
    for before in were_below:
        audiences.setdefault(volumes.subgraph(min(before.members)), set()).update(before.members)
    for now, audience in audiences.items():
        bound = volumes.bound_of(sender)
        if bound is not None and _is_past(now.volume, bound):
            detail = BoundNearlyUsed(now.volume, bound, subgraph=None, is_own=sender in volumes.own)
            told = nsmallest(MAX_WARNED, audience, key=lambda agent: (-volumes.sent_by(agent), agent))
            log.notify(state, BOUND_NEARLY_USED, record.id, tuple(told), detail, record.asset)
    for named in volumes.named_subgraphs.counting(sender, counting):
        volume = volumes.named_volumes[named.name]
        if _is_past(volume, named.bound) and not _is_past(volume - amount, named.bound):
            _warn_named(state, record, sender, named, volume)


def _warn_named(state: State, record: TradeRecord, sender: bytes, named: Named, volume: int) -> None:
    key = named_case_key(named.name, record.asset)
    last_ms = state.get(_WARNED_AT, key)
    pause_ms = state.policy.bound_window_ms // NAMED_WARNINGS_PER_WINDOW
    if last_ms is not None and state.clock_ms - last_ms < pause_ms:
        return
    state.put(_WARNED_AT, key, state.clock_ms)
    members = nsmallest(MAX_WARNED, named.members, key=lambda agent: (-named.sent.get(agent, 0), agent))
    audience = tuple(filter(None, (named.sponsor, sender, *members)))
    detail = BoundNearlyUsed(volume, named.bound, subgraph=named.name, is_own=False)
    log.notify(state, BOUND_NEARLY_USED, record.id, audience, detail, record.asset)


def _is_past(volume: int, bound: int) -> bool:
    return 100 * volume > WARNING_PERCENT * bound
