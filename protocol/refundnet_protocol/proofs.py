"""Proof that an entry of the ledger's log is under a certified checkpoint, for one who runs no node.

entry ─Merkle path→ log root ─link→ checkpoint ─links→ later checkpoints ←votes of a quorum
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from refundnet_protocol import merkle
from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import Checkpoint
from refundnet_protocol.consensus.certificate import Certificate, verify_chain
from refundnet_protocol.consensus.commit import Link, first_checkpoint
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.schema import MAX_INT, Digest, Size, codec
from refundnet_protocol.store import Store

PROOF_FORMAT = 1


class Proof(NamedTuple):
    format: int
    # The checkpoint before the entry's height.
    base: Checkpoint
    # The entry's place among those of its height. The path binds these only as far as they shape it.
    position: int
    entries: int
    path: Annotated[tuple[Digest, ...], Size(0, 64)]
    # From the entry's height to the highest vote.
    links: Annotated[tuple[Link, ...], Size(1, MAX_INT)]
    certificate: Certificate

    @property
    def height(self) -> int:
        return self.base.height + 1


def build_proof(
    genesis: Genesis, store: Store, height: int, leaves: Sequence[bytes], index: int
) -> Proof | None:
    """`leaves` are the digests of that height's entries. None until the height is certified.

    A store gives the same proof every time, since it keeps the first certificate that covered the height.
    """
    certificate = archive.certificate_covering(store, height)
    if certificate is None:
        return None
    records = archive.read_commits(store, height, certificate.highest_vote - height + 1)
    if height < 1 or not 0 <= index < len(leaves) or merkle.root(leaves) != records[0].link.log_root:
        raise ValueError(f"entry {index} of these is not in the log at height {height}")
    previous = archive.read_commit(store, height - 1)
    base = Checkpoint(previous.height, previous.checkpoint) if previous else first_checkpoint(genesis.network)
    links = tuple(record.link for record in records)
    return Proof(PROOF_FORMAT, base, index, len(leaves), merkle.path(leaves, index), links, certificate)


def verify_proof(genesis: Genesis, leaf: bytes, proof: Proof) -> Checkpoint:
    """Returns the checkpoint of the entry's height. Raises `Malformed`, saying what is false."""
    if proof.format != PROOF_FORMAT:
        raise Malformed(f"the proof is in format {proof.format}, and this release reads {PROOF_FORMAT}")
    if merkle.root_from_path(leaf, proof.position, proof.entries, proof.path) != proof.links[0].log_root:
        raise Malformed(f"the entry is not in the log at height {proof.height}")
    return verify_chain(Committee.first(genesis), proof.base, proof.links, proof.certificate)[0]


def encode_proof(proof: Proof) -> bytes:
    return codec(Proof).encode(proof)


def decode_proof(data: bytes) -> Proof:
    return codec(Proof).decode(data)
