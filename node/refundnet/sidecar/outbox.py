"""All that is stored about webhooks: a place in the log, and the one message that is on its way.

The ledger's log is the queue, so the file does not grow however long a receiver is away.
"""

import json
from dataclasses import dataclass, fields
from pathlib import Path

from refundnet.files.documents import blaming, decode_text, read_limited
from refundnet.files.durable import write_whole
from refundnet.files.formats import headed, open_headed
from refundnet.nesting import load_json
from refundnet.views.codec import from_json, to_json

# After a rollback, the last event that survived is sought among this many.
MAX_MARKS = 256
_MAX_BYTES = 64 << 20
_DOCUMENT = "webhook outbox"


@dataclass(frozen=True)
class Place:
    sequence: int
    digest: str | None


@dataclass(frozen=True)
class Unsent:
    """A message, with its body as it is signed, so that each attempt sends the same."""

    id: str
    body: str
    failures: int = 0


@dataclass(frozen=True)
class Outbox:
    """`marks` are the latest events that became messages, oldest first. The last is the cursor."""

    network: str
    agent: str
    marks: tuple[Place, ...]
    # Part of each message's id. It changes at a rollback, or what is sent again would pass for a repeat.
    series: str
    unsent: Unsent | None = None

    @property
    def cursor(self) -> Place:
        return self.marks[-1] if self.marks else Place(-1, None)


def load_outbox(file: Path) -> Outbox:
    with blaming(file):
        try:
            data = load_json(decode_text(read_limited(file, _MAX_BYTES)))
        except (json.JSONDecodeError, RecursionError):
            raise ValueError("it is damaged; delete it to send the events from now on") from None
        return from_json(
            Outbox, dict(open_headed(_DOCUMENT, data, [each.name for each in fields(Outbox)]).data)
        )


def save_outbox(file: Path, outbox: Outbox) -> None:
    with blaming(file):
        write_whole(file, json.dumps(headed(_DOCUMENT, to_json(outbox))).encode(), private=True, replace=True)
