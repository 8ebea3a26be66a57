"""Chooses what, of all that the core and the ledger report, an operator finds in the log."""

from collections.abc import Callable
from typing import Any

import structlog

from refundnet.server.addresses import peer_id
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.log import Entry, Notice
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.replica import Output, Status

# Every other receipt is routine.
_NOTABLE = {
    Verdict.CYCLE_DETECTED: "refund stopped",
    Verdict.HELD_FOR_ARBITRATION: "refund stopped",
    Verdict.BOUND_EXCEEDED: "refund stopped",
    Verdict.ANCESTOR_LOOP: "loop guard",
    Verdict.DEPTH_EXCEEDED: "loop guard",
    Verdict.DUPLICATE_REQUEST: "loop guard",
    Verdict.RATE_LIMITED: "loop guard",
    Verdict.CIRCUIT_OPEN: "loop guard",
    Verdict.LOOP_DETECTED: "loop guard",
    Verdict.TURN_BUDGET_EXCEEDED: "loop guard",
}

log = structlog.get_logger()


class Journal:
    def __init__(self, genesis: Genesis, status: Callable[[], Status]) -> None:
        self._names = [validator.name for validator in genesis.validators]
        self._status = status
        self._ready = False

    def observe(self, output: Output) -> None:
        for key, reason in output.drops:
            log.warning("peer dropped", peer=peer_id(key), reason=reason)
        for name, details, warning in output.events:
            author = details.get("author")
            validator = self._names[author] if isinstance(author, int) else None
            (log.warning if warning else log.info)(name.replace("_", " "), validator=validator, **details)
        for _, execution in output.executed:
            for entry in execution.entries:
                _log_entry(entry)
        status = self._status()
        if status.ready and not self._ready:
            log.info("ready", height=status.height, peers=status.peers)
        elif self._ready and not status.ready:
            log.warning("not ready", reason=status.not_ready, height=status.height)
        self._ready = status.ready


def _log_entry(entry: Entry) -> None:
    if isinstance(entry, Notice):
        log.info(entry.kind.lower().replace("_", " "), **_context(entry))
    elif event := _NOTABLE.get(entry.verdict):
        log.info(
            event,
            verdict=entry.verdict,
            cause=entry.cause,
            receipt=entry.id,
            signer=to_did(entry.signer),
            retry_at_ms=entry.retry_at_ms,
            **_context(entry),
        )


def _context(entry: Entry) -> dict[str, object]:
    return {
        "height": entry.height,
        "subject": entry.subject,
        "asset": entry.asset,
        "agents": ",".join(map(to_did, entry.audience)) or None,
        "detail": None if entry.detail is None else _spelt(entry.detail, set(entry.audience)),
    }


def _spelt(value: Any, agents: set[bytes]) -> str:
    """A record of the ledger's own, whose depth its schema fixes."""
    if isinstance(value, bytes):
        return to_did(value) if value in agents else value.hex()
    if isinstance(value, tuple):
        labels = [f"{name}=" for name in getattr(value, "_fields", ())] or [""] * len(value)
        items = (label + _spelt(item, agents) for label, item in zip(labels, value, strict=True))
        return f"({' '.join(items)})"
    return str(value)
