"""Routes for sealed evidence. They need no signature: it is encrypted, and the ledger names each piece."""

from base64 import b64decode, b64encode
from typing import Annotated

from fastapi import APIRouter, Path, Query

from refundnet.api.parameters import MAX_NUMBER, Node, StrictBody, Wait, from_did, parse_id
from refundnet.api.problems import Refusal, not_found
from refundnet.server.evidence.store import NoSpace, PieceId
from refundnet.server.service import Service
from refundnet.views.deriving import derive
from refundnet.views.evidence import EncryptionKeyInfo, FileAccess, Piece, PieceKept, SealedKey
from refundnet.web.shares import CALLER
from refundnet_protocol.encoding import Malformed, ordered
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.cases import records, sealed
from refundnet_protocol.ledger.state import State

router = APIRouter(prefix="/v1", tags=["cases"])

Item = Annotated[int, Path(ge=0, le=MAX_NUMBER, description="The `number` of an item of evidence.")]
PieceNumber = Annotated[int, Path(ge=0, lt=records.MAX_PIECES, description="From 0.")]
_WAIT_S = 8


class PieceBody(StrictBody):
    """A piece of an encrypted file, in base64."""

    data: str


@router.get("/agents/{agent}/encryption-key")
async def get_encryption_key(service: Node, agent: str) -> EncryptionKeyInfo:
    """The key to which evidence is sealed for an agent."""
    key = service.ledger.state.get(sealed.ENCRYPTION_KEYS, from_did(agent))
    return EncryptionKeyInfo(agent=to_did(from_did(agent)), key=key.hex() if key else None)


@router.get("/cases/{id}/evidence/{item}/access")
async def get_file_access(
    service: Node, id: str, item: Item, agent: Annotated[str, Query(description="Whose access.")]
) -> FileAccess:
    """The keys to a sealed file that an agent holds, and the readers who still need one from it."""
    state, asker = service.ledger.state, from_did(agent)
    case, evidence = _need_file(state, id, item)
    readers, held = sealed.readers_of(state, case), sealed.sealed_for(state, item, asker)
    # Another reader's box does not count, since it may be false.
    sharers = (asker, evidence.party)
    return FileAccess(
        keys=tuple(derive(SealedKey, each, sharer=to_did(sharer)) for sharer, each in held.items()),
        unshared=tuple(
            to_did(reader.agent)
            for reader in readers
            if reader.key and not any(sealed.has_shared(state, item, reader, each) for each in sharers)
        ),
        keyless=tuple(to_did(reader.agent) for reader in readers if reader.key is None),
    )


@router.post("/cases/{id}/evidence/{item}/pieces/{piece}")
async def keep_piece(
    service: Node, id: str, item: Item, piece: PieceNumber, body: PieceBody, wait: Wait = _WAIT_S
) -> PieceKept:
    """Hand in a piece of a file that `add_evidence` has named. 507 if this node has no room for you."""
    wanted = _need_piece(service, id, item, piece)
    try:
        data = b64decode(body.data, validate=True)
    except ValueError:
        raise Malformed("data: must be base64") from None
    try:
        return PieceKept(await service.evidence.take(wanted, data, CALLER.get().client, wait))
    except NoSpace as error:
        raise Refusal(507, "no_space", f"{error}; hand the file to another node") from None


@router.get("/cases/{id}/evidence/{item}/pieces/{piece}")
async def get_piece(service: Node, id: str, item: Item, piece: PieceNumber, wait: Wait = _WAIT_S) -> Piece:
    """A piece of an encrypted file, which this node fetches from its peers if it must."""
    data = await service.evidence.find(_need_piece(service, id, item, piece), CALLER.get().client, wait)
    if data is None:
        detail = f"no node in reach has piece {piece} of item {item}; wait, or have its giver send it again"
        raise Refusal(404, "not_found", detail)
    return Piece(b64encode(data).decode())


def _need_file(state: State, id: str, item: int) -> tuple[records.Case, records.Evidence]:
    case_id = parse_id(id, "a case's id")
    evidence = state.get(records.EVIDENCE, case_id + ordered(item))
    if evidence is None or evidence.sealed is None:
        raise not_found("sealed file", f"{item} in case {id}")
    if sealed.kept_file(state, item) is None:
        raise Refusal(410, "dropped", "nodes have dropped this file, since its case ended long enough ago")
    return state.need(records.CASES, case_id), evidence


def _need_piece(service: Service, id: str, item: int, number: int) -> PieceId:
    _need_file(service.ledger.state, id, item)
    piece = service.evidence.piece_id(item, number)
    if piece is None:
        raise not_found("piece", f"{number} of item {item}")
    return piece
