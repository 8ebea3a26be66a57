"""What a snapshot consists of, and how a quorum comes to sign it.

The manifest's digest is in its height's link. So the votes that blocks carry anyway certify it, and a node
whose snapshot differs learns so at once.
"""

from typing import NamedTuple

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import BlockRef
from refundnet_protocol.consensus.certificate import Attestation
from refundnet_protocol.consensus.commit import Commit, CommitRecord, Vector
from refundnet_protocol.encoding import ordered, pack
from refundnet_protocol.hashing import digest
from refundnet_protocol.schema import MAX_INT, codec
from refundnet_protocol.snapshots.pieces import Chain
from refundnet_protocol.store import Store, Write

# By height, until they are certified.
_MANIFESTS = "snapshot_manifests"
_LATEST = "snapshot_latest"


class CommittedBlock(NamedTuple):
    ref: BlockRef
    vector: Vector


class Manifest(NamedTuple):
    commit: Commit
    pieces: Chain
    frontier: Vector
    # The committed blocks above the floor as it stood before this commit. The frontier gives only rounds, so
    # it cannot say which of an author's equivocating blocks were committed.
    committed: tuple[CommittedBlock, ...]

    @property
    def digest(self) -> bytes:
        return digest(b"snapshot/1", pack(self))


class Snapshot(NamedTuple):
    """A manifest, with a quorum's word on it."""

    manifest: Manifest
    attestation: Attestation

    @property
    def height(self) -> int:
        return self.manifest.commit.height

    @property
    def record(self) -> CommitRecord:
        commit, attestation = self.manifest.commit, self.attestation
        by_ref = {block.ref: block.vector for block in self.manifest.committed}
        return CommitRecord(
            commit=commit,
            link=attestation.links[0],
            checkpoint=attestation.checkpoint.digest,
            vectors=tuple(by_ref[ref] for ref in commit.blocks),
            frontier=self.manifest.frontier,
        )


def write_manifest(manifest: Manifest) -> Write:
    return _MANIFESTS, ordered(manifest.commit.height), codec(Manifest).encode(manifest)


def uncertified_heights(store: Store) -> list[int]:
    return [int.from_bytes(key) for key, _ in store.scan(_MANIFESTS, b"", None, MAX_INT)]


def certify_snapshot(store: Store, network: bytes, height: int) -> Snapshot:
    """For a stored manifest whose height is certified."""
    row, attestation = (
        store.get(_MANIFESTS, ordered(height)),
        archive.read_attestation(store, network, height),
    )
    assert row is not None and attestation is not None
    return Snapshot(codec(Manifest).load(row), attestation)


def write_snapshot(store: Store, snapshot: Snapshot) -> list[Write]:
    """It replaces all earlier ones."""
    earlier = store.scan(_MANIFESTS, b"", ordered(snapshot.height + 1), MAX_INT)
    return [
        (_LATEST, b"", codec(Snapshot).encode(snapshot)),
        *((_MANIFESTS, key, None) for key, _ in earlier),
    ]


def attestation_covering(store: Store, network: bytes, height: int) -> Attestation | None:
    """Of this height or, if it is pruned, of the latest snapshot's. None until it is certified."""
    snapshot = read_snapshot(store) if height <= archive.pruned_height(store) else None
    return snapshot.attestation if snapshot else archive.read_attestation(store, network, height)


def read_snapshot(store: Store) -> Snapshot | None:
    """The latest that is certified."""
    row = store.get(_LATEST, b"")
    return None if row is None else codec(Snapshot).load(row)
