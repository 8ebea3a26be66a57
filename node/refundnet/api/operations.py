"""Sending operations, and waiting for their receipts."""

import binascii
from collections.abc import AsyncGenerator, Callable, Sequence
from functools import partial
from typing import Annotated, NamedTuple

import trio
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from refundnet.api.answers import PIECE_BYTES, Pieces, json_of
from refundnet.api.parameters import MAX_NUMBER, Node, StrictBody, Wait, parse_id, service_of
from refundnet.api.problems import Refusal, behind, not_found
from refundnet.api.rendering import receipt_view
from refundnet.server.runtime import Unavailable
from refundnet.server.service import Service
from refundnet.server.storage import StorageError
from refundnet.views.receipts import (
    MAX_BULK_ACTIONS,
    MAX_BULK_OPERATIONS,
    BulkResult,
    OperationResult,
    OperationStatus,
    Receipt,
)
from refundnet.web.shares import CALLER
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.log import parse_receipt_id, receipt_id
from refundnet_protocol.operation import NotInForce, Operation, decode_operation, read_operation
from refundnet_protocol.replica import SubmitResult

router = APIRouter(prefix="/v1", tags=["operations"])

# Decoding or rendering this many takes a few milliseconds, after which consensus gets a turn.
_ACTIONS_PER_TURN = 128

# Each makes a new exception, since one that was raised again and again would gather tracebacks.
_REFUSALS: dict[SubmitResult, Callable[[], Refusal]] = {
    SubmitResult.FORGED: lambda: Refusal(400, "forged", "a signature in the operation is not its signer's"),
    SubmitResult.NOT_IN_FORCE: lambda: Refusal(400, "malformed", "an action needs a later protocol version"),
    SubmitResult.NEEDS_UPGRADE: lambda: Refusal(
        503, "not_ready", "this node needs an upgrade; use another", retry_after_s=1
    ),
    SubmitResult.FULL: lambda: Refusal(
        429, "full", "this node, or your share of it, is full; wait, or use another", retry_after_s=1
    ),
    SubmitResult.TOO_FAR_AHEAD: lambda: Refusal(
        409,
        "too_far_ahead",
        "the operation's epoch or seen height is far beyond this node's; use a node that has caught up",
        retry_after_s=1,
    ),
}

Brief = Annotated[bool, Query(description="Give the verdicts, and leave the receipts out.")]
SignedEpoch = Annotated[
    int | None,
    Query(
        ge=0, le=MAX_NUMBER, description="The epoch that it was signed with. Only then can it be `expired`."
    ),
]


class Submission(StrictBody):
    operation: str = Field(description="A signed operation, in base64.")


class BulkSubmission(StrictBody):
    operations: list[str] = Field(
        min_length=1, max_length=MAX_BULK_OPERATIONS, fail_fast=True, description="Each in base64."
    )


@router.post("/operations", responses={202: {"model": OperationResult, "description": "Still pending"}})
async def submit(
    request: Request, response: Response, body: Submission, wait: Wait = 0, brief: Brief = False
) -> OperationResult:
    """Send one signed operation. Sending it again, to any node, is safe."""
    service = service_of(request)
    operation = _decode(service, body.operation)
    (outcome,) = await service.submit([operation])
    if outcome in _REFUSALS:
        raise _REFUSALS[outcome]()
    if outcome is SubmitResult.PENDING:
        await service.wait_for_operations([operation.id], wait)
    result = result_of(service, operation.id, operation.epoch, brief)
    if result.status is OperationStatus.PENDING:
        response.status_code = 202
    return result


@router.post("/operations/bulk", response_model=BulkResult)
async def submit_bulk(
    request: Request, body: BulkSubmission, wait: Wait = 0, brief: Brief = False
) -> Response:
    """Send many signed operations. Each stands alone: one that is refused does not stop the others."""
    service = service_of(request)
    places = await _submit_all(service, body.operations, wait)
    answer = _BulkAnswer(service, places, brief)
    # Thousands of receipts would take hundreds of megabytes at once.
    if sum(each.actions for each in places if isinstance(each, _Taken)) > _ACTIONS_PER_TURN:
        return Pieces(answer.pieces(), "application/json")
    return Response(answer.whole(), media_type="application/json")


class _Taken(NamedTuple):
    id: bytes
    epoch: int
    actions: int


async def _submit_all(
    service: Service, texts: Sequence[str], wait_s: float
) -> list[_Taken | OperationResult]:
    """For each text, the operation that the node took or its refusal."""
    operations, refused = await _decode_all(service, texts)
    outcomes = await service.submit(list(operations.values()))
    places: dict[int, _Taken | OperationResult] = dict(refused)
    pending = []
    for (place, operation), outcome in zip(operations.items(), outcomes, strict=True):
        if outcome in _REFUSALS:
            problem = _REFUSALS[outcome]().problem
            places[place] = OperationResult(operation.id.hex(), OperationStatus.UNKNOWN, problem=problem)
        else:
            places[place] = _Taken(id=operation.id, epoch=operation.epoch, actions=len(operation.actions))
        if outcome is SubmitResult.PENDING:
            pending.append(operation.id)
    if wait_s:
        await service.wait_for_operations(pending, wait_s)
    return [places[place] for place in range(len(places))]


