"""The parts of a replica for one DAG, rebuilt from its store and wired together."""

from typing import NamedTuple

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import Block, load_block
from refundnet_protocol.consensus.certifier import Certifier
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.handovers import Succession, read_handovers
from refundnet_protocol.consensus.linearizer import Linearizer
from refundnet_protocol.consensus.pacemaker import Pacemaker, Pacing
from refundnet_protocol.consensus.signer import Signer
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.gossip.ancestry import Ancestry
from refundnet_protocol.gossip.catch_up import CatchUp
from refundnet_protocol.gossip.fetcher import Fetcher
from refundnet_protocol.gossip.forwarding import Forwarder
from refundnet_protocol.gossip.intake import Intake
from refundnet_protocol.gossip.peers import Peers
from refundnet_protocol.gossip.pool import Pool
from refundnet_protocol.gossip.restoring import Restorer
from refundnet_protocol.gossip.roll_call import RollCalls
from refundnet_protocol.gossip.skew import Skews
from refundnet_protocol.gossip.support import Supporters
from refundnet_protocol.gossip.waiting import Waiting
from refundnet_protocol.gossip.waiver import Waiver
from refundnet_protocol.indexes.indexer import Indexer, LocalIndex, Sources
from refundnet_protocol.indexes.table import INDEXES
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.replica.executor import Executor
from refundnet_protocol.seams import REAL, Seams
from refundnet_protocol.snapshots import manifest
from refundnet_protocol.snapshots.pruner import Pruner
from refundnet_protocol.store import Store
from refundnet_protocol.versions import NEWEST_VERSION


class Setup(NamedTuple):
    """What stays the same for a replica's whole life."""

    genesis: Genesis
    store: Store
    key: SigningKey | None
    pacing: Pacing
    keep_ms: int
    # A simulation lowers it, to stand for an older release.
    newest_version: int = NEWEST_VERSION
    indexes: tuple[LocalIndex, ...] = INDEXES
    seams: Seams = REAL
    # Unix time.
    started_ms: int = 0


class Parts:
    def __init__(self, setup: Setup, nonce: bytes, ledger: Ledger, previous: "Parts | None") -> None:
        """Connections and pending operations are taken over from the `previous` parts."""
        genesis, store, key, keep_ms = setup.genesis, setup.store, setup.key, setup.keep_ms
        self.seams = setup.seams
        self.store, self.ledger, self.is_archive = store, ledger, keep_ms >= FOREVER_MS
        recent, snapshot = archive.commits_above_floor(store), manifest.read_snapshot(store)
        self.succession: Succession = (
            previous.succession if previous else Succession(genesis, read_handovers(store))
        )
        self.committee = self.succession.committee(
            self.succession.dag_after(recent[-1].height if recent else 0)
        )
        self.newest_version = setup.newest_version
        self.author = self.committee.index_of(key.public) if key else None
        self.dag = Dag(self.committee)
        in_this_dag = snapshot and snapshot.manifest.commit.dag == self.committee.dag
        self.linearizer = Linearizer(
            self.dag, recent, snapshot.manifest.committed if snapshot and in_this_dag else ()
        )
        self.certifier = Certifier(self.committee, store)
        self.executor = Executor(store, ledger, self.linearizer, self.seams)
        self.snapshot_height = snapshot.height if snapshot else 0
        self.uncertified_snapshots = manifest.uncertified_heights(store)
        self.pruner = Pruner(store, keep_ms)
        self.indexer = Indexer(store, setup.indexes, Sources(ledger.state, self._commit_time_ms))

        self.pool = Pool(ledger, self.author, self.committee.rules, self.seams)
        self.peers: Peers = Peers(self.committee, previous.peers if previous else None)
        self.waiting = Waiting()
        self.waiver = Waiver(self.dag, store, self.certifier)
        self.ancestry = Ancestry(self.peers, self.succession)
        self.catch_up = CatchUp(
            self.dag, self.waiting, self.peers, self.certifier, self.linearizer, self.waiver, self.ancestry
        )
        far_heights = None if self.is_archive else ledger.state.policy.snapshot_heights
        self.restorer = Restorer(
            store,
            self.peers,
            self.succession,
            self.ancestry,
            self.certifier,
            far_heights,
            self.newest_version,
        )
        self.fetcher = Fetcher(
            self.dag, self.waiting, self.peers, self.catch_up, self.succession, self.restorer, self.ancestry
        )
        self.intake = Intake(
            self.dag, self.waiting, self.peers, self.catch_up, self.waiver, self.pool.verified, self.seams
        )
        self.forwarder = Forwarder(self.dag, self.peers, self.pool, self.seams)
        self._load_blocks()
        if previous:
            self.pool.inherit(previous.pool)

        self.signer = None
        if key and self.author is not None:
            self.signer = Signer(self.dag, store, key, self.author, setup.started_ms)
        self.pacemaker = None if self.author is None else Pacemaker(self.dag, self.author, setup.pacing)
        self.roll_calls = RollCalls(self.dag, self.peers, self.signer, nonce, self.intake.latest.get)
        self.supporters = Supporters(self.committee, self.peers, self.signer, self.newest_version)
        self.skews = Skews()

    @property
    def needs_upgrade(self) -> bool:
        """This DAG runs a version that our release lacks. We judge nothing in it, and sign nothing."""
        return self.committee.version > self.newest_version

    @property
    def has_ended(self) -> bool:
        """We have run this DAG's last commit. Its validators go on signing only to certify that one."""
        return self.ledger.state.dag > self.committee.dag

    @property
    def is_superseded(self) -> bool:
        """This DAG's last commit is certified, whether or not we have run it. Nothing more is signed."""
        return self.succession.latest_dag > self.committee.dag

    def note_block(self, block: Block) -> None:
        """Tell the parts of a block that has entered the DAG."""
        self.certifier.note_vote(block.header)
        if block.ref in self.linearizer.vectors:
            self.dag.drop_operations(block.ref)
        else:
            self.pool.note_block(block)

    def _commit_time_ms(self, height: int) -> int | None:
        return self.certifier.record_at(height).commit.timestamp_ms if height > self.pruner.height else None

    def _load_blocks(self) -> None:
        dag = self.dag
        # After a snapshot, even committed blocks above the floor are still to be fetched.
        dag.vector[:] = (min(round, dag.floor) for round in self.linearizer.frontier)
        dag.highest_round = dag.floor
        for ref, raw in archive.raw_blocks_from(self.store, dag.floor + 1, self.committee.dag):
            block = dag.add_received(load_block(self.committee.network, ref, raw))
            self.intake.note_header(block.header)
            self.note_block(block)
