"""A statement as CSV. In each figure's column, an opening row and the movements add up to the closing."""

import csv
import io
import json
from dataclasses import asdict, fields
from datetime import tzinfo

from refundnet.files.spreadsheets import inert, verbatim
from refundnet.periods import local_time
from refundnet.views.books import Figures, Statement, StatementRow

FIGURES = tuple(each.name for each in fields(Figures))
COLUMNS = (
    "date", "time", "asset", "kind", "amount", *FIGURES, "counterpart", "reference", "reason", "metadata",
    "receipt", "trade", "case", "payout", "sequence",
)  # fmt: skip


def statement_csv(statement: Statement, zone: tzinfo) -> str:
    """With a byte-order mark, without which Excel reads UTF-8 in its own code page."""
    file = io.StringIO()
    writer = csv.DictWriter(file, COLUMNS)
    writer.writeheader()
    last_ms = None if statement.end_ms is None else statement.end_ms - 1
    for figures in statement.assets:
        asset = {"asset": verbatim(figures.asset)}
        opening = _when(statement.start_ms, zone) | asset | _amounts(asdict(figures.opening))
        writer.writerow({"kind": "opening", **opening})
        writer.writerows(asset | _cells(row, zone) for row in statement.rows if row.asset == figures.asset)
        closing = _when(last_ms, zone) | asset | _amounts(asdict(figures.closing))
        writer.writerow({"kind": "closing", **closing})
    return "\ufeff" + file.getvalue()


def _when(timestamp_ms: int | None, zone: tzinfo) -> dict[str, str]:
    if timestamp_ms is None:
        return {}
    moment = local_time(timestamp_ms, zone)
    return {"date": moment.date().isoformat(), "time": moment.isoformat(timespec="milliseconds")}


def _amounts(amounts: dict[str, str]) -> dict[str, str]:
    """A node's answer is not trusted to be a number. A minus before digits alone is no formula."""
    return {
        name: amount if amount.removeprefix("-").replace(".", "", 1).isdecimal() else inert(amount)
        for name, amount in amounts.items()
        if name in (*FIGURES, "amount")
    }


def _cells(row: StatementRow, zone: tzinfo) -> dict[str, str]:
    metadata = json.dumps(row.metadata, ensure_ascii=False) if row.metadata else ""
    words = {"reference": row.reference, "reason": row.reason, "metadata": metadata}
    ids = {name: getattr(row, name) for name in ("kind", "counterpart", "receipt", "trade", "case", "payout")}
    return {
        **_when(row.timestamp_ms, zone),
        **_amounts({**row.changes, "amount": row.amount}),
        **{name: verbatim(text or "") for name, text in words.items()},
        **{name: inert(text or "") for name, text in ids.items()},
        "sequence": str(row.sequence),
    }
