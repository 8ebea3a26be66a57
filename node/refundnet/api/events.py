"""The log, as pages and as a stream. Both read it from storage, so a slow reader costs no memory."""

from collections.abc import AsyncGenerator, Iterator
from typing import Annotated, NamedTuple

import trio
from fastapi import APIRouter, Depends, Header, Path, Query
from fastapi.responses import StreamingResponse

from refundnet.api.answers import MAX_PAGE_BYTES, PIECE_BYTES, Pieces, json_of
from refundnet.api.parameters import MAX_NUMBER, Node, from_did, parse_id
from refundnet.api.periods import Dates, entries_within
from refundnet.api.problems import not_found
from refundnet.api.rendering import event_view
from refundnet.server.runtime import Unavailable
from refundnet.server.service import Service
from refundnet.server.storage import StorageError
from refundnet.views.pages import DEFAULT_PAGE_ITEMS, MAX_PAGE_ITEMS, Page
from refundnet.views.receipts import HEARTBEAT_S, NOT_READY_COMMENT, Event
from refundnet_protocol.encoding import Malformed, ordered
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.audience import concerns_depositor
from refundnet_protocol.ledger.state import State

router = APIRouter(prefix="/v1", tags=["events"])

STREAM_PATH = "/v1/events"
_ENTRIES_PER_TURN = 128
# A page with a filter looks at no more entries than this.
_ENTRIES_PER_PAGE = 10_000

After = Annotated[
    int | None, Query(ge=-1, le=MAX_NUMBER, description="The last sequence seen. -1 is before the first.")
]


class _Filter(NamedTuple):
    agent: bytes | None
    subject: bytes | None
    kinds: frozenset[str]

    def pick(self, state: State, encoded: bytes) -> log.Entry | None:
        # Most entries are ruled out without decoding them.
        if self.subject and self.subject not in encoded:
            return None
        entry = log.load_entry(encoded)
        if self.subject not in (None, entry.subject) or (self.kinds and entry.kind not in self.kinds):
            return None
        if isinstance(entry, log.Receipt):
            if entry.signer == self.agent:
                return entry
            # A stranger must not be able to fill a subject's stream with refusals.
            if self.subject and not (entry.audience or entry.reason.accepted):
                return None
        hears = (
            self.agent is None or self.agent in entry.audience or concerns_depositor(state, entry, self.agent)
        )
        return entry if hears else None


async def _filter(
    agent: Annotated[str | None, Query(description="Only what this did:key signed or must hear of.")] = None,
    subject: Annotated[
        str | None, Query(description="Only about this trade, case, thread or payment.")
    ] = None,
    kind: Annotated[str, Query(description="Only these kinds, such as `refund,case_opened`.")] = "",
) -> _Filter:
    return _Filter(
        None if agent is None else from_did(agent),
        None if subject is None else parse_id(subject, "a subject's id"),
        frozenset(filter(None, kind.split(","))),
    )


Filter = Annotated[_Filter, Depends(_filter)]


@router.get(
    "/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}},
)
async def stream_events(
    service: Node,
    wanted: Filter,
    after: After = None,
    last_event_id: Annotated[
        int | None, Header(ge=-1, le=MAX_NUMBER, description="Wins over `after`.")
    ] = None,
    digests: Annotated[bool, Query(description="With each bare id, give that entry's `digest`.")] = False,
    start_date: Annotated[str | None, Query(alias="from", include_in_schema=False)] = None,
    end_date: Annotated[str | None, Query(alias="to", include_in_schema=False)] = None,
) -> StreamingResponse:
    """Server-sent events, from now or from a cursor. Each one's data is an Event, and its id the sequence.

    Sequences are the same on every node, so a stream can resume on another.
    """
    if start_date or end_date:
        raise Malformed("a stream has no dates; read a period from /v1/entries")
    start = next(at for at in (last_event_id, after, service.ledger.state.log_length - 1) if at is not None)
    headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
    return Pieces(_frames(service, wanted, start, digests), "text/event-stream", headers)


