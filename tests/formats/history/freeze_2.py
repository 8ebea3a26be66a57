"""Makes the frozen history of version 2. `python -m tests.formats.freeze` runs it.

One real replica is founded at version 1 and works under it. It switches with stories still running, takes
up version 2's settings, and plays every story. Stories are then played again until the log has every
action and every verdict.
"""

import json
import lzma
import tempfile
from pathlib import Path

import msgpack

from refundnet.files.genesis import save_genesis
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.ledger.actions import ACTIONS_BY_NAME
from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.policy import AdmissionMode
from refundnet_protocol.replica.audit import Audit
from refundnet_protocol.store import MemoryStore
from refundnet_testnet.checks import History
from refundnet_testnet.sim.cluster import Cluster, make_genesis, node_key
from refundnet_testnet.workload import Workload, draw_policy, reserves, threads
from refundnet_testnet.workload.direct import answer_from
from refundnet_testnet.workload.loopholes import rare_hub
from refundnet_testnet.workload.membership import change_policy, vote
from refundnet_testnet.workload.table import STORIES
from refundnet_testnet.workload.versions import switch_version, unknown_actions
from tests.formats.history import rare

SEED = 1
MOST_ROUNDS = 4
STEP_MS = 250
DECLARED = {*(f"action {name}" for name in ACTIONS_BY_NAME), *(f"verdict {verdict}" for verdict in Verdict)}


def policy_of(version):
    """Short enough that every deadline comes within a few rounds of stories."""
    policy = draw_policy(SEED, version)._replace(
        admission=AdmissionMode.OPEN,
        panel_size=1,
        panel_timeout_ms=1500,
        open_cases_per_agent=1,
        cycle_window_ms=15_000,
        bound_window_ms=15_000,
        payout_dispute_window_ms=4000,
        snapshot_heights=64,
    )
    if version > 1:
        return policy._replace(appeal_window_ms=1500)
    # An asset cannot come to be backed later, so that one is added after the switch.
    unbacked = {each.name for each in policy_of(2).assets if not each.backing}
    return policy._replace(assets=tuple(each for each in policy.assets if each.name in unbacked))


def nothing(stage):
    yield from ()


class Network:
    def __init__(self):
        self.genesis = make_genesis(1, policy_of(1), 1)
        self.cluster = Cluster(self.genesis, followers=0, seed=SEED)
        self.workload = Workload(
            History(self.genesis), SEED, [0], validator_keys=[node_key(0)], stories={nothing: 1}
        )
        self.stage, (self.machine,) = self.workload.stage, self.cluster.machines
        self.machine.keep_ms = FOREVER_MS
        self.machine.observers.append(
            lambda _, output: [self.workload.hear_entries(each.execution.entries) for each in output.executed]
        )
        self.cluster.start()

    def play(self, stories, duration_ms):
        for story in stories:
            self.workload.begin(story)
        clock = self.cluster.clock
        for _ in range(duration_ms // STEP_MS):
            for _ in range(2):
                for node, operation, submit in self.workload.poll(clock.now_ms):
                    replica = self.machine.replica
                    if submit:
                        self.machine.submit([operation])
                    pending = operation.id in replica.parts.pool.entries
                    self.workload.hear(
                        answer_from(replica.ledger, node, operation, clock.now_ms, pending=pending)
                    )
            clock.run_for(STEP_MS)

    def kinds(self):
        """What the log has under version 2, which dates its entries."""
        receipts = [each for each in self.stage.log if isinstance(each, Receipt) and each.timestamp_ms]
        return {kind for each in receipts for kind in (f"action {each.kind}", f"verdict {each.verdict}")}


def freeze(folder):
    network = Network()
    stage = network.stage
    network.play([story(stage) for story in list(STORIES)[::3]], 2000)
    network.play([switch_version(stage, 2)], 2000)
    network.play([vote(stage, Change(stage.charter, None, policy_of(2)), 1)], 2000)
    assert stage.policy == policy_of(2)
    network.play([story(stage) for story in rare.STORIES], 6000)
    # A change of policy could take away what the other stories need, and a hub would double the size.
    stories = [story for story in STORIES if story not in (change_policy, rare_hub)]
    network.play([unknown_actions(stage), *(story(stage) for story in stories)], 25_000)
    for _ in range(MOST_ROUNDS):
        if DECLARED - network.kinds():
            network.play([story(stage) for story in (*threads.STORIES, *reserves.STORIES)], 6000)
    for _ in range(MOST_ROUNDS):
        if DECLARED - network.kinds():
            network.play([story(stage) for story in stories], 15_000)
    assert not DECLARED - network.kinds(), f"add a story to rare.py for {sorted(DECLARED - network.kinds())}"
    write(folder, network.genesis, network.machine.disk.store)


def write(folder, genesis, store):
    scratch = MemoryStore()
    audit = Audit(genesis, store, scratch, scratch.apply)
    list(audit.run(list(store.tables)))
    with tempfile.TemporaryDirectory() as temporary:
        save_genesis(Path(temporary, "genesis.json"), genesis)
        genesis_text = Path(temporary, "genesis.json").read_text()
    name, found = "from version 1 to 2", audit.findings
    # A node makes its local indexes again, so they are no part of the history.
    kept = sorted(table for table, rows in store.tables.items() if rows and not table.startswith("local_"))
    tables = {table: sorted(store.tables[table].items()) for table in kept}
    packed = msgpack.packb([{"name": name, "genesis": genesis_text, "tables": tables}])
    end = {
        "name": name,
        "height": found.height,
        "checkpoint": found.checkpoint,
        "changes_of_validators": found.changes_of_validators,
    }
    folder.mkdir(parents=True)
    (folder / "networks.msgpack.xz").write_bytes(lzma.compress(packed))
    (folder / "checkpoints.jsonl").write_text(f"{json.dumps(end)}\n")
    (folder / "declared.txt").write_text("".join(f"{line}\n" for line in sorted(DECLARED)))
