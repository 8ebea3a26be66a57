"""One line per event on standard error, as text or JSON. No value can add a line or drive a terminal."""

import logging
import sys
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor

from refundnet.text import printable

MAX_VALUE_CHARACTERS = 2000


def configure_logging(level: str, form: str) -> None:
    render: Processor = structlog.processors.JSONRenderer() if form == "json" else _render_text
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso", key="time"),
            structlog.processors.format_exc_info,
            _make_plain,
            render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=_StandardError,
    )
    # Hypercorn, trio and FastAPI speak through the standard library.
    logging.basicConfig(handlers=[_Forwarder()], level=logging.WARNING, force=True)


class _StandardError:
    def write(self, line: str) -> None:
        # A closed pipe or a full log disk is no reason to stop validating.
        with suppress(OSError):
            sys.stderr.write(line + "\n")
            sys.stderr.flush()

    debug = info = warning = error = critical = write


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log = structlog.get_logger()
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