@router.get("/entries")
async def list_entries(
    service: Node,
    wanted: Filter,
    dates: Dates,
    after: After = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_ITEMS, description="The most items.")] = DEFAULT_PAGE_ITEMS,
) -> Page[Event]:
    """The same events as pages, from the first or from a cursor."""
    parts = entries_within(service.ledger.state, dates, after)
    if not parts:
        return Page(())
    reader = _Reader(wanted, parts[0].start - 1, parts[0].stop)
    furthest, size_bytes = reader.cursor + _ENTRIES_PER_PAGE, 0
    events: list[Event] = []
    while reader.cursor < parts[0].stop - 1:
        if len(events) == limit or reader.cursor >= furthest or size_bytes >= MAX_PAGE_BYTES:
            return Page(tuple(events), str(reader.cursor))
        for event, text in reader.read(service.ledger.state):
            events.append(event)
            size_bytes += len(text)
            if len(events) == limit or size_bytes >= MAX_PAGE_BYTES:
                break
        await trio.lowlevel.checkpoint()
    return Page(tuple(events), str(reader.cursor) if parts[1:] else None)


@router.get("/entries/{sequence}")
async def get_entry(service: Node, sequence: Annotated[int, Path(ge=0, le=MAX_NUMBER)]) -> Event:
    """One entry of the log, such as one that a receipt's `caused_by` names."""
    entry = log.entry_at(service.ledger.state, sequence)
    if entry is None:
        raise not_found("log entry", sequence)
    return event_view(service.ledger.state, entry)


class _Reader:
    """Goes through the log in short turns. `cursor` is the last sequence that it has looked at."""

    def __init__(self, wanted: _Filter, cursor: int, stop: int = MAX_NUMBER) -> None:
        self.cursor = cursor
        self._stop = stop
        self._wanted = wanted

    def read(self, state: State) -> Iterator[tuple[Event, bytes]]:
        """One turn's events, each with its JSON."""
        size_bytes, after = 0, ordered(self.cursor) if self.cursor >= 0 else None
        limit = min(_ENTRIES_PER_TURN, self._stop - self.cursor - 1)
        for key, encoded in state.scan(log.LOG, after=after, limit=limit):
            self.cursor = int.from_bytes(key)
            if entry := self._wanted.pick(state, encoded):
                event = event_view(state, entry)
                text = json_of(event)
                yield event, text
                if (size_bytes := size_bytes + len(text)) >= PIECE_BYTES:
                    return


def _digest_line(state: State, sequence: int) -> bytes:
    """By this a reader can tell later whether the log still holds its cursor."""
    encoded = state.get(log.LOG, ordered(sequence)) if sequence >= 0 else None
    return b"" if encoded is None else b"digest: %b\n" % log.entry_digest(encoded).hex().encode()


async def _frames(
    service: Service, wanted: _Filter, cursor: int, digests: bool
) -> AsyncGenerator[bytes, None]:
    reader, beat_at = _Reader(wanted, cursor), trio.current_time()
    try:
        while not service.stopping:
            if trio.current_time() >= beat_at:
                # An id with no data moves a reader's cursor past what the filter left out.
                comment = b"" if service.status().ready else NOT_READY_COMMENT + b"\n"
                digest = _digest_line(service.ledger.state, reader.cursor) if digests else b""
                yield b"%bid: %d\n%b\n" % (comment, reader.cursor, digest)
                beat_at = trio.current_time() + HEARTBEAT_S
            state = service.ledger.state
            if reader.cursor >= state.log_length - 1:
                await service.wait_for_entries(state.height, beat_at - trio.current_time())
                continue
            yield b"".join(
                b"id: %d\ndata: %b\n\n" % (event.sequence, text) for event, text in reader.read(state)
            )
    except (Unavailable, StorageError):
        return
