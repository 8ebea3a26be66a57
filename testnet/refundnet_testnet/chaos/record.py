"""A run's history as JSON Lines, to be read beside the nodes' logs.

Each line has a `type`: `run` (the options, and `format` 1), `violation`, `fault` (or its repair), `sent` (a
signed operation), `told` (a node's answer), `read`, `streamed` or `log` (an agreed entry).
"""

import json
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.log import Entry, Receipt, encode_entry
from refundnet_testnet.chaos.run import Options, Result

HISTORY_FORMAT = 1
HISTORY_NAME = "history.jsonl"


def save_history(directory: Path, options: Options, result: Result) -> None:
    with (directory / HISTORY_NAME).open("w") as file:
        for line in _lines(options, result):
            print(json.dumps(line, default=bytes.hex), file=file)


def _lines(options: Options, result: Result) -> Iterator[dict[str, Any]]:
    history = result.history
    yield {"type": "run", "format": HISTORY_FORMAT, **asdict(options)}
    yield from ({"type": "violation", **each._asdict()} for each in result.violations)
    yield from ({"type": "fault", **step._asdict()} for step in result.steps)
    for operation in history.sent.values():
        yield {
            "type": "sent",
            "operation": operation.id,
            "signer": to_did(operation.signer),
            "epoch": operation.epoch,
            "seen": operation.seen,
            "actions": [[key, type(action).__name__] for key, action in operation.actions],
            "encoded": b64encode(operation.raw).decode(),
        }
    for answer in history.answers:
        yield {"type": "told", **answer._asdict(), "receipts": [_entry(each) for each in answer.receipts]}
    for read in history.reads:
        yield {"type": "read", **read._asdict(), "heights": [read.heights[0], read.heights[-1]]}
    yield from ({"type": "streamed", **_entry(entry)} for entry in history.streamed)
    yield from ({"type": "log", **_entry(entry)} for entry in history.entries())


def _entry(entry: Entry) -> dict[str, Any]:
    judged = (
        {"id": entry.id, "verdict": entry.verdict, "cause": entry.cause} if isinstance(entry, Receipt) else {}
    )
    place = {"sequence": entry.sequence, "height": entry.height, "kind": entry.kind, "subject": entry.subject}
    return {**place, **judged, "encoded": b64encode(encode_entry(entry)).decode()}
