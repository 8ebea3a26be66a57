"""Chooses which of the core's and the ledger's events go into the operator's log."""

import json
import time

import structlog

from refundnet.server.runtime import Runtime, now_ms
from refundnet.web.addresses import peer_id
from refundnet.web.shares import Rate
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.log import Entry, Notice, Receipt
from refundnet_protocol.ledger.requests.records import Block
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.plain import to_plain
from refundnet_protocol.replica import Output

# Any agent can cause a ledger entry, and any peer can get itself dropped. These limits keep the lines about
# them from filling the disk.
ENTRIES_PER_S = 100
DROPS_PER_S = 5
# Clocks are compared this often. Skew is logged once it has been seen twice running, and then once a minute.
_CLOCK_CHECK_S = 1.0
_CHECKS_PER_REMINDER = 60

_STOPPED = {Verdict.CYCLE_DETECTED, Verdict.HELD_FOR_ARBITRATION, Verdict.BOUND_EXCEEDED}

log = structlog.get_logger()


class EventLogger:
    """Observes each output of the replica, and logs what matters in it at a bounded rate."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._ready = False
        self._entries, self._drops = Rate(ENTRIES_PER_S), Rate(DROPS_PER_S)
        self._left_out = 0
        self._clocks_due, self._skewed_checks = 0.0, 0

    def observe(self, output: Output) -> None:
        for key, reason in output.drops:
            if self._has_room(self._drops):
                log.warning("peer dropped", peer=peer_id(key), reason=reason)
        for name, details, warning in output.events:
            author, validators = details.get("author"), self._runtime.replica.validators
            validator = (
                validators[author].name if isinstance(author, int) and author < len(validators) else None
            )
            (log.warning if warning else log.info)(
                name.replace("_", " "), **{"validator": validator, **details}
            )
        for _, execution in output.executed:
            for entry in execution.entries:
                if (event := _event_of(entry)) and self._has_room(self._entries):
                    log.info(event, **self._context(entry))
        if self._left_out and not (self._entries.wait_s() or self._drops.wait_s()):
            log.warning("lines left out", count=self._left_out)
            self._left_out = 0
        # A ready node makes several outputs in each round, and working out its status is not free.
        if not self._ready or output.events or not output.writes or time.monotonic() >= self._clocks_due:
            self._note_readiness()
        self._note_clocks()

    def _has_room(self, rate: Rate) -> bool:
        if rate.wait_s():
            self._left_out += 1
            return False
        rate.spend(1)
        return True

    def _note_readiness(self) -> None:
        status = self._runtime.status()
        if status.ready and not self._ready:
            log.info("ready", height=status.height, peers=status.peers)
        elif self._ready and not status.ready:
            log.warning("not ready", reason=status.not_ready, height=status.height)
        self._ready = status.ready

    def _note_clocks(self) -> None:
        if time.monotonic() < self._clocks_due:
            return
        self._clocks_due = time.monotonic() + _CLOCK_CHECK_S
        warning = self._runtime.replica.clock_warning(now_ms())
        if warning is None and self._skewed_checks > 1:
            log.info("clocks agree again")
        self._skewed_checks = self._skewed_checks + 1 if warning else 0
        if self._skewed_checks % _CHECKS_PER_REMINDER == 2:
            log.warning("clock skew", detail=warning)

    def _context(self, entry: Entry) -> dict[str, object]:
        asset = self._runtime.replica.ledger.state.policy.asset(entry.asset) if entry.asset else None
        detail = entry.detail and to_plain(entry.detail, asset.decimals if asset else 0)
        return {
            **(_verdict_of(entry) if isinstance(entry, Receipt) else {}),
            "height": entry.height,
            "subject": entry.subject,
            "asset": entry.asset,
            "agents": ",".join(map(to_did, entry.audience)) or None,
            "detail": detail and json.dumps(detail, separators=(",", ":")),
        }


def _event_of(entry: Entry) -> str | None:
    """None for a routine receipt."""
    if isinstance(entry, Notice):
        return entry.kind.lower().replace("_", " ")
    if entry.reason.detail is Block:
        return "loop guard"
    return "refund stopped" if entry.verdict in _STOPPED else None


def _verdict_of(receipt: Receipt) -> dict[str, object]:
    return {
        "verdict": receipt.verdict,
        "cause": receipt.cause,
        "receipt": receipt.id,
        "signer": to_did(receipt.signer),
        "retry_at_ms": receipt.retry_at_ms,
    }
