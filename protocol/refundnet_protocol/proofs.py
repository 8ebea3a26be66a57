"""Proof that entries are in the ledger's log, for one who has nothing but the genesis file.

genesis ─handovers→ validators ─votes→ later checkpoints ←links─ checkpoint ←link─ log root ←path─ entry
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from refundnet_protocol.consensus.block import Checkpoint
from refundnet_protocol.consensus.certificate import Attestation
from refundnet_protocol.consensus.handovers import Handover, Path, Succession, read_handovers, verify_entry
from refundnet_protocol.consensus.log_tree import StoredTree, read_entries
from refundnet_protocol.encoding import Malformed, unpack
from refundnet_protocol.genesis import Genesis, Validator
from refundnet_protocol.ledger.log import Entry, load_entry
from refundnet_protocol.schema import Size, codec
from refundnet_protocol.snapshots.manifest import attestation_covering
from refundnet_protocol.store import Store

PROOF_FORMAT = 1
MAX_PROVED = 10_000


class Proof(NamedTuple):
    format: int
    # Every change of validators before the attested height.
    handovers: tuple[Handover, ...]
    attestation: Attestation
    # One for each entry.
    paths: Annotated[tuple[Path, ...], Size(1, MAX_PROVED)]


class Verified(NamedTuple):
    entries: tuple[Entry, ...]
    # A checkpoint whose log holds them all.
    checkpoint: Checkpoint
    # The DAG whose validators vouch for it, and those of them who signed.
    dag: int
    signers: tuple[Validator, ...]


def build_proof(genesis: Genesis, store: Store, sequences: Sequence[int]) -> Proof | None:
    """None until the last entry's height is certified. Raises `ValueError` if the log lacks an entry.

    A store gives the same proof every time until it prunes that height. From then on the proof rests on
    its latest snapshot.
    """
    if not 1 <= len(sequences) <= MAX_PROVED:
        raise ValueError(f"a proof covers 1 to {MAX_PROVED} entries, not {len(sequences)}")
    last = read_entries(store, max(sequences), 1) if min(sequences) >= 0 else []
    if not last:
        raise ValueError(f"the log lacks some of the entries from {min(sequences)} to {max(sequences)}")
    attestation = attestation_covering(store, genesis.network, load_entry(last[0]).height)
    if attestation is None:
        return None
    tree, length = StoredTree(store), attestation.links[0].log_length
    paths = tuple(tree.path(sequence, length) for sequence in sequences)
    return Proof(PROOF_FORMAT, tuple(read_handovers(store, 0, attestation.dag)), attestation, paths)


def verify_proof(genesis: Genesis, encoded_entries: Sequence[bytes], proof: Proof) -> Verified:
    """Raises `Malformed`, saying what is false."""
    _check_format(proof.format)
    if len(encoded_entries) != len(proof.paths):
        raise Malformed(f"the proof is for {len(proof.paths)} entries, not {len(encoded_entries)}")
    succession, attestation = Succession(genesis), proof.attestation
    for handover in proof.handovers:
        succession.extend(handover)
    checkpoint = succession.verify(attestation)
    if attestation.dag != succession.latest_dag:
        raise Malformed("the proof is signed by validators whom its own handovers replace")
    entries = tuple(
        verify_entry(encoded, path, attestation.links[0])
        for encoded, path in zip(encoded_entries, proof.paths, strict=True)
    )
    signers = tuple(succession.validators[-1][vote.author] for vote in attestation.certificate.votes)
    return Verified(entries, checkpoint, attestation.dag, signers)


def encode_proof(proof: Proof) -> bytes:
    return codec(Proof).encode(proof)


def decode_proof(data: bytes) -> Proof:
    fields = unpack(data)
    if type(fields) is tuple and fields and type(fields[0]) is int:
        _check_format(fields[0])
    return codec(Proof).check(fields)


def _check_format(format: int) -> None:
    if format != PROOF_FORMAT:
        raise Malformed(f"the proof is in format {format}, and this release reads {PROOF_FORMAT}")
