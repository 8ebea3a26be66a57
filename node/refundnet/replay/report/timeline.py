"""The history as columns over time, stacked by what became of each refund."""

from collections import Counter
from collections.abc import Sequence

from refundnet.replay.history import Judgement
from refundnet.replay.report.markup import Markup, tag
from refundnet.replay.times import show_time
from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.ledger.verdicts import Verdict

_COLUMNS = 72
# From the bottom up, so that the rare kinds share a baseline.
_KINDS = {"loop": "Loop", "bound": "Held or halted", "other": "Otherwise refused", "approved": "Approved"}
_KIND_OF = {
    Verdict.REFUND_APPROVED: "approved",
    Verdict.CYCLE_DETECTED: "loop",
    Verdict.HELD_FOR_ARBITRATION: "bound",
    Verdict.SUBGRAPH_HALTED: "bound",
    Verdict.BOUND_EXCEEDED: "bound",
}


def kind_of(verdict: Verdict) -> str:
    return _KIND_OF.get(verdict, "other")


def timeline(judgements: Sequence[Judgement]) -> Markup:
    first_ms, last_ms = judgements[0].row.time_ms, judgements[-1].row.time_ms
    step_ms = (last_ms - first_ms) // _COLUMNS + 1
    columns: list[Counter[str]] = [Counter() for _ in range(_COLUMNS)]
    for each in judgements:
        columns[(each.row.time_ms - first_ms) // step_ms][kind_of(each.verdict)] += 1
    peak = max(column.total() for column in columns)

    def when(time_ms: int) -> str:
        return show_time(time_ms)[: 10 if last_ms - first_ms > 7 * DAY_MS else None]

    def draw(number: int, column: Counter[str]) -> Markup:
        kinds = [kind for kind in _KINDS if column[kind]]
        counts = ", ".join(f"{column[kind]:,} {_KINDS[kind].lower()}" for kind in kinds) or "none"
        parts = (tag("i", class_=kind, style=f"height:{column[kind] / peak:.2%}") for kind in kinds)
        return tag("div", *parts, title=f"From {when(first_ms + number * step_ms)}: {counts}")

    present = [kind for kind in reversed(_KINDS) if any(column[kind] for column in columns)]
    legend = (tag("span", tag("i", class_=f"dot {kind}"), _KINDS[kind]) for kind in present)
    bars = (draw(number, column) for number, column in enumerate(columns))
    return tag(
        "figure",
        tag("figcaption", tag("span", f"Refunds over time; the tallest column is {peak:,}"), *legend),
        tag("div", *bars, class_="columns", role="img", aria_label="Refunds over time, by verdict"),
        tag("div", tag("span", when(first_ms)), tag("span", when(last_ms)), class_="axis"),
    )
