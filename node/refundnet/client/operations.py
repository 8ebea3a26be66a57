"""The clients' calls below single actions: batches, operations signed beforehand, and waiting."""

import base64
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from refundnet.client.core import RETRY_S, SLICE_S, Core
from refundnet.client.errors import ApiError, Unreachable
from refundnet.client.matching import match_result
from refundnet.client.nodes import BUSY, Deadline
from refundnet.client.steps import Sleep, Steps, call
from refundnet.views.receipts import (
    MAX_BODY_BYTES,
    MAX_BULK_ACTIONS,
    BulkResult,
    OperationResult,
    OperationStatus,
    Receipt,
)
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.operation import Keyed, Operation, decode_operation

_OPERATIONS_PER_REQUEST = 1024
# No refund takes fewer bytes than this, so a request of such a size stays within both limits.
_REQUEST_BYTES = min(MAX_BODY_BYTES // 2, MAX_BULK_ACTIONS * 32)
_ENDED = (OperationStatus.FINAL, OperationStatus.EXPIRED)
_FULL_PAUSE_S = 1.0
# The status for a malformed or forged operation, which no node takes.
_INVALID = 400


class OperationCalls(Core):
    @call
    def act(
        self, actions: Iterable[tuple[str, Any]], *, timeout: float | None = None
    ) -> Steps[list[Receipt]]:
        """Up to 256 of the ledger's own actions, each after its idempotency key, under one signature."""
        return (yield from self._act_all([Keyed(*each) for each in actions], timeout))

    @call
    def sign(self, actions: Iterable[tuple[str, Any]]) -> Steps[bytes]:
        """Like `act`, but gives the signed operation and sends nothing. Anyone can `submit` it."""
        return (yield from self._sign([Keyed(*each) for each in actions], self._deadline(None))).raw

    @call
    def submit(
        self, operations: Iterable[bytes], *, timeout: float | None = None, brief: bool = False
    ) -> Steps[list[OperationResult]]:
        """Send signed operations in bulk, and wait for them. They may run in any order.

        One that no node takes has a `problem`. With `brief` there are verdicts, and no receipts.
        """
        deadline, raws = self._deadline(timeout), list(operations)
        if not all(isinstance(raw, bytes) for raw in raws):
            raise TypeError("submit takes a list of signed operations, each as bytes")
        results: dict[bytes, OperationResult] = {}
        unended = list(dict.fromkeys(raws))
        if unended:
            yield from self._choose_node(deadline)
        while unended:
            turned_away = False
            for chunk in _chunks(unended):
                unanswered: set[str] = set()
                try:
                    answers = yield from self._submit_chunk(chunk, deadline, brief, unanswered)
                except ApiError as error:
                    if not results and not unanswered:
                        raise
                    refused = OperationResult(None, OperationStatus.UNKNOWN, problem=error.problem)
                    answers = [replace(refused, id=self._id_of(raw)) for raw in chunk]
                for raw, answer in zip(chunk, answers, strict=True):
                    may_be_held = bool(unanswered) or (raw in results and not results[raw].problem)
                    turned_away |= answer.problem is not None and answer.problem.status != _INVALID
                    results[raw] = self._in_doubt(raw, answer) if may_be_held else answer
            unended = [raw for raw in unended if _worth_repeating(results[raw])]
            if not unended or not deadline.left_s:
                break
            self._nodes.move_on(self.url)
            yield Sleep(min(_FULL_PAUSE_S if turned_away else RETRY_S, deadline.left_s))
        return [results[raw] for raw in raws]

    @call
    def receipt(self, receipt: Receipt | str, *, timeout: float = 0) -> Steps[Receipt]:
        """Read a receipt again, waiting up to `timeout` seconds for its verdict.

        Given a pending receipt and not just its id, it can tell when that has `expired`.
        """
        if not isinstance(receipt, Receipt | str):
            raise TypeError(f"give a receipt or its id, not {type(receipt).__name__}")
        known = Receipt(receipt, OperationStatus.UNKNOWN) if isinstance(receipt, str) else receipt
        deadline = Deadline(timeout)
        self._saw(known.height)
        while True:
            wait = round(min(deadline.left_s, SLICE_S), 3)
            found = yield from self._read_receipt(known, wait=wait, epoch=known.signed_epoch)
            if found.status is OperationStatus.FINAL:
                self._saw(found.height)
                return found
            if found.status in _ENDED or not deadline.left_s:
                return replace(known, status=found.status, waits_for=found.waits_for)
            self._nodes.move_on(self.url)
            yield Sleep(min(RETRY_S, deadline.left_s))

    def _submit_chunk(
        self, raws: list[bytes], deadline: Deadline, brief: bool, unanswered: set[str]
    ) -> Steps[list[OperationResult]]:
        body = {"operations": [base64.b64encode(raw).decode() for raw in raws]}
        # A verdict can be proved only with its receipt.
        is_brief = brief and not self.is_light
        query = {"wait": round(min(deadline.left_s, SLICE_S), 3), "brief": is_brief}
        check = partial(self._check, partial(self._match_bulk, raws, is_brief))
        try:
            answer = yield from self._nodes.ask(
                BulkResult, "/v1/operations/bulk", query, body, deadline, check=check, unanswered=unanswered
            )
        except Unreachable as error:
            return [OperationResult(self._id_of(raw), OperationStatus.PENDING, str(error)) for raw in raws]
        self._saw(max((each.height or 0 for each in answer.results if each.verdicts), default=0))
        return [replace(each, receipts=()) if brief and each.receipts else each for each in answer.results]

    def _match_bulk(self, raws: list[bytes], is_brief: bool, answer: BulkResult) -> None:
        if len(answer.results) != len(raws):
            raise Malformed(f"it gave {len(answer.results)} results for {len(raws)} operations")
        for raw, result in zip(raws, answer.results, strict=True):
            is_judged = result.status is OperationStatus.FINAL or result.verdicts
            if result.receipts or (is_judged and not is_brief):
                # An action that this release does not know cannot be matched, but may be sent on for another.
                if operation := self._decoded(raw):
                    match_result(result, operation, self._known_decimals)
                elif self.is_light:
                    raise Malformed("it gave a verdict for an operation that this release cannot read")

    def _in_doubt(self, raw: bytes, answer: OperationResult) -> OperationResult:
        """Turns a refusal into `pending`, because a node that was asked earlier may hold the operation."""
        if answer.problem is None or answer.problem.status == _INVALID:
            return answer
        return OperationResult(self._id_of(raw), OperationStatus.PENDING, answer.problem.detail)

    def _id_of(self, raw: bytes) -> str | None:
        operation = self._decoded(raw)
        return operation.id.hex() if operation else None

    def _decoded(self, raw: bytes) -> Operation | None:
        try:
            return decode_operation(raw, bytes.fromhex(self._nodes.network or ""))
        except ValueError:
            return None


def _worth_repeating(result: OperationResult) -> bool:
    return result.problem.status in BUSY if result.problem else result.status not in _ENDED


def _chunks(raws: list[bytes]) -> Iterator[list[bytes]]:
    chunk: list[bytes] = []
    size = 0
    for raw in raws:
        if chunk and (len(chunk) == _OPERATIONS_PER_REQUEST or size + len(raw) > _REQUEST_BYTES):
            yield chunk
            chunk, size = [], 0
        chunk.append(raw)
        size += len(raw)
    yield chunk