class _BulkAnswer:
    """The JSON of a `BulkResult`, made as it is sent."""

    def __init__(self, service: Service, places: Sequence[_Taken | OperationResult], brief: bool) -> None:
        self._service, self._places, self._brief = service, places, brief
        self._done = 0

    def whole(self) -> bytes:
        body = self._next_piece()
        while self._done < len(self._places):
            body += self._next_piece()
        return body

    async def pieces(self) -> AsyncGenerator[bytes, None]:
        try:
            while self._done < len(self._places):
                yield self._next_piece()
        except (Unavailable, StorageError):
            # It is too late for a status. A broken connection makes the client ask again.
            CALLER.get().cut()

    def _next_piece(self) -> bytes:
        piece, actions = bytearray(), 0
        while self._done < len(self._places) and len(piece) < PIECE_BYTES and actions < _ACTIONS_PER_TURN:
            result = self._places[self._done]
            if isinstance(result, _Taken):
                actions += result.actions
                result = result_of(self._service, result.id, result.epoch, self._brief)
            piece += b"," if self._done else b'{"results":['
            piece += json_of(result)
            self._done += 1
        return bytes(piece + b"]}" if self._done == len(self._places) else piece)


@router.get("/operations/{id}")
async def get_operation(
    service: Node, id: str, wait: Wait = 0, epoch: SignedEpoch = None, brief: Brief = False
) -> OperationResult:
    """How an operation stands. It may have been sent to another node."""
    operation = parse_id(id, "an operation's id")
    await _wait(service, operation, epoch, wait)
    return result_of(service, operation, epoch, brief)


@router.get("/receipts/{id}")
async def get_receipt(service: Node, id: str, wait: Wait = 0, epoch: SignedEpoch = None) -> Receipt:
    """One action's receipt. Its id is the operation's, a dash, and the action's place from 0."""
    operation, position = parse_receipt_id(id)
    await _wait(service, operation, epoch, wait)
    return receipt_of(service, operation, position, epoch)


def result_of(service: Service, operation: bytes, epoch: int | None, brief: bool) -> OperationResult:
    ledger = service.ledger
    result = partial(OperationResult, id=operation.hex(), height=ledger.height, epoch=ledger.epoch)
    if (receipts := ledger.receipts(operation)) is not None:
        return result(
            status=OperationStatus.FINAL,
            verdicts=tuple(each.verdict for each in receipts),
            receipts=() if brief else tuple(receipt_view(ledger.state, each) for each in receipts),
        )
    if epoch is not None and ledger.has_expired(epoch):
        return result(status=OperationStatus.EXPIRED)
    waits_for = service.waits_for(operation)
    status = OperationStatus.UNKNOWN if waits_for is None else OperationStatus.PENDING
    return result(status=status, waits_for=waits_for)


def receipt_of(service: Service, operation: bytes, position: int, epoch: int | None = None) -> Receipt:
    receipts = service.ledger.receipts(operation)
    if receipts is None:
        result = result_of(service, operation, epoch, brief=True)
        return Receipt(receipt_id(operation, position), result.status, result.waits_for)
    if position >= len(receipts):
        raise not_found("receipt", receipt_id(operation, position))
    return receipt_view(service.ledger.state, receipts[position])


async def _wait(service: Service, operation: bytes, epoch: int | None, wait_s: float) -> None:
    if epoch is None or not service.ledger.has_expired(epoch):
        await service.wait_for_operations([operation], wait_s)


class _Turn:
    """Lets consensus run in the middle of a long request."""

    def __init__(self) -> None:
        self._actions = 0

    async def spend(self, actions: int) -> None:
        self._actions += actions
        if self._actions >= _ACTIONS_PER_TURN:
            self._actions = 0
            await trio.lowlevel.checkpoint()


def _decode(service: Service, text: str) -> Operation:
    try:
        raw = binascii.a2b_base64(text, strict_mode=True)
    except ValueError as error:
        raise Refusal(400, "malformed", f"the operation is not base64: {error}") from None
    try:
        operation = _read(raw, service)
    except Malformed as error:
        raise Refusal(400, "malformed", str(error)) from None
    if (reason := service.why_too_early(operation)) and service.ledger.judged(operation.id) is None:
        raise Refusal(403, "too_few_support", reason)
    if not service.ledger.admits(operation.signer):
        if operation.seen > service.ledger.height:
            raise behind(service.ledger.height, operation.seen)
        raise Refusal(
            403, "not_admitted", "this network takes only admitted agents; ask a sponsor to admit you"
        )
    if not service.ledger.knows_key(operation):
        if operation.seen > service.ledger.height:
            raise behind(service.ledger.height, operation.seen)
        raise Refusal(
            403, "unknown_key", "the key that signed is none of that account's; have its owner add it"
        )
    return operation


def _read(raw: bytes, service: Service) -> Operation:
    """A known action with wrong fields is refused with the cause, which tells more than a receipt could."""
    try:
        return decode_operation(raw, service.genesis.network, service.rules)
    except NotInForce:
        return read_operation(raw, service.genesis.network, service.rules)


async def _decode_all(
    service: Service, texts: Sequence[str]
) -> tuple[dict[int, Operation], dict[int, OperationResult]]:
    """The operations that decoded and the results of those that did not, each by its place in the request."""
    operations, refused, actions, turn = {}, {}, 0, _Turn()
    for place, text in enumerate(texts):
        try:
            operations[place] = _decode(service, text)
            count = len(operations[place].actions)
        except Refusal as refusal:
            refused[place], count = OperationResult(None, OperationStatus.UNKNOWN, problem=refusal.problem), 1
        actions += count
        if actions > MAX_BULK_ACTIONS:
            raise Refusal(413, "too_large", f"one request may hold {MAX_BULK_ACTIONS} actions; split it")
        await turn.spend(count)
    return operations, refused
