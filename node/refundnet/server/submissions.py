"""The way from the API into the replica's pool, with each client, connection and agent held to its share."""

import time
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import trio

from refundnet.server.runtime import Runtime
from refundnet.web.shares import CALLER, Rate, Shares
from refundnet_protocol.gossip.pool import Origin
from refundnet_protocol.ledger.actions import weight_of
from refundnet_protocol.operation import Operation
from refundnet_protocol.replica import Output, SubmitResult

PENDING_BYTES = 32 << 20
# What an operation, and each action in it, takes in memory beyond its own bytes.
_OVERHEAD_BYTES = 1 << 10
_ACTION_BYTES = 256
# The pool has few places for operations that must wait for a height or an epoch, so each counts for more.
_EARLY_BYTES = 8 << 10
# After checking signatures for this long, a request lets consensus run.
_TURN_S = 0.005


class _Place(NamedTuple):
    """What one pending operation counts for, and against whom."""

    size_bytes: int
    client: str
    parts: tuple[Hashable, ...]


class SubmissionLimiter:
    """Counts each pending operation against its sender's shares, until it is judged or expires."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._shares = Shares(PENDING_BYTES)
        self._agent_rate = Rate(runtime.settings.agent_rate)
        self._places: dict[bytes, _Place] = {}

    async def screen(self, operations: Sequence[Operation]) -> list[SubmitResult]:
        runtime, results = self._runtime, []
        async with runtime.workers.checking([each.raw for each in operations], runtime.replica.rules):
            turn_ends = time.monotonic() + _TURN_S
            for operation in operations:
                if time.monotonic() > turn_ends:
                    await trio.lowlevel.checkpoint()
                    turn_ends = time.monotonic() + _TURN_S
                results.append(self._screen_one(operation))
        return results

    def observe(self, output: Output) -> None:
        self._release(output.expired)
        if output.restored is not None:
            self._release([each for each in self._places if not self._runtime.replica.is_pending(each)])
        for _, execution in output.executed:
            self._release(execution.judged)

    def _screen_one(self, operation: Operation) -> SubmitResult:
        ledger, caller = self._runtime.readable.ledger, CALLER.get()
        is_early = operation.seen > ledger.height or operation.epoch > ledger.epoch
        size_bytes = len(operation.raw) + _ACTION_BYTES * len(operation.actions)
        size_bytes += _EARLY_BYTES if is_early else _OVERHEAD_BYTES
        share = ledger.share_of(operation)
        place = _Place(size_bytes, caller.client, (caller, share))
        is_held = operation.id in self._places
        if (
            is_held
            or self._agent_rate.wait_s(share)
            or not self._shares.take(place.size_bytes, place.client, place.parts)
        ):
            # Asking again about an operation uses no share.
            is_known = is_held or ledger.judged(operation.id) is not None
            return self._runtime.enqueue([operation])[0] if is_known else SubmitResult.FULL
        self._places[operation.id] = place
        [result] = self._runtime.enqueue([operation], Origin(caller.client, caller))
        if result is SubmitResult.PENDING:
            # Only now is the signature known to be good. A forger must not use up another's rate.
            self._agent_rate.spend(weight_of(operation.actions), share)
        else:
            self._release([operation.id])
        return result

    def _release(self, operation_ids: Iterable[bytes]) -> None:
        for each in operation_ids:
            if place := self._places.pop(each, None):
                self._shares.give_back(place.size_bytes, place.client, place.parts)
