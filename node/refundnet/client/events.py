"""Following the log. The cursor is the same on every node, so a broken stream loses and repeats nothing."""

import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from refundnet.client.core import RETRY_S, Core
from refundnet.client.errors import RolledBack, Unreachable
from refundnet.client.history import Mark, is_held, last_held
from refundnet.client.matching import refuting
from refundnet.client.nodes import Deadline, unreachable
from refundnet.client.steps import Emit, Items, Lied, NextChunk, NoAnswer, Sleep, Steps, call, stream
from refundnet.nesting import load_json
from refundnet.periods import Bounds, When, period_query, read_period
from refundnet.views.codec import from_json
from refundnet.views.ids import parse_id
from refundnet.views.receipts import NOT_READY_COMMENT, Event
from refundnet_protocol.encoding import Malformed

_MAX_FRAME_BYTES = 64 * 1024 * 1024
# After a rollback, the last event that survived is sought among this many.
_MARKS = 4096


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
        after_digest: str | None = None,
        start: When | None = None,
        end: When | None = None,
        tz: str = "UTC",
    ) -> Items[Event]:
        """Receipts and notices in the agreed order, after the sequence `after`; -1 is before the first.

        With no cursor it starts at the first read, or with `follow=False` at the beginning. It raises
        `Unreachable` once no node has answered for the client's timeout, and `RolledBack` if the log has
        lost the last event. Give that event's `digest` as `after_digest`, or a loss is noticed only while the
        log is still shorter than the cursor.

        With `start` or `end`, as `statement` takes them, it gives that period's events so far, and stops.
        """
        query: dict[str, Any] = {
            "agent": None if agent is None else self._agent(agent),
            "subject": None if subject is None else parse_id(subject, "a subject's id").hex(),
            "kind": (kind if kind is None or isinstance(kind, str) else ",".join(kind)) or None,
        }
        if after is not None and type(after) is not int:
            raise TypeError(f"after is an event's sequence, not {type(after).__name__}")
        if after_digest is not None and after is None:
            raise ValueError("after_digest is the digest of the event that `after` names; give both")
        digest = None if after_digest is None else parse_id(after_digest, "an event's digest").hex()
        cursor = _Cursor(None if after is None else Mark(after, digest), query)
        bounds = read_period(start, end, tz)
        if follow and bounds == Bounds():
            yield from self._follow(cursor, query)
        else:

            def is_within(event: Event) -> bool:
                entry = event.receipt or event.notice
                return bounds.may_hold(entry.timestamp_ms if entry else None)

            dates = period_query(bounds)
            yield from self._check_cursor(cursor, self._deadline(None))
            yield from self._items(Event, "/v1/entries", keep=is_within, after=after, **query, **dates)

    @call
    def last_surviving(self, marks: Iterable[tuple[int, str | None]]) -> Steps[int]:
        """After a rollback, the sequence of the last of these events that the log still has, or -1.

        Give the sequence and the digest of each, oldest first.
        """
        return (yield from last_held(self._nodes, [Mark(sequence, digest) for sequence, digest in marks]))

    def _follow(self, cursor: "_Cursor", query: dict[str, Any]) -> Items[Event]:
        cause: NoAnswer | None = None
        while True:
            try:
                yield from self._check_cursor(cursor, cursor.deadline(self.timeout))
                asked = {**query, "after": cursor.position and cursor.position.sequence, "digests": True}
                deadline = cursor.deadline(self.timeout)
                yield from self._nodes.ask(bytes, "/v1/events", asked, None, deadline, streamed=True)
            except Unreachable:
                # Only a stream that has worked waits for its node to come back.
                if not cause or not cursor.deadline(self.timeout).left_s:
                    raise
            else:
                url, heard_at = self.url, cursor.heard_at
                try:
                    yield from self._read_stream(url, cursor)
                except NoAnswer as error:
                    cause = error
                    if isinstance(error, Lied):
                        self._nodes.drop(url, error)
                    if cursor.heard_at == heard_at and not cursor.deadline(self.timeout).left_s:
                        raise unreachable({url: error}) from None
                self._nodes.move_on(url)
            yield Sleep(RETRY_S)

    def _read_stream(self, url: str, cursor: "_Cursor") -> Items[Event]:
        """One connection. It keeps the cursor current, and ends only by `NoAnswer`."""
        unread, doubts, is_first = b"", 0, True
        while len(unread) <= _MAX_FRAME_BYTES:
            *frames, unread = (unread + (yield NextChunk())).split(b"\n\n")
            parsed = [_parse(frame) for frame in frames]
            events = yield from self._check(
                None, url, tuple(each for each in parsed if isinstance(each, Event))
            )
            checked = iter(events)
            for frame, each in zip(frames, parsed, strict=True):
                event = None
                with refuting():
                    if isinstance(each, Mark):
                        cursor.pass_to(each)
                    else:
                        event = cursor.pass_event(next(checked))
                if event:
                    yield Emit(event)
                # A node that only greets us, and then lies or breaks off, must not keep the stream alive.
                if event or not is_first or cursor.heard_at is None:
                    cursor.hear()
                is_first = False
                doubts = doubts + 1 if frame.startswith(NOT_READY_COMMENT) else 0
                if doubts > 1 and len(self._nodes.urls) > 1:
                    raise NoAnswer("the node is not ready")
        raise NoAnswer(f"an event is larger than {_MAX_FRAME_BYTES} bytes")

    def _check_cursor(self, cursor: "_Cursor", deadline: Deadline) -> Steps[None]:
        """Raises `RolledBack` if the log has lost the last event. A loss after that only moves the cursor."""
        while cursor.position and not (held := (yield from is_held(self._nodes, cursor.position))):
            if held is None:
                if not deadline.left_s:
                    raise Unreachable(
                        f"no ready node has reached entry {cursor.position.sequence}; name another"
                    )
                yield Sleep(RETRY_S)
            elif cursor.position != cursor.passed[-1]:
                cursor.position = cursor.passed[-1]
            else:
                survived = yield from last_held(self._nodes, list(cursor.passed))
                cause = f"no node has entry {cursor.position.sequence} as it was read"
                self._nodes.start_over(RolledBack(cause))
                raise RolledBack(cause, resume_after=survived)


