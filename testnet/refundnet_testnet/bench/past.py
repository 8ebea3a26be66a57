"""Writes a network's past straight into a node's database.

Recording a hundred thousand trades through four nodes would take longer than the benchmark. Here one process
holds every validator's key and signs their blocks, and one real replica commits, runs and stores them.
"""

import secrets
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from refundnet.server.runtime import now_ms
from refundnet.server.storage import SqliteStore
from refundnet_protocol.consensus.linearizer import DEPTH
from refundnet_protocol.consensus.signer import Signer
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.gossip.messages import NONCE_BYTES
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.log import Entry
from refundnet_protocol.ledger.records import TradeRecord, save_trade
from refundnet_protocol.ledger.trades import Trade
from refundnet_protocol.operation import Operation
from refundnet_protocol.policy import Asset, Policy
from refundnet_protocol.replica import KEEP_MS, Replica
from refundnet_testnet.bench.market import Orders
from refundnet_testnet.network.founding import ASSET
from refundnet_testnet.sim.cluster import make_genesis, node_key

BOUND_UNITS = 10**11
_ACTIONS_PER_BLOCK = 2000


class Past:
    def __init__(
        self, genesis: Genesis, keys: Sequence[SigningKey], path: Path, keep_ms: int = KEEP_MS
    ) -> None:
        """The database belongs to the validator with the first key. It may hold a past already."""
        self.store = SqliteStore(path, genesis.network, keys[0].public)
        nonce = secrets.token_bytes(NONCE_BYTES)
        self._replica = Replica(genesis, self.store, None, nonce, now_ms(), keep_ms=keep_ms)
        self.wall_ms = max(now_ms(), self._replica.ledger.state.timestamp_ms)
        self._parts = parts = self._replica.parts
        self.ledger = parts.ledger
        # Planted trades have no receipts, but the books tell a seller's trades apart by them.
        self._planted = count(parts.ledger.state.log_length)
        authors = {parts.committee.keys.index(key.public): key for key in keys}
        self._signers = [Signer(parts.dag, self.store, key, author) for author, key in authors.items()]
        for signer in self._signers:
            signer.resume()
        # The ledger's clock starts with the first commit that has a timestamp.
        while not self.ledger.state.timestamp_ms:
            self.round()

    def round(self, operations: Sequence[Operation] = (), after_ms: int = 1) -> list[Entry]:
        """One block from each validator. Returns the entries of whatever that commits."""
        parts, signers = self._parts, self._signers
        self.wall_ms += after_ms
        round = parts.dag.highest_round + 1
        for at, signer in enumerate(signers):
            share = operations[at :: len(signers)]
            parts.intake.add_own(signer.sign(round, self.wall_ms, share, parts.certifier.latest))
        output = self._replica.flush(self.wall_ms)
        self.store.commit([*output.writes, *(write for each in signers for write in each.take_writes())])
        return [entry for _, execution in output.executed for entry in execution.entries]

    def run(self, operations: Iterable[Operation], per_block: int = _ACTIONS_PER_BLOCK) -> list[Entry]:
        """Returns once all are committed. Nobody checks their signatures."""
        entries, batch, actions = [], [], 0
        for operation in operations:
            batch.append(operation)
            actions += len(operation.actions)
            if actions >= per_block * len(self._signers):
                entries += self.round(batch)
                batch, actions = [], 0
        entries += self.round(batch)
        while self._parts.pool.carrying_blocks:
            entries += self.round()
        return entries

    def plant(self, orders: Iterable[Orders]) -> None:
        """Write only the trades' rows, which is far quicker than recording them. An audit would fail."""
        for _, trades in orders:
            for trade in trades:
                self.plant_trade(trade, trade.id)
        self.commit_planted()

    def plant_trade(self, trade: Trade, id: bytes) -> None:
        """The row that recording would leave, so that its refund costs what a real one does."""
        state = self.ledger.state
        record = TradeRecord(
            id=id,
            kind=trade.kind,
            payer=trade.payer,
            payee=trade.payee,
            asset=trade.asset,
            amount=trade.amount,
            terms=trade.terms,
            reference=trade.reference,
            height=state.height,
            receipt=next(self._planted),
            has_own_reference=state.rules.one_payment_per_reference,
        )
        save_trade(state, record)

    def commit_planted(self) -> None:
        """What was put straight into the ledger's state is stored with its next commit."""
        height = self.ledger.height
        while self.ledger.height == height:
            self.round()

    def wait(self, duration_ms: int) -> None:
        """Returns once the ledger's clock has moved, so that what is signed next does not expire."""
        self.wall_ms += duration_ms
        until_ms = self.wall_ms
        while self.ledger.state.timestamp_ms < until_ms:
            self.round()

    def rest(self) -> None:
        """Empty rounds, until no block that a starting node would load holds an operation."""
        for _ in range(2 * DEPTH):
            self.round()

    def used_bytes(self) -> int:
        """With every row in its place. The journal is bounded, so it is no part of what a row costs."""
        self.store.settle()
        with closing(sqlite3.connect(self.store.path)) as db:
            [(pages, free, size)] = db.execute(
                "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            )
        return int((pages - free) * size)

    def close(self) -> None:
        self.store.close()


@contextmanager
def scratch_past(validators: int, keep_ms: int = KEEP_MS, **policy: Any) -> Iterator[Past]:
    genesis = make_genesis(validators, Policy(assets=(Asset(ASSET, 0, BOUND_UNITS),), **policy))
    keys = [node_key(index) for index in range(validators)]
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Past(genesis, keys, Path(folder, "node.db"), keep_ms)) as past,
    ):
        yield past
