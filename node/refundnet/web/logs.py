"""One line per event on standard error, as text or JSON. No value can add a line or drive a terminal.

Whoever reads the log may stop reading, and a write would then wait for ever. So a thread does the writing,
and lines that find its backlog full are dropped and counted.
"""

import logging
import os
import select
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog
from prometheus_client import Counter
from structlog.typing import EventDict, Processor

from refundnet.text import printable

MAX_VALUE_CHARACTERS = 2000
MAX_BACKLOG_BYTES = 1 << 20
# How long a node that is stopping waits for its last lines to be read.
LAST_LINES_S = 2.0
# A library's message is logged at most this often from one place in its code.
REPEAT_S = 60.0

DROPPED_LINES = Counter("refundnet_log_lines_dropped", "Lines that the log had no room for.", registry=None)

_STANDARD_ERROR = 2


@contextmanager
def logging_to(level: str, form: str, descriptor: int = _STANDARD_ERROR) -> Iterator[None]:
    """Sets up the process's log. On leaving, it waits a moment for the last lines to be written."""
    render: Processor = structlog.processors.JSONRenderer() if form == "json" else _render_text
    writer = _Writer(descriptor)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso", key="time"),
            structlog.processors.format_exc_info,
            _make_plain,
            render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda: writer,
    )
    # Hypercorn, trio, FastAPI and Python's warnings speak through the standard library.
    logging.basicConfig(handlers=[_Forwarder()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        writer.close()
        logging.captureWarnings(False)
        structlog.reset_defaults()


class _Writer:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._changed = threading.Condition()
        self._backlog = bytearray()
        self._unreported = 0
        self._is_closing = False
        self._thread = threading.Thread(target=self._run, name="log", daemon=True)
        self._thread.start()

    def write(self, line: str) -> None:
        data = line.encode(errors="backslashreplace") + b"\n"
        with self._changed:
            if len(self._backlog) + len(data) > MAX_BACKLOG_BYTES:
                self._count_dropped(1)
            else:
                self._backlog += data
                self._changed.notify()

    debug = info = warning = error = critical = write

    def close(self) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        self._thread.join(LAST_LINES_S)
        if self._thread.is_alive():
            # The command's own last line would wait for ever too, and the process would never end.
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._descriptor)

    def _run(self) -> None:
        while data := self._take():
            try:
                while data:
                    # Whoever made the pipe may have made it non-blocking, and a short wait is no loss.
                    select.select([], [self._descriptor], [])
                    with suppress(BlockingIOError):
                        data = data[os.write(self._descriptor, data) :]
            except OSError:
                # A closed pipe or a full log disk is no reason to stop validating.
                self._count_dropped(data.count(b"\n"))
            else:
                self._report_dropped()

    def _take(self) -> bytes:
        """Empty once the log is closed and all is written."""
        with self._changed:
            self._changed.wait_for(lambda: self._backlog or self._is_closing)
            data = bytes(self._backlog)
            self._backlog.clear()
            return data

    def _count_dropped(self, lines: int) -> None:
        with self._changed:
            self._unreported += lines
        DROPPED_LINES.inc(lines)

    def _report_dropped(self) -> None:
        with self._changed:
            # A report that found the backlog full would be dropped too.
            if self._unreported and len(self._backlog) < MAX_BACKLOG_BYTES // 2:
                lines, self._unreported = self._unreported, 0
                structlog.get_logger().error("log lines dropped; the log was not taking them", lines=lines)


class _Forwarder(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[tuple[str, int], float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        place, now = (record.pathname, record.lineno), time.monotonic()
        if now < self._quiet_until.get(place, now):
            return
        self._quiet_until[place] = now + REPEAT_S
        log = structlog.get_logger()
        if record.name == "trio.serve_listeners" and record.exc_info:
            log.error("cannot accept connections; raise the limit on open files", cause=record.exc_info[1])
            return
        write = log.error if record.levelno >= logging.ERROR else log.warning
        write("library message", library=record.name, message=record.getMessage(), exc_info=record.exc_info)


def _make_plain(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {name: _plain(value) for name, value in event.items() if value is not None}


def _plain(value: object) -> object:
    if isinstance(value, bool | int | float):
        return value
    text = value.hex() if isinstance(value, bytes) else str(value)
    half = MAX_VALUE_CHARACTERS // 2
    return text if len(text) <= MAX_VALUE_CHARACTERS else f"{text[:half]}...{text[-half:]}"


def _render_text(_logger: object, _method: str, event: EventDict) -> str:
    head = f"{event.pop('time')} {event.pop('level'):<7} {event.pop('event')}"
    return printable(" ".join([head, *(f"{name}={_quoted(str(value))}" for name, value in event.items())]))


def _quoted(text: str) -> str:
    if text and text.isprintable() and not set(text) & set(' "=\\'):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
