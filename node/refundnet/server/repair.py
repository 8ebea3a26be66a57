"""Replacing damaged data with what the peers hold.

The problem. A node with damaged data could empty itself and catch up. But it cannot know beforehand that its
peers have everything: they may be down, or damaged too. An empty validator has also forgotten what it signed
and who has retired, and several of them together would begin a new history.

The idea. The damaged data stays where it is, and a new copy is built beside it. Meanwhile the node is a
follower, so it signs nothing and answers no roll call. Three things are salvaged if they can still be read:
the handovers, which prove themselves, the signing log, and the recent blocks that no peer supplied. The new
copy takes the old one's place when

- the log was salvaged, and the copy has reached the height that the old data had certified. The validator has
  then lost nothing, so any number of them may do this at once; or
- a quorum of the others is seen to go on committing without us. A validator whose log is lost then signs only
  above a fence, like one that was wiped.

The invariant. Damaged data is moved only once peers have supplied its replacement, and a copy of it is
deleted only after later repairs have succeeded. A power cut at any point leaves the repair to be resumed.
"""

import shutil
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from refundnet.files.durable import move
from refundnet.server.home import Home, damaged_copies_in
from refundnet.server.storage import Damaged, SqliteStore
from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import Block, BlockRef, load_block
from refundnet_protocol.consensus.handovers import Handover, Succession, read_handovers
from refundnet_protocol.consensus.linearizer import floor_after
from refundnet_protocol.consensus.signer import copy_logs, write_lost_log
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.replica import Status
from refundnet_protocol.store import Write

# They are evidence of what the disk did, and each is as large as the data.
DAMAGED_COPIES_KEPT = 2
# Old blocks make commits too, for a moment. Commits that still come after this long are new.
_STEADY_S = 2.0

_T = TypeVar("_T")


class Repair:
    """One attempt to rebuild a home's data. Making it only reads the damaged file."""

    def __init__(self, home: Home, genesis: Genesis, key: bytes) -> None:
        self._home = home
        self._genesis = genesis
        self._key = key
        self._logs = self._salvage(lambda store: copy_logs(store, key))
        self._certified_height = self._salvage(archive.certified_height)
        self._succession = Succession(genesis)
        self._handovers: list[Handover] = []
        with suppress(Malformed):
            while found := self._salvage(lambda store: read_handovers(store, len(self._handovers), 1)):
                self._succession.extend(found[0])
                self._handovers.append(found[0])
        self._ready_since: float | None = None
        self._height_when_steady = 0

    @property
    def is_alone(self) -> bool:
        """Whether this node is the only validator, so that no quorum of others can ever exist."""
        return [each.key for each in self._succession.validators[-1]] == [self._key]

    @property
    def kept_signing_log(self) -> bool:
        return self._logs is not None

    def seed(self, store: SqliteStore) -> None:
        """Give the new copy the salvaged handovers, so that no retired quorum can mislead it."""
        succession = Succession(self._genesis, read_handovers(store))
        for handover in self._handovers[succession.latest_dag :]:
            succession.extend(handover)
        store.commit(succession.take_writes())

    def is_complete(self, status: Status, now_s: float) -> bool:
        """Call it again and again with the status of the follower that builds the new copy."""
        needed = self._certified_height
        if self.kept_signing_log and needed is not None and status.height >= needed:
            return True
        if not status.ready:
            self._ready_since = None
            return False
        if self._ready_since is None:
            self._ready_since = now_s
        if now_s - self._ready_since < _STEADY_S:
            self._height_when_steady = status.height
        return status.height > self._height_when_steady

    def seal(self, store: SqliteStore, dag: int) -> None:
        """Give the complete copy, which is in this DAG, its signing log. `install` does the rest."""
        if self._logs is None:
            store.commit([write_lost_log(self._key, dag)])
        else:
            blocks = self._salvage(lambda old: self._blocks_only_in(old, store, dag))
            store.commit([*self._logs, *(blocks or ())])
        store.close_as_one_file()
        move(store.path, self._home.repaired_file)

    def _blocks_only_in(self, old: SqliteStore, new: SqliteStore, dag: int) -> list[Write]:
        """Our last block may be unsent. We cannot sign its round again, and a quorum may need it."""
        last = archive.last_commit(new)
        floor = floor_after(last.commit.leader.round) if last and last.commit.dag == dag else 0
        kept: dict[BlockRef, Block] = {}

        def is_held(ref: BlockRef) -> bool:
            return ref.round <= floor or ref in kept or archive.read_raw_block(new, ref, dag) is not None

        for ref, raw in archive.raw_blocks_from(old, floor + 1, dag):
            if not is_held(ref):
                block = load_block(self._genesis.network, ref, raw)
                # Damage can hide a row, and a block is stored only with all of its past.
                if all(map(is_held, block.parents)):
                    kept[ref] = block
        return [archive.write_block(block) for block in kept.values()]

    def _salvage(self, read: Callable[[SqliteStore], _T]) -> _T | None:
        """A store refuses everything after one fault, so each read gets its own."""
        with (
            suppress(Damaged),
            closing(SqliteStore.read_only(self._home.database_file, self._genesis.network)) as store,
        ):
            return read(store)
        return None


def install(home: Home) -> Path | None:
    """Put a sealed copy in place, if there is one. Returns where the damaged data went."""
    if not home.repaired_file.exists():
        return None
    aside = _folder_for_damaged(home)
    # While the sealed copy waits, every one of these files is the damaged data's. So this can be repeated.
    database = home.database_file
    for file in (*home.data_dir.glob(f"{database.name}-*"), database, home.damage_file):
        if file.exists():
            move(file, aside / file.name)
    move(home.repaired_file, database)
    for copy in damaged_copies_in(home.data_dir)[:-DAMAGED_COPIES_KEPT]:
        shutil.rmtree(copy, ignore_errors=True)
    return aside


def _folder_for_damaged(home: Home) -> Path:
    """They are numbered, because a clock can go back."""
    earlier = damaged_copies_in(home.data_dir)
    has_moved = not home.database_file.exists()
    if earlier and (has_moved or not (earlier[-1] / home.database_file.name).exists()):
        # A power cut came in the midst of this exchange.
        return earlier[-1]
    number = int(earlier[-1].name.split("-")[1]) + 1 if earlier else 1
    folder = home.data_dir / f"damaged-{number:06}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
    folder.mkdir(mode=0o700)
    return folder


def discard_new_copy(home: Home) -> None:
    """It holds nothing that peers did not supply."""
    shutil.rmtree(home.repair_file.parent, ignore_errors=True)
