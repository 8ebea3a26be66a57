"""The parts of a replica, rebuilt from its store and wired together."""

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import Block, load_block
from refundnet_protocol.consensus.certifier import Certifier
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.linearizer import Linearizer
from refundnet_protocol.consensus.signer import Signer
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.gossip.catch_up import CatchUp
from refundnet_protocol.gossip.fetcher import Fetcher
from refundnet_protocol.gossip.forwarding import Forwarder
from refundnet_protocol.gossip.intake import Intake
from refundnet_protocol.gossip.peers import Peers
from refundnet_protocol.gossip.pool import Pool
from refundnet_protocol.gossip.roll_call import RollCalls
from refundnet_protocol.gossip.waiting import Waiting
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.replica.executor import Executor
from refundnet_protocol.store import Store


class Parts:
    def __init__(self, genesis: Genesis, store: Store, key: SigningKey | None, nonce: bytes) -> None:
        self.store = store
        self.committee = Committee.first(genesis)
        self.author = self.committee.index_of(key.public) if key else None
        self.ledger = Ledger(genesis, store)
        self.dag = Dag(self.committee)
        self.linearizer = Linearizer(self.dag, archive.commits_above_floor(store))
        self.certifier = Certifier(self.committee, store)
        self.pool = Pool(self.ledger, self.author)
        self.executor = Executor(self.linearizer, self.ledger, self.certifier, self.pool)
        self.peers = Peers(self.committee)
        self.waiting = Waiting()
        self.catch_up = CatchUp(self.dag, self.waiting, self.peers, self.certifier)
        self.fetcher = Fetcher(self.dag, self.waiting, self.peers, self.catch_up)
        self.intake = Intake(self.dag, self.waiting, self.peers, self.catch_up, self.pool.verified)
        self.forwarder = Forwarder(self.dag, self.peers, self.pool)
        self._load_blocks()
        self.signer = Signer(self.dag, store, key, self.author) if key and self.author is not None else None
        self.roll_calls = RollCalls(self.dag, self.peers, self.signer, nonce, self.intake.latest.get)

    def note_block(self, block: Block) -> None:
        """Tell the parts of a block that has entered the DAG."""
        self.certifier.note_vote(block.header)
        if block.ref not in self.linearizer.vectors:
            self.pool.note_block(block)

    def _load_blocks(self) -> None:
        self.dag.vector[:] = self.linearizer.frontier
        for ref, raw in archive.raw_blocks_from(self.store, self.dag.floor + 1, self.committee.dag):
            block = load_block(self.committee.network, ref, raw)
            self.dag.add(block)
            self.intake.note_header(block.header)
            self.note_block(block)
