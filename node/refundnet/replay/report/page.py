"""The page, section by section."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

from refundnet.replay import wording
from refundnet.replay.alternatives import Alternatives
from refundnet.replay.history import Judgement
from refundnet.replay.numbers import show_amount
from refundnet.replay.outlook import Outlook
from refundnet.replay.report.markup import Markup, agent, figure, join, row, table, tag
from refundnet.replay.report.timeline import kind_of, timeline
from refundnet.replay.rules import Rules
from refundnet.replay.summary import HEADROOM, MEANINGS, Busiest, Tally, count_agents, tally
from refundnet.replay.times import show_time
from refundnet.text import count_of
from refundnet_protocol.durations import format_duration
from refundnet_protocol.ledger.verdicts import MALICIOUS_LOOP_ATTEMPT, Verdict

MAX_LISTED = 500
_SHOWN_AT_FIRST = 10
_MAX_NAMES = 24
_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)


class Findings(NamedTuple):
    """All that the page shows."""

    source: str
    # The URL of the network that judged, or None for an offline run.
    node: str | None
    rules: Rules
    judgements: Sequence[Judgement]
    busiest: Mapping[str, Busiest]
    notes: Sequence[str]
    alternatives: Alternatives
    # What each alternative gave offline. For a long history, that is on its first rows only.
    outcomes: Mapping[Rules, Tally]
    # None unless a policy was asked for.
    outlook: Outlook | None


def render(findings: Findings) -> str:
    """The whole page."""
    style = Markup(files(__package__).joinpath("style.css").read_text(encoding="utf-8"))
    sections = (_verdicts, _suggestion, _loops, _halts, _alternatives, _assumptions)
    contents = [join(section(findings)) for section in sections] if findings.judgements else []
    body = tag("main", tag("header", *_title(findings)), *(tag("section", each) for each in contents if each))
    head = tag("head", _HEAD, tag("title", f"Replay of {findings.source}"), tag("style", style))
    return f"<!doctype html>\n{tag('html', head, tag('body', body), lang='en')}\n"


def _title(findings: Findings) -> Iterator[Markup]:
    judgements, policy = findings.judgements, findings.rules.policy
    yield tag("p", "refundnet replay of ", tag("bdi", findings.source), class_="source")
    if not judgements:
        yield tag("h1", "The history has no rows")
        return
    approved = sum(each.verdict is Verdict.REFUND_APPROVED for each in judgements)
    yield tag("h1", f"{approved:,} of {count_of(len(judgements), 'refund')} approved")
    facts = {
        "Agents": f"{count_agents(judgements):,}",
        "Bound": findings.rules.bounds_text,
        "Bound window": format_duration(policy.bound_window_ms),
        "Cycle window": format_duration(policy.cycle_window_ms),
        "Loop allowance": findings.rules.loop_allowances_text,
        "Own bounds": f"{len(findings.rules.agents_with_own_bound):,}",
        "Protocol version": str(findings.rules.protocol_version),
        "Judged": f"through {findings.node}" if findings.node else "offline",
    }
    yield tag("dl", *(tag("div", tag("dt", name), tag("dd", value)) for name, value in facts.items()))


def _verdicts(findings: Findings) -> Iterator[Markup]:
    judgements = findings.judgements
    yield timeline(judgements)
    rows = (
        row(
            join((tag("i", class_=f"dot {kind_of(verdict)}"), tag("code", verdict))),
            count,
            figure(f"{count / len(judgements):.1%}"),
            MEANINGS.get(verdict, ""),
        )
        for verdict, count in tally(judgements).verdicts.items()
    )
    yield table(("Verdict", ">Refunds", ">Share", "The refund"), rows)
    yield from (tag("p", note, class_="note") for note in findings.notes)


def _suggestion(findings: Findings) -> Iterator[Markup]:
    if (outlook := findings.outlook) is None:
        return
    yield tag("h2", "The suggested policy")
    yield tag("p", "Only this section is about it. The rest of the page is under the rules at the top.")
    yield _figures(wording.ASSET_TITLES, map(wording.asset_cells, outlook.assets))
    yield tag("p", wording.about_assets(outlook))
    yield _figures(wording.TRIAL_TITLES, wording.trial_cells(outlook))
    yield from (tag("p", line) for line in (*wording.about_trials(outlook), *wording.about_rings(outlook)))
    if own := sorted(outlook.rules.own_bounds, key=lambda each: -each.bound)[:MAX_LISTED]:
        rows = (row(agent(each.agent), figure(show_amount(each.bound, each.asset))) for each in own)
        label = tag("summary", f"Show {count_of(len(own), 'own bound')}, highest first")
        yield tag("details", label, table(("Agent", ">Own bound"), rows))


def _figures(titles: Sequence[str], lines: Iterable[Sequence[str]]) -> Markup:
    """A table whose first column is text, and whose others are figures."""
    rows = (row(cells[0], *map(figure, cells[1:])) for cells in lines)
    return table([titles[0], *(f">{title}" for title in titles[1:])], rows)


def _loops(findings: Findings) -> Iterator[Markup]:
    loops = [each for each in findings.judgements if each.verdict is Verdict.CYCLE_DETECTED]
    yield tag("h2", "Loops")
    if allowed := tally(findings.judgements).loops_allowed:
        yield tag("p", f"{count_of(allowed, 'refund')} closed a loop, and passed within the allowance.")
    if not loops:
        yield tag("p", "No refund was refused as a loop.")
        return
    flagged = sum(each.flagged for each in loops)
    yield tag(
        "p",
        f"{count_of(len(loops), 'refund')} would have been refused for closing a loop; "
        f"{flagged:,} earned the flag ",
        tag("code", MALICIOUS_LOOP_ATTEMPT),
        ", since the sender could have known. In each path the first arrow is the refused refund.",
    )
    commonest = Counter(name for each in loops for name in each.path).most_common(5)
    yield tag(
        "p", "In the most loops: ", *(tag("span", agent(n), f" {c:,} ", class_="pair") for n, c in commonest)
    )

    def loop_row(each: Judgement) -> Markup:
        steps = [agent(each.row.sender)]
        for place, name in enumerate(each.path):
            steps.append(tag("span", " → ", class_="arrow" if place else "arrow refused"))
            steps.append(agent(name))
        return row(*_refund_cells(each), join(steps), "flagged" if each.flagged else "")

    yield from _listing((">Row", "Time", ">Amount", "Loop", "Flag"), loops, loop_row)


def _halts(findings: Findings) -> Iterator[Markup]:
    holds = [each for each in findings.judgements if each.verdict is Verdict.HELD_FOR_ARBITRATION]
    yield tag("h2", "Halts")
    if not holds:
        yield tag(
            "p",
            "No refund passed a bound." if _has_bounds(findings.rules) else "With no bound, nobody halts.",
        )
        return
    counts = tally(findings.judgements)
    yield tag(
        "p",
        f"{count_of(len(holds), 'refund')} would have taken a subgraph past the bound. The cases halted "
        f"{count_of(counts.agents_halted, 'agent')}, and turned away "
        f"{count_of(counts.verdicts.get(Verdict.SUBGRAPH_HALTED, 0), 'later refund')}.",
    )

    def halt_row(each: Judgement) -> Markup:
        refund = join((agent(each.row.sender), tag("span", " → ", class_="arrow"), agent(each.row.receiver)))
        names = [join((agent(name), " ")) for name in each.halted[:_MAX_NAMES]]
        more = len(each.halted) - len(names)
        return row(*_refund_cells(each), refund, join((*names, f"and {more:,} more" if more else "")))

    yield from _listing((">Row", "Time", ">Amount", "Held refund", "Halted"), holds, halt_row)


def _has_bounds(rules: Rules) -> bool:
    return bool(rules.bounds or rules.own_bounds or rules.shared_bounds)


def _alternatives(findings: Findings) -> Iterator[Markup]:
    yield tag("h2", "What other rules would have done")
    window = format_duration(findings.rules.policy.bound_window_ms)
    for asset, busiest in () if findings.outlook else findings.busiest.items():
        yield tag(
            "p",
            "Suggested bound: ",
            tag("strong", show_amount(busiest.suggested_bound, asset)),
            f", about {HEADROOM} times the {show_amount(busiest.volume)} that touched the busiest agent, ",
            agent(busiest.agent),
            f", in one window of {window}.",
        )
    compared = sum(findings.outcomes[findings.rules].verdicts.values())
    scope = "the history" if compared == len(findings.judgements) else f"the first {compared:,} rows"
    yield tag("p", f"Each line is {scope} run again offline, with one change. The marked line has none.")
    bounds, cycle_windows, bound_windows = findings.alternatives
    yield _comparison(findings, "Bound", {rules: rules.bounds_text for rules in bounds})
    yield _comparison(
        findings, "Cycle window", {r: format_duration(r.policy.cycle_window_ms) for r in cycle_windows}
    )
    if bound_windows:
        labels = {rules: format_duration(rules.policy.bound_window_ms) for rules in bound_windows}
        yield _comparison(findings, "Bound window", labels)


def _comparison(findings: Findings, title: str, labels: Mapping[Rules, str]) -> Markup:
    shown = (
        Verdict.REFUND_APPROVED,
        Verdict.CYCLE_DETECTED,
        Verdict.HELD_FOR_ARBITRATION,
        Verdict.SUBGRAPH_HALTED,
    )
    rows = []
    for rules, label in labels.items():
        outcome = findings.outcomes[rules]
        kinds = Counter[str]()
        for verdict, count in outcome.verdicts.items():
            kinds[kind_of(verdict)] += count
        parts = (tag("i", class_=kind, style=f"flex:{kinds[kind]}") for kind in sorted(kinds))
        counts = (outcome.verdicts.get(verdict, 0) for verdict in shown)
        marked = "given" if rules == findings.rules else None
        rows.append(
            row(label, *counts, outcome.agents_halted, tag("div", *parts, class_="bar"), class_=marked)
        )
    header = (title, ">Approved", ">Loops", ">Held", ">Met a halt", ">Agents halted", "Share of refunds")
    return tag("div", table(header, rows), class_="comparison")


def _assumptions(findings: Findings) -> Iterator[Markup]:
    lasts = format_duration(2 * findings.rules.policy.panel_timeout_ms)
    clock = "the network's clock, not the file's" if findings.node else "the file's own clock"
    most = findings.judgements[0].row.trade.max_refunds
    points = (
        "A transaction's first row stands for a trade that paid its sender, "
        f"and allows {count_of(most, 'refund')}.",
        f"The rows ran in time order, on {clock}. Times are in UTC.",
        f"No arbiter ruled, so a halt lasts {lasts} and its held refund is then dropped.",
        "A refused refund is not sent again, and nobody changes course after a refusal.",
    )
    yield tag("h2", "What this assumes")
    yield tag("ul", *(tag("li", point) for point in points))


def _listing(
    header: Sequence[str], judgements: Sequence[Judgement], draw: Callable[[Judgement], Markup]
) -> Iterator[Markup]:
    yield table(header, map(draw, judgements[:_SHOWN_AT_FIRST]))
    if rest := judgements[_SHOWN_AT_FIRST:MAX_LISTED]:
        yield tag("details", tag("summary", f"Show {len(rest):,} more"), table(header, map(draw, rest)))
    if len(judgements) > MAX_LISTED:
        yield tag("p", f"These are the first {MAX_LISTED}. The option --csv writes them all.", class_="note")


def _refund_cells(judgement: Judgement) -> tuple[Markup, ...]:
    past = judgement.row
    when = tag("time", show_time(past.time_ms)[:16].replace("T", " "))
    return figure(str(past.number)), when, figure(show_amount(past.amount, past.trade.asset))
