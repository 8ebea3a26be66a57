"""Each row's verdict, as JSON for programs and as CSV for spreadsheets."""

import csv
from collections.abc import Iterable
from typing import Any, TextIO

from refundnet.files.spreadsheets import inert
from refundnet.replay.history import Judgement
from refundnet.replay.numbers import show_amount
from refundnet.replay.times import show_time

FIELDS = (
    "row", "verdict", "cause", "flagged", "time", "original_transaction_id", "sender_id", "receiver_id",
    "amount", "asset", "path", "halted", "receipt",
)  # fmt: skip


def verdict_fields(judgement: Judgement) -> dict[str, Any]:
    """One row's verdict, under the names in `FIELDS` and in their order."""
    row = judgement.row
    return {
        "row": row.number,
        "verdict": judgement.verdict,
        "cause": judgement.cause,
        "flagged": judgement.flagged,
        "time": show_time(row.time_ms),
        "original_transaction_id": row.trade.transaction,
        "sender_id": row.sender,
        "receiver_id": row.receiver,
        "amount": show_amount(row.amount),
        "asset": row.trade.asset or None,
        "path": judgement.path,
        "halted": judgement.halted,
        "receipt": judgement.receipt,
    }


def write_verdicts(file: TextIO, judgements: Iterable[Judgement]) -> None:
    """Write CSV in which no cell can run as a formula."""
    # Without a byte-order mark, Excel reads UTF-8 in its own code page.
    file.write("\ufeff")
    writer = csv.writer(file)
    writer.writerow(FIELDS)
    writer.writerows(map(_cell, verdict_fields(judgement).values()) for judgement in judgements)


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case tuple():
            value = " | ".join(value)
    return inert(str(value))
