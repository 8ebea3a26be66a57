"""What a replay found, and the bound that its history suggests."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from refundnet.replay.header import folded
from refundnet.replay.history import History, Judgement
from refundnet.replay.peaks import peaks, touched
from refundnet.text import count_of
from refundnet_protocol.ledger.verdicts import Verdict

# Room for an agent's linked partners, and for a month busier than any so far.
HEADROOM = 3
MEANINGS = {
    Verdict.REFUND_APPROVED: "passed every rule",
    Verdict.CYCLE_DETECTED: "would have closed a loop of refunds",
    Verdict.HELD_FOR_ARBITRATION: "would have passed the bound, and began a halt",
    Verdict.SUBGRAPH_HALTED: "came while one of its parties was halted",
    Verdict.BOUND_EXCEEDED: "would have passed the bound, and could begin no new halt",
    Verdict.DUPLICATE_REFUND: "was one more than its transaction allows",
    Verdict.AMOUNT_EXCEEDED: "was more than its trade",
    Verdict.WRONG_DIRECTION: "came from the side that had paid",
    Verdict.LIMIT_REACHED: "needed a wider search for loops than that moment allowed",
    Verdict.NOT_A_PARTY: "came from neither party to its transaction",
}
_BETWEEN_DIGITS = re.compile(r"(?<=[0-9])[\W_]+(?=[0-9])")
# The refunds that would count toward a bound that was high enough.
_WOULD_COUNT = {
    Verdict.REFUND_APPROVED,
    Verdict.HELD_FOR_ARBITRATION,
    Verdict.BOUND_EXCEEDED,
    Verdict.SUBGRAPH_HALTED,
}


class Busiest(NamedTuple):
    agent: str
    volume: int

    @property
    def suggested_bound(self) -> int:
        return rounded_up(HEADROOM * self.volume)


class Tally(NamedTuple):
    # Commonest first.
    verdicts: dict[Verdict, int]
    flagged: int
    agents_halted: int
    # Approved, though they closed a loop.
    loops_allowed: int


def rounded_up(units: int) -> int:
    """To two digits, as befits an estimate."""
    step: int = 10 ** max(0, len(str(units)) - 2)
    return -(-units // step) * step


def rounded_down(units: int) -> int:
    """To two digits, for an estimate that must not pass a limit."""
    step: int = 10 ** max(0, len(str(units)) - 2)
    return units // step * step


def tally(judgements: Sequence[Judgement]) -> Tally:
    """Count a run's verdicts, flags and halts."""
    return Tally(
        verdicts=dict(Counter(judgement.verdict for judgement in judgements).most_common()),
        flagged=sum(judgement.flagged for judgement in judgements),
        agents_halted=len({agent for judgement in judgements for agent in judgement.halted}),
        loops_allowed=sum(judgement.loop_charge is not None for judgement in judgements),
    )


def count_agents(judgements: Sequence[Judgement]) -> int:
    """Everyone who sent or received one of these refunds."""
    return len({each.row.sender for each in judgements} | {each.row.receiver for each in judgements})


def notes(history: History) -> list[str]:
    """Where the file may not mean what it was taken to mean."""
    found = list(history.notes)
    if strays := [row.number for row in history.rows if not row.opens_trade and row.names_another_receiver]:
        found.append(
            f"In {count_of(len(strays), 'row')}, first row {strays[0]}, the receiver is no party to the "
            "transaction. Such a refund is judged as going to the other party."
        )
    agents = (name for row in history.rows for name in (row.sender, row.receiver))
    transactions = (row.trade.transaction for row in history.rows)
    for kind, names in (("agents", agents), ("transactions", transactions)):
        if alike := _lookalikes(dict.fromkeys(names)):
            found.append(
                f"{alike[0]!r} and {alike[1]!r} differ only in case, spacing or punctuation, and count as "
                f"two {kind}. If they are one, spell them alike in the file."
            )
    return found


def _lookalikes(names: Iterable[str]) -> tuple[str, str] | None:
    firsts: dict[str, str] = {}
    for name in names:
        is_plain = name.isalnum() and name.islower()
        # Punctuation between digits is kept, since 1-23 and 12-3 are different ids.
        if (
            first := firsts.setdefault(name if is_plain else folded(_BETWEEN_DIGITS.sub("x", name)), name)
        ) != name:
            return first, name
    return None


def busiest_agents(judgements: Sequence[Judgement], window_ms: int) -> dict[str, Busiest]:
    """By asset: the agent that the most volume touched within any one window."""
    rows = (judgement.row for judgement in judgements if judgement.verdict in _WOULD_COUNT)
    busiest: dict[str, Busiest] = {}
    for (asset, agent), volume in peaks(touched(rows), window_ms).items():
        if asset not in busiest or volume > busiest[asset].volume:
            busiest[asset] = Busiest(agent, volume)
    return busiest
