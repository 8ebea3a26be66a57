"""Following the log. The cursor is the same on every node, so a broken stream loses and repeats nothing."""

import json
from collections.abc import Iterable
from typing import Any

from refundnet.client.core import RETRY_S, Core
from refundnet.client.errors import Unreachable
from refundnet.client.nodes import Deadline
from refundnet.client.steps import Emit, Items, NextChunk, NoAnswer, Sleep, stream
from refundnet.views.codec import from_json
from refundnet.views.ids import parse_id
from refundnet.views.receipts import NOT_READY_COMMENT, Event

_MAX_FRAME_BYTES = 64 * 1024 * 1024


class EventCalls(Core):
    @stream
    def events(
        self,
        *,
        after: int | None = None,
        agent: str | None = None,
        subject: str | None = None,
        kind: str | Iterable[str] | None = None,
        follow: bool = True,
    ) -> Items[Event]:
        """Receipts and notices in the agreed order, after the sequence `after`; -1 is before the first.

        With no cursor it starts at the first read, or with `follow=False` at the beginning. It raises
        `Unreachable` once no node has answered for the client's timeout.
        """
        query: dict[str, Any] = {
            "after": after,
            "agent": None if agent is None else self._agent(agent),
            "subject": None if subject is None else parse_id(subject, "a subject's id").hex(),
            "kind": kind if kind is None or isinstance(kind, str) else ",".join(kind),
        }
        if not follow:
            yield from self._items(Event, "/v1/entries", **query)
            return
        cause, deadline = "", self._deadline(None)
        while True:
            try:
                yield from self._nodes.ask(bytes, "/v1/events", query, None, deadline, streamed=True)
            except Unreachable:
                # Only a stream that has worked waits for its node to come back.
                if not cause or not deadline.left_s:
                    raise
            else:
                reader = _Reader(query, self.timeout, deadline, can_move=len(self._nodes.urls) > 1)
                url = self.url
                try:
                    yield from reader.events()
                except NoAnswer as error:
                    cause, deadline = str(error), reader.deadline
                if not reader.heard and not deadline.left_s:
                    raise Unreachable(f"no events from {url} ({cause}); check that a node runs there")
                self._nodes.move_on(url)
            yield Sleep(RETRY_S)


class _Reader:
    """One connection. It keeps the query's cursor current, and ends only by `NoAnswer`."""

    def __init__(self, query: dict[str, Any], timeout: float, deadline: Deadline, *, can_move: bool) -> None:
        self._query, self._timeout, self._can_move = query, timeout, can_move
        self.deadline = deadline
        self.heard = False

    def events(self) -> Items[Event]:
        unread, doubts = b"", 0
        while len(unread) <= _MAX_FRAME_BYTES:
            *frames, unread = (unread + (yield NextChunk())).split(b"\n\n")
            for frame in frames:
                self._query["after"], event = _parse(frame)
                if event:
                    yield Emit(event)
                self.heard, self.deadline = True, Deadline(self._timeout)
                doubts = doubts + 1 if frame.startswith(NOT_READY_COMMENT) else 0
                if doubts > 1 and self._can_move:
                    raise NoAnswer("the node is not ready")
        raise NoAnswer(f"an event is larger than {_MAX_FRAME_BYTES} bytes")


def _parse(frame: bytes) -> tuple[int, Event | None]:
    fields = dict(line.partition(b": ")[::2] for line in frame.split(b"\n"))
    try:
        return int(fields[b"id"]), from_json(
            Event, json.loads(fields[b"data"])
        ) if b"data" in fields else None
    except (KeyError, ValueError, RecursionError) as error:
        raise NoAnswer(f"its stream is not a refundnet node's: {error}") from None
