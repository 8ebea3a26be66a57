"""The chain from the genesis file's validators to today's.

A change of validators puts a notice in the log and ends its DAG. The old validators certify that last
checkpoint, and the notice with its proof is a handover. Nodes keep every handover for ever.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from refundnet_protocol import merkle
from refundnet_protocol.consensus.block import Checkpoint
from refundnet_protocol.consensus.certificate import Attestation, verify_chain
from refundnet_protocol.consensus.commit import Link
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.consensus.log_tree import StoredTree
from refundnet_protocol.encoding import Malformed, ordered
from refundnet_protocol.genesis import Genesis, Validator, check_validators
from refundnet_protocol.ledger.log import Entry, Notice, decode_entry, entry_digest, load_entry
from refundnet_protocol.ledger.membership.changes import VALIDATORS_CHANGED, ValidatorsChanged
from refundnet_protocol.schema import MAX_INT, Digest, Size, codec
from refundnet_protocol.store import Store, Write
from refundnet_protocol.upgrades import split_version

_TABLE = "dag_handovers"

Path = Annotated[tuple[Digest, ...], Size(0, 64)]


class Handover(NamedTuple):
    notice: bytes
    path: Path
    # Of the DAG's last height.
    attestation: Attestation


class Succession:
    """The validators and protocol version of each DAG that we know of, even one that we have not run."""

    def __init__(self, genesis: Genesis, verified: Sequence[Handover] = ()) -> None:
        self.network = genesis.network
        self.validators = [genesis.validators]
        self.versions = [genesis.protocol_version]
        for each in verified:
            self._follow(_change_in(each.notice))
        # The last checkpoint of each DAG that has ended.
        self.ends = [each.attestation.checkpoint for each in verified]
        self._writes: list[Write] = []

    @property
    def latest_dag(self) -> int:
        return len(self.ends)

    def committee(self, dag: int) -> Committee:
        keys = tuple(validator.key for validator in self.validators[dag])
        return Committee(self.network, dag, keys, self.versions[dag])

    def dag_after(self, height: int) -> int:
        """The DAG in which the next commit lies."""
        return sum(end.height <= height for end in self.ends)

    def end_of(self, dag: int) -> Checkpoint | None:
        return self.ends[dag] if dag < len(self.ends) else None

    def verify(self, attestation: Attestation) -> Checkpoint:
        """Raises `Malformed` unless the validators who served at its height signed it.

        That is no proof for a height before the end of a retired DAG: see `gossip.ancestry`.
        """
        base, links, certificate = attestation
        dag = self.dag_after(base.height)
        checkpoint = verify_chain(self.committee(dag), base, links, certificate)[0]
        if (end := self.end_of(dag)) and checkpoint.height == end.height and checkpoint != end:
            raise Malformed(f"the checkpoint of height {end.height} is not the one in DAG {dag}'s handover")
        return checkpoint

    def extend(self, handover: Handover) -> None:
        """Add the handover that ends the latest DAG. Raises `Malformed`."""
        attestation, dag = handover.attestation, self.latest_dag
        if self.dag_after(attestation.base.height) != dag:
            raise Malformed(f"the handover of DAG {dag} comes before that DAG began")
        notice = verify_entry(handover.notice, handover.path, attestation.links[0])
        change = _change_in(handover.notice)
        # A vote for a later height needs links beyond the end of this DAG. We would store the certificate,
        # but could never show those links to a peer.
        if len(attestation.links) > 1:
            raise Malformed(f"the handover holds a vote for a height after the last of DAG {dag}")
        end = self.verify(attestation)
        if (notice.height, change.dag) != (end.height, dag + 1):
            raise Malformed(f"the handover does not hold the notice that ended DAG {dag}")
        check_validators(change.validators)
        self._follow(change)
        self.ends.append(end)
        self._writes.append((_TABLE, ordered(dag), codec(Handover).encode(handover)))

    def take_writes(self) -> list[Write]:
        writes, self._writes = self._writes, []
        return writes

    def _follow(self, change: ValidatorsChanged) -> None:
        validators, version = split_version(change.validators)
        self.validators.append(validators)
        self.versions.append(version or self.versions[-1])


def verify_entry(encoded: bytes, path: Sequence[bytes], link: Link) -> Entry:
    """Raises `Malformed` unless the entry is in the log whose root the link holds."""
    entry = decode_entry(encoded)
    if merkle.root_from_path(entry_digest(encoded), entry.sequence, link.log_length, path) != link.log_root:
        raise Malformed(f"entry {entry.sequence} is not in the log that the validators signed")
    return entry


def build_handover(store: Store, attestation: Attestation, encoded_entries: Sequence[bytes]) -> Handover:
    """For a height that changed the validators, given that height's entries."""
    (notice,) = (encoded for encoded in encoded_entries if _is_change(load_entry(encoded)))
    path = StoredTree(store).path(load_entry(notice).sequence, attestation.links[0].log_length)
    return Handover(notice, path, attestation)


def read_handovers(store: Store, first_dag: int = 0, limit: int = MAX_INT) -> list[Handover]:
    return [codec(Handover).load(row) for _, row in store.scan(_TABLE, ordered(first_dag), None, limit)]


def validators_of(genesis: Genesis, store: Store, dag: int) -> tuple[Validator, ...] | None:
    """Who the authors of a DAG are, and whose places its vectors have. None for a DAG still to come."""
    if dag == 0:
        return genesis.validators
    row = store.get(_TABLE, ordered(dag - 1))
    return None if row is None else split_version(_change_in(codec(Handover).load(row).notice).validators)[0]


def _is_change(entry: Entry) -> bool:
    return isinstance(entry, Notice) and entry.kind == VALIDATORS_CHANGED.name


def _change_in(encoded: bytes) -> ValidatorsChanged:
    entry = load_entry(encoded)
    if not _is_change(entry):
        raise Malformed("the handover holds no notice of a change of validators")
    return codec(ValidatorsChanged).decode(entry.encoded_detail)
