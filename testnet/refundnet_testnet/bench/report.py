"""The figures as tables, for a terminal or a Markdown page. A row shows only if its figures were measured."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import log10
from typing import Any, NamedTuple

from refundnet_testnet.bench.rig import Figures

BEGIN, END = "<!-- figures -->", "<!-- end of figures -->"


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: list[list[str]]


def _rate(f: Figures, name: str) -> str:
    return f"{f[name]:,} a second, {f[name] / f['ceiling_per_s']:.2f} of the ceiling"


def _command(f: Figures, name: str) -> str:
    ours, script = f["commands"][f"{name}_ms"], f["commands"][f"{name}_script_ms"]
    return f"{ours} ms, {ours / script:.2f} of the httpx script's"


def _dead(f: Figures) -> str:
    """Beside the light load of its own run, since the headline may come from a comparison."""
    p50_ms = f["dead"]["p50_ms"]
    return f"p50 {p50_ms:.0f} ms, {p50_ms / f['light']['p50_ms']:.2f} of that with none"


def _overload(f: Figures) -> str:
    rate, peak = f["overload"]["final_per_s"], max(step["final_per_s"] for step in f["single_curve"])
    return f"{rate:,} a second, {rate / peak:.2f} of that run's peak; {f['overload']['node_mb']} MB"


def _growth(f: Figures) -> str:
    small, large = f["history"]
    return (
        f"{large['cost_checks'] / small['cost_checks']:.2f} times with {large['refunds']:,} live edges "
        f"that with {small['refunds']:,}; {large['indexed_mb']} MB"
    )


_SUMMARY: dict[str, Callable[[Figures], str]] = {
    "Machine": lambda f: f["machine"],
    "Refunds, sustained": lambda f: (
        f"{_rate(f, 'sustained_per_s')}, for {f['sustained_s']:g} s with a p99 under 1 s"
    ),
    "Signature ceiling": lambda f: f"{f['ceiling_per_s']:,} a second",
    "Refunds, singly signed": lambda f: _rate(f, "single_per_s"),
    "Refunds, 100 per signature": lambda f: _rate(f, "batched_per_s"),
    "etcd, single puts": lambda f: f"{f['etcd_per_s']:,} a second (version {f['etcd_version']})",
    "etcd, 100 per transaction": lambda f: f"{f['etcd_batched_per_s']:,} a second",
    "Light load": lambda f: f"p50 {f['p50_ms']:.0f} ms, p99 {f['p99_ms']:.0f} ms",
    "One validator dead": _dead,
    "Three times too much": _overload,
    "A light client's refund": lambda f: (
        "{light_ms:.0f} ms against {plain_ms:.0f}, and {light_cpu_ms} ms of its CPU against {plain_cpu_ms}; "
        "{per_refund} proofs of {bytes:,} bytes"
    ).format(**f["proofs"]),
    "Idle node": lambda f: f"{f['idle_cpu_percent']:.1f}% of a core, {f['idle_mb']} MB",
    "`refundnet status`": lambda f: _command(f, "status"),
    "`refundnet refund`": lambda f: _command(f, "refund"),
    "Cost of a refund": _growth,
    "Offline replay": lambda f: f"{f['replay']['rows']:,} rows in {f['replay']['seconds']:.0f} s",
    "Disk": lambda f: f"{f['disk']['trade_bytes']:,} bytes a trade, {f['disk']['refund_bytes']:,} a refund",
    "Disk for an idle day": lambda f: (
        f"{f['disk']['idle_day_bytes']:,} bytes; {f['disk']['archive_idle_day_bytes'] >> 20} MB on an archive"
    ),
}
_COMPARED: dict[str, Callable[[Figures], float]] = {
    "Sustained /s": lambda f: f["sustained_per_s"],
    "Peak /s, singly signed": lambda f: f["single_per_s"],
    "Peak /s, 100 per signature": lambda f: f["batched_per_s"],
    "Light load, p50 ms": lambda f: f["p50_ms"],
    "Disk, bytes a refund": lambda f: f["disk"]["refund_bytes"],
}
# Each column's title, and its field.
_LATENCY = {"p50 ms": "p50_ms", "p99 ms": "p99_ms"}
_STEP = {"Offered /s": "offered_per_s", "Final /s": "final_per_s", **_LATENCY, "Refused": "refused"}
_COST = {"Node CPU µs each": "node_cpu_us", "MB": "node_mb"}
_NETWORK = {"Validators": "validators", "Link ms": "delay_ms", "Ceiling /s": "ceiling_per_s"}
_RATES = {"Single /s": "single_per_s", "Batched /s": "batched_per_s"}
_HISTORY = {
    "Refunds": "refunds",
    "One more, µs": "cost_us",
    "In checks": "cost_checks",
    "Bytes each": "disk_bytes",
    "All live: start s": "live_start_s",
    "MB": "live_node_mb",
    "MB, all indexed": "indexed_mb",
    "Aged out: start s": "aged_start_s",
    "MB then": "aged_node_mb",
}


def tables(f: Figures, bars: bool = False) -> Iterator[Table]:
    """`bars` draws each step's p50, five marks to a tenfold."""
    summary = []
    for label, words in _SUMMARY.items():
        with suppress(KeyError):
            summary.append([label, words(f)])
    yield Table("", ("Measure", "Result"), summary)
    if "other" in f:
        yield _comparison(f, f["other"])
    singles = [*_listed(f, "light"), *f.get("single_curve", ()), *_listed(f, "overload")]
    step = {**_STEP, **_COST, **({"p50": "bar"} if bars else {})}
    details: dict[str, tuple[dict[str, str], list[Figures]]] = {
        "Sustained": ({**_STEP, **_COST, "Held": "held"}, f.get("trials", [])),
        "Singly signed": (step, [_with_bar(each) for each in singles]),
        "100 per signature": (step, [_with_bar(each) for each in f.get("batched_curve", ())]),
        "One validator, singly signed": (
            {
                "Signature workers": "workers",
                "Peak /s": "final_per_s",
                "Main process's CPU µs each": "node_cpu_us",
            },
            f.get("cores", []),
        ),
        "Other networks": ({**_NETWORK, **_RATES, **_LATENCY}, [*f.get("sizes", ()), *_listed(f, "delay")]),
        "Sent for each commit, by all validators together": (
            {"Validators": "validators", "Messages": "messages", "Bytes": "bytes"},
            f.get("messages", []),
        ),
        "Worst graphs": (
            {"Graph": "graph", "Edges": "edges", "Case": "case", "CPU ms": "cpu_ms", "Verdicts": "verdicts"},
            f.get("graphs", []),
        ),
        "History": (_HISTORY, [_flat(each) for each in f.get("history", ())]),
    }
    for title, (columns, rows) in details.items():
        if rows:
            yield Table(
                title, [*columns], [[_cell(row[field]) for field in columns.values()] for row in rows]
            )


def markdown(figures: Figures) -> str:
    lines = []
    for title, header, rows in tables(figures):
        lines += [f"### {title}", ""] if title else []
        lines += [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
        lines.append("")
    return "\n".join(lines)


def _comparison(ours: Figures, other: Figures) -> Table:
    rows = []
    for label, read in _COMPARED.items():
        with suppress(KeyError):
            ratio = f"{read(ours) / read(other):.2f}" if read(other) else "none"
            rows.append([label, _cell(read(ours)), _cell(read(other)), ratio])
    return Table("Beside another release", ("Measure", "This one", other["version"], "Ratio"), rows)


def _listed(figures: Figures, name: str) -> list[Figures]:
    return [figures[name]] if name in figures else []


def _with_bar(step: Figures) -> Figures:
    return {**step, "bar": "#" * round(5 * log10(max(step["p50_ms"], 10) / 5))}


def _flat(row: Figures) -> Figures:
    return row | {
        f"{state}_{name}": value for state in ("live", "aged") for name, value in row[state].items()
    }


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{count} {name}" for name, count in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    return f"{round(value) if value >= 20 else round(value, 2):,}"
