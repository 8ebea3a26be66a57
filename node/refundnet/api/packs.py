"""The route for evidence packs."""

from typing import Annotated

import trio
from fastapi import APIRouter, Query, Response

from refundnet.api.parameters import MAX_NUMBER, Node, Wait
from refundnet.api.problems import Refusal, not_found
from refundnet.packs import making
from refundnet.server.service import Service
from refundnet.views.ids import is_id
from refundnet.views.packs import MEDIA_TYPE, NOT_CERTIFIED
from refundnet_protocol.consensus import archive
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases.records import CASES
from refundnet_protocol.ledger.payments.records import PAYMENTS

router = APIRouter(prefix="/v1", tags=["packs"])

_ZIP = {"content": {MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}}


@router.get("/packs/{id}", response_class=Response, responses={200: _ZIP})
async def get_pack(
    service: Node,
    id: str,
    height: Annotated[
        int | None, Query(ge=0, le=MAX_NUMBER, description="A case or a payment as it stood at this height.")
    ] = None,
    quick: Annotated[bool, Query(description="Sooner, with a proof that differs between nodes.")] = False,
    wait: Wait = 0,
) -> Response:
    """The evidence pack of a receipt, a case, or a payment's last decision. 425 until it is certified."""
    deadline = trio.current_time() + wait
    if height is not None and not await service.wait_for_height(height, wait):
        raise _too_early(f"this node is at height {service.ledger.height}, not yet {height}")
    if not is_id(id):
        await service.wait_for_operations([_parse_receipt_id(id)[0]], deadline - trio.current_time())
    height = service.ledger.height if height is None else height
    try:
        while True:
            # Nothing that was read for the pack is kept during a wait.
            pack = await _pack_or_height(service, id, height, quick)
            if isinstance(pack, bytes):
                break
            if not await _advanced(service, pack, deadline):
                raise _too_early(f"the validators' votes for height {pack} are not in yet")
    except making.TooLarge as error:
        remedy = "name an earlier height, or export its receipts one by one"
        raise Refusal(422, "too_large", f"{error}; {remedy}") from None
    headers = {"content-disposition": f'attachment; filename="{id[:16].lower()}.zip"'}
    return Response(pack, headers=headers, media_type=MEDIA_TYPE)


async def _pack_or_height(service: Service, id: str, height: int, quick: bool) -> bytes | int:
    """The pack or, if its votes are not in, the height that they must certify."""
    entries = _history(service, bytes.fromhex(id), height) if is_id(id) else [_receipt(service, id)]
    if not entries or entries[-1].height > height:
        raise Refusal(404, "not_found", f"{id} was not on the ledger at height {height}; name a later one")
    definitions = making.definitions_for(service.ledger.state, entries)
    proof = making.prove(service.genesis, service.store, [*entries, *definitions], quick=quick)
    if proof is None:
        return entries[-1].height
    return await trio.to_thread.run_sync(making.make_pack, service.genesis, entries, definitions, proof)


def _history(service: Service, id: bytes, height: int) -> list[log.Entry]:
    state = service.ledger.state
    if state.get(CASES, id):
        return making.case_entries(state, id, height)
    if state.get(PAYMENTS, id):
        return making.decision_entries(state, id, height)
    detail = f"this node knows no case or payment {id.hex()}; for anything else, give a receipt's id"
    raise Refusal(404, "not_found", detail)


def _parse_receipt_id(id: str) -> tuple[bytes, int]:
    try:
        return log.parse_receipt_id(id)
    except Malformed:
        raise Malformed(f"{id[:80]!r} is not the id of a receipt, a payment or a case") from None


def _receipt(service: Service, id: str) -> log.Receipt:
    operation, position = _parse_receipt_id(id)
    receipts = service.ledger.receipts(operation)
    if receipts is None and (waits_for := service.waits_for(operation)):
        raise _too_early(f"it has no verdict yet (waiting for: {waits_for})")
    if receipts is None or position >= len(receipts):
        raise not_found("receipt", id)
    return receipts[position]


async def _advanced(service: Service, height: int, deadline: float) -> bool:
    left_s = deadline - trio.current_time()
    if archive.certified_height(service.store) < height:
        return await service.wait_for_certificate(height, left_s)
    return await service.wait_for_height(service.ledger.height + 1, left_s)


def _too_early(cause: str) -> Refusal:
    return Refusal(425, NOT_CERTIFIED, f"{cause}; try again", 1)