class _Cursor:
    """Where a stream stands. Its `position` runs ahead of the last event, past what the filter leaves out."""

    def __init__(self, start: Mark | None, query: dict[str, Any]) -> None:
        self.position = start
        # The start, and the latest events that were handed on.
        self.passed = deque([start] if start else [], maxlen=_MARKS)
        self.heard_at: float | None = None
        self._began_at = time.monotonic()
        self._subject, self._kinds = query["subject"], query["kind"] and query["kind"].split(",")
        self._is_filtered = any(query.values())

    def hear(self) -> None:
        self.heard_at = time.monotonic()

    def deadline(self, timeout: float) -> Deadline:
        return Deadline(max(0, (self.heard_at or self._began_at) + timeout - time.monotonic()))

    def pass_to(self, mark: Mark) -> None:
        """Raises `Malformed`."""
        if self.position is None:
            self.passed.append(mark)
        elif mark.sequence <= self.position.sequence:
            # A cursor that came with no digest gains one here.
            if self.position == self.passed[-1] == Mark(mark.sequence):
                self.passed[-1] = self.position = mark
            return
        elif not self._is_filtered:
            raise Malformed(f"it left out the entries from {self.position.sequence + 1} to {mark.sequence}")
        self.position = mark

    def pass_event(self, event: Event) -> Event:
        """Raises `Malformed` unless the event can be the next one."""
        due = event.sequence if self.position is None else self.position.sequence + 1
        if event.sequence < due or (event.sequence > due and not self._is_filtered):
            raise Malformed(f"it gave entry {event.sequence} where {due} was due")
        is_kind = not any(self._kinds or ()) or event.kind in self._kinds
        if not is_kind or self._subject not in (None, event.subject):
            raise Malformed(f"it gave entry {event.sequence}, which was not asked for")
        self.position = Mark(event.sequence, event.digest)
        self.passed.append(self.position)
        return event


def _parse(frame: bytes) -> Event | Mark:
    """An event, or the place that a stream with nothing to send has reached."""
    fields = dict(line.partition(b": ")[::2] for line in frame.split(b"\n"))
    try:
        if b"data" in fields:
            return from_json(Event, load_json(fields[b"data"]))
        if not -1 <= (sequence := int(fields[b"id"])) < 2**53:
            raise ValueError("its id is no sequence")
        return Mark(sequence, fields.get(b"digest", b"").decode() or None)
    except (KeyError, ValueError, RecursionError) as error:
        raise NoAnswer(f"its stream is not a refundnet node's: {error}") from None
