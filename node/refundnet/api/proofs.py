"""The route by which a light client checks this node's other answers."""

from typing import Annotated, NamedTuple

import trio
from fastapi import APIRouter
from pydantic import Field

from refundnet.api.origins import origins
from refundnet.api.parameters import MAX_NUMBER, Node, StrictBody, Wait, parse_id
from refundnet.api.problems import Refusal, not_found
from refundnet.api.rendering import base64_of
from refundnet.server.service import Service
from refundnet.views.packs import NOT_CERTIFIED
from refundnet.views.proofs import MAX_PROVED_SEQUENCES, MAX_PROVED_SUBJECTS, Proofs, ProvedEntry
from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.certificate import Attestation
from refundnet_protocol.consensus.handovers import Handover, read_handovers
from refundnet_protocol.consensus.log_tree import StoredTree, read_entries
from refundnet_protocol.indexes.amendments import AMENDMENTS, enacting_vote
from refundnet_protocol.ledger import log
from refundnet_protocol.schema import codec
from refundnet_protocol.snapshots.manifest import attestation_covering

router = APIRouter(prefix="/v1", tags=["proofs"])

_HANDOVERS_PER_ANSWER = 32
# Each may hold a whole policy.
_VOTES_PER_ANSWER = 8
_MAX_ENTRY_BYTES = 4 * 1024 * 1024
# An older height than this, below the certified one, does not show the time.
_MAX_CLOCK_LAG_HEIGHTS = 64

_Number = Annotated[int, Field(ge=0, le=MAX_NUMBER)]


class ProofRequest(StrictBody):
    sequences: list[_Number] = Field(
        default=[], max_length=MAX_PROVED_SEQUENCES, fail_fast=True, description="Entries that you hold."
    )
    subjects: list[str] = Field(
        default=[],
        max_length=MAX_PROVED_SUBJECTS,
        fail_fast=True,
        description="Ids of trades, payments, cases and threads, for the entries that fix them.",
    )
    dag: _Number = Field(default=0, description="How many handovers you hold.")
    charter: _Number = Field(default=0, description="The number of the last charter that you hold.")
    clock: bool = Field(default=False, description="Wait until the ledger's clock can be proved too.")


class _Basis(NamedTuple):
    """A certified height, and what shows the clock there: its last entry, its changes, or neither."""

    attestation: Attestation
    last_entry: int | None = None
    changes: bytes | None = None


@router.post("/proofs")
async def prove(service: Node, body: ProofRequest, wait: Wait = 0) -> Proofs:
    """Proves entries of the log against the newest checkpoint. 425 until they are certified."""
    deadline = trio.current_time() + wait
    wanted, more = await _wanted(service, body)
    last = max([*wanted, *body.sequences], default=-1)
    if last >= service.ledger.state.log_length:
        raise not_found("log entry", last)
    while True:
        basis, certified = _basis(service), archive.certified_height(service.store)
        if basis is None and last < 0 and not certified:
            return Proofs(handovers=())
        has_clock = basis and (basis.last_entry is not None or basis.changes is not None)
        if basis and last < basis.attestation.links[0].log_length and (has_clock or not body.clock):
            break
        if not await service.wait_for_certificate(certified + 1, deadline - trio.current_time()):
            raise _too_early("the validators' votes for it are not in yet")

    missing = max(0, basis.attestation.dag - body.dag)
    handovers = tuple(
        base64_of(codec(Handover).encode(each))
        for each in (
            read_handovers(service.store, body.dag, min(missing, _HANDOVERS_PER_ANSWER)) if missing else ()
        )
    )
    if len(handovers) < missing:
        return Proofs(handovers=handovers, more=True)
    if basis.last_entry is not None and basis.last_entry not in body.sequences:
        wanted.add(basis.last_entry)
    encoded = await _read(service, sorted(wanted))
    paths = await _paths(service, [*body.sequences, *encoded], basis.attestation.links[0].log_length)
    return Proofs(
        handovers=handovers,
        attestation=base64_of(codec(Attestation).encode(basis.attestation)),
        paths=tuple(paths[sequence] for sequence in body.sequences),
        entries=tuple(ProvedEntry(encoded=entry, path=paths[at]) for at, entry in encoded.items()),
        changes=None if basis.changes is None else base64_of(basis.changes),
        more=more,
    )


async def _wanted(service: Service, body: ProofRequest) -> tuple[set[int], bool]:
    """The entries to send, and whether votes for further charters are left over."""
    state = service.ledger.state
    replaced = range(body.charter, state.charter.number)
    if (replaced or body.subjects) and AMENDMENTS.cursor(service.store) < state.log_length:
        raise _too_early("this node is still indexing its log")
    votes = (enacting_vote(service.store, number) for number in replaced[:_VOTES_PER_ANSWER])
    wanted = {vote for vote in votes if vote is not None}
    for subject in body.subjects:
        wanted.update(origins(service.ledger.state, service.store, parse_id(subject, "a subject's id")))
        await trio.lowlevel.checkpoint()
    return wanted, len(replaced) > _VOTES_PER_ANSWER


def _basis(service: Service) -> _Basis | None:
    """The newest certified height at which the clock can be shown or, failing that, simply the newest."""
    store, network = service.store, service.genesis.network
    certified = min(archive.certified_height(store), service.ledger.height)
    newest = attestation_covering(store, network, certified) if certified else None
    if newest is None:
        return None
    length = newest.links[0].log_length
    last = log.entry_at(service.ledger.state, length - 1) if length else None
    height, changes = service.quiet_commits.latest(certified)
    if last and last.height > height:
        height, changes = last.height, None
    if height == newest.checkpoint.height:
        attestation: Attestation | None = newest
    elif height > max(certified - _MAX_CLOCK_LAG_HEIGHTS, archive.pruned_height(store)):
        attestation = archive.read_attestation(store, network, height)
    else:
        attestation = None
    if attestation is None or attestation.dag != newest.dag:
        return _Basis(newest)
    return _Basis(attestation, last_entry=length - 1 if changes is None else None, changes=changes)


async def _read(service: Service, sequences: list[int]) -> dict[int, str]:
    encoded, size = {}, 0
    for sequence in sequences:
        (entry,) = read_entries(service.store, sequence, 1)
        if (size := size + len(entry)) > _MAX_ENTRY_BYTES:
            raise Refusal(422, "too_large", "these subjects' entries are too large; ask for fewer at once")
        encoded[sequence] = base64_of(entry)
        await trio.lowlevel.checkpoint()
    return encoded


async def _paths(service: Service, sequences: list[int], length: int) -> dict[int, str]:
    tree, paths = StoredTree(service.store), {}
    for sequence in sequences:
        paths[sequence] = base64_of(b"".join(tree.path(sequence, length)))
        await trio.lowlevel.checkpoint()
        # This raises if a snapshot has begun to replace the store.
        _ = service.store
    return paths


def _too_early(cause: str) -> Refusal:
    return Refusal(425, NOT_CERTIFIED, f"{cause}; try again", 1)
