"""The workload on one bare ledger, with no consensus: the quickest way to try a story or a checker."""

from random import Random

from refundnet_protocol.consensus.block import BlockRef
from refundnet_protocol.genesis import Genesis, Validator
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.envelope import Carrier
from refundnet_protocol.ledger.machine import Execution, Ledger, Standing
from refundnet_protocol.operation import Operation
from refundnet_protocol.store import MemoryStore
from refundnet_testnet.checks.history import Committed, CommittedBlock, History
from refundnet_testnet.workload.agents import Workload
from refundnet_testnet.workload.direct import answer_from, read_from
from refundnet_testnet.workload.stage import Stories, key_of
from refundnet_testnet.workload.table import draw_policy
from refundnet_testnet.workload.versions import (
    NEWEST,
    Versions,
    switch_version,
    unknown_actions,
)

_VALIDATOR = key_of("validator")
_STEP_MS = 200
_LONGEST_DRAIN_MS = 120_000


class Solo:
    """A lone validator's chain of blocks, recorded as a history."""

    def __init__(self, genesis: Genesis) -> None:
        self.history = History(genesis)
        self.store = MemoryStore()
        self.restart()
        self._parents: tuple[BlockRef, ...] = ()
        self._last_ms = 0

    def restart(self) -> None:
        self.ledger = self.history.ledger = Ledger(self.history.genesis, self.store)

    def commit(self, operations: list[Operation], next_ms: int) -> Execution:
        """A commit takes its parent's time, so `next_ms` is the time of the commit after this one."""
        height = self.ledger.height + 1
        ref = BlockRef(height, 0, digest(b"solo/1", height.to_bytes(8)))
        carrier = Carrier(0, height, (height,), operations)
        dag = self.ledger.state.dag
        execution = self.ledger.execute(height, self._last_ms, ref.digest, dag, [carrier], {0: next_ms})
        self.store.apply(self.ledger.take_writes())
        block = CommittedBlock(ref, next_ms, self._parents, tuple(operations))
        self.history.by_height[height] = Committed(
            height, self._last_ms, (block,), (height,), execution.judged, execution.entries, dag
        )
        # The first block of a new DAG has no parent, so its commit keeps this one's time.
        ends_dag = self.ledger.state.dag != dag
        self._parents, self._last_ms = ((), self._last_ms) if ends_dag else ((ref,), next_ms)
        return execution


def run_solo(
    seed: int, duration_ms: int = 40_000, stories: Stories | None = None, versions: Versions = NEWEST
) -> History:
    """Run these stories, or all. A switch of versions comes at a drawn time in the first half."""
    validators = (Validator("solo", _VALIDATOR.public),)
    solo = Solo(
        Genesis("solo", validators, draw_policy(seed, versions.first), protocol_version=versions.first)
    )
    workload = Workload(solo.history, seed, [0], validator_keys=[_VALIDATOR], stories=stories)
    random = Random(f"solo {seed}")
    if versions.switches:
        workload.begin(switch_version(workload.stage, versions.last, random.randrange(duration_ms // 2)))
    if stories is None:
        workload.begin(unknown_actions(workload.stage))
    pool: dict[bytes, Operation] = {}
    for now_ms in range(_STEP_MS, duration_ms + _LONGEST_DRAIN_MS, _STEP_MS):
        if now_ms >= duration_ms:
            workload.stop()
        if workload.done:
            break
        requests = workload.poll(now_ms)
        pool.update((each.operation.id, each.operation) for each in requests if each.submit)
        # Early and judged operations are ordered too, as a careless validator would order them.
        ordered = random.sample(list(pool.values()), len(pool))
        workload.hear_entries(solo.commit(ordered, now_ms).entries)
        if random.random() < 0.02:
            solo.restart()
        pool = {id: each for id, each in pool.items() if solo.ledger.standing(each) in _STILL_PENDING}
        workload.hear_status(solo.ledger.height, solo.ledger.epoch)
        for _, operation, _ in requests:
            workload.hear(answer_from(solo.ledger, 0, operation, now_ms, pending=operation.id in pool))
        if question := workload.draw_question():
            solo.history.reads.append(read_from(solo.ledger, *question))
    return solo.history


_STILL_PENDING = (Standing.EARLY, Standing.READY)
