"""Made the frozen history in `1/`. It runs on release 1 alone, and is kept to show what that history is.

    mkdir /tmp/release-1 && git archive d61458d | tar -x -C /tmp/release-1
    make -C /tmp/release-1 .venv/installed-dev
    script=$PWD/tests/formats/history/freeze_1.py
    cd /tmp/release-1 && .venv/bin/python $script /tmp/history-1

Release 1's own tests of the ledger reach nearly every rule, but on a bare ledger. So they are run here with
each commit put into signed blocks, which makes an archive of each test's network. Simulated networks of
four validators add concurrent blocks and handovers. From all these, some are chosen that between them
have every kind of entry, and take as many different steps through the ledger's code as the budget allows.
"""

# The imports are release 1's, and stay as they are when modules move.
# isort: skip_file

import json
import lzma
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import msgpack
import pytest

from refundnet.files.genesis import save_genesis
from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import Checkpoint, sign_block
from refundnet_protocol.consensus.certificate import Certificate
from refundnet_protocol.consensus.commit import first_checkpoint
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.linearizer import Linearizer
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.actions import ACTIONS_BY_NAME
from refundnet_protocol.ledger.outcomes import REASONS
from refundnet_protocol.ledger.payments.attempts import RecordDecision
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.replica.audit import Audit, Discrepancy
from refundnet_protocol.replica.executor import Executor
from refundnet_protocol.store import MemoryStore
from refundnet_testnet.checks import History
from refundnet_testnet.sim.cluster import Cluster, make_genesis, node_key, validator_at
from refundnet_testnet.workload import Workload, draw_policy
from refundnet_testnet.workload.direct import answer_from
from refundnet_testnet.workload.membership import change_validators

TESTS = [f"tests/{name}" for name in ("ledger", "cases", "escrow", "threads", "payments")]
# These draw their stories at random, or start nodes.
LEFT_OUT = (
    "everything deep_searches graph_load state_machine properties any_order checkers real_nodes commands "
    "desk manual surface exactly_once examples wallet x402"
)
SIMULATED_SEEDS = (1,)
MOST_COMMITS = 300
BUDGET_BYTES = 740_000


class Chain:
    """Puts a test's commits into signed blocks. Every validator signs in every round."""

    def __init__(self, name, genesis, keys, store):
        self.name, self.genesis, self.keys, self.store = name, genesis, keys, store
        self.committee = Committee(genesis.network, 0, tuple(key.public for key in keys))
        self.dag = Dag(self.committee)
        self.linearizer = Linearizer(self.dag)
        self.checkpoint = first_checkpoint(genesis.network)
        self.last_round = []
        self.closed = None

    def add_round(self, timestamp_ms, operations=()):
        round = self.dag.highest_round + 1
        leader, blocks = self.committee.leader(round), []
        for author, key in enumerate(self.keys):
            parents = sorted((each.ref for each in self.last_round), key=lambda ref: ref.author != author)
            carried = operations if author == leader else ()
            blocks.append(
                sign_block(
                    self.committee, key, author, round, timestamp_ms, parents, carried, self.checkpoint
                )
            )
            self.dag.add(blocks[-1])
        self.store.apply(map(archive.write_block, blocks))
        self.last_round = blocks
        return blocks[leader]

    def commit(self, ledger, timestamp_ms, operations):
        # A commit takes the time of its leader's parents.
        if not self.last_round or self.last_round[0].timestamp_ms != timestamp_ms:
            self.add_round(timestamp_ms)
        executor = Executor(self.store, ledger, self.linearizer)
        record, execution, _ = executor.execute(self.add_round(timestamp_ms, operations), self.checkpoint)
        self.linearizer.collect_garbage()
        self.store.apply(executor.take_writes())
        self.checkpoint = Checkpoint(record.height, record.checkpoint)
        if execution.next_validators or record.height == MOST_COMMITS:
            self.close()
        return execution

    def close(self):
        """The test may go on, but the archive ends here, with a certificate."""
        if self.closed is None:
            self.add_round(self.linearizer.timestamp_ms)
            self.closed = self.store.copy()
            votes = tuple(block.header for block in self.last_round)
            self.closed.apply([archive.write_certificate(Certificate(votes))])


class Recorder:
    """A pytest plugin that gives each `World` a `Chain`."""

    def __init__(self):
        self.chains, self.test = [], ""

    def pytest_collection_modifyitems(self, items):
        from tests.escrow import stories
        from tests.ledger import world

        # Tests that a refusal moves nothing must look at the ledger's own tables alone.
        every_record = stories._records
        stories._records = lambda each: {
            table: rows for table, rows in every_record(each).items() if table.startswith("ledger_")
        }
        items[:] = [each for each in items if not getattr(each.obj, "is_hypothesis_test", False)]
        items[:] = [each for each in items if not each.get_closest_marker("long")]
        bare_init, bare_commit = world.World.__init__, world.World.commit

        def init(this, *arguments, **options):
            bare_init(this, *arguments, **{"snapshot_heights": 16, **options})

        def commit(this, *operations, blocks=None):
            if this.ledger.height == 0 and type(this.store) is MemoryStore:
                keys = [world.key_of(each.name) for each in this.genesis.validators]
                this.signed_chain = Chain(self.test, this.genesis, keys, this.store)
                self.chains.append(this.signed_chain)
            chain = getattr(this, "signed_chain", None)
            if chain and (blocks or chain.checkpoint.height != this.ledger.height):
                chain.close()
            if not chain or chain.closed:
                return bare_commit(this, *operations, blocks=blocks)
            return chain.commit(this.ledger, this.timestamp_ms, operations)

        world.World.__init__, world.World.commit = init, commit

    def pytest_runtest_setup(self, item):
        self.test = item.nodeid.removeprefix("tests/").replace(".py::test_", ": ")


def rare_refusals():
    """Those that release 1 tests only on real nodes, or with its limits lowered."""
    from tests.escrow.stories import funded
    from tests.ledger.world import World
    from tests.payments.stories import purchase
    from tests.threads.talk import RAMBLE, Talk

    refused = purchase()
    refused.world.do("stranger", RecordDecision(refused.id))
    refused.pay("failed")
    refused.retry(granted=False)
    refused.open()
    unsettled = purchase(refused.world, reference="order-8")
    unsettled.pay("pending")
    unsettled.observe("owner", "failed")
    unsettled.open()

    talk = Talk(world={"open_cases_per_agent": 1})
    talk.loop(talk.open())
    talk.converse(talk.open(), RAMBLE[:13])

    world = funded(bound=100)
    swap = world.trade("a", "b", 500, kind="swap", max_refunds=2)
    world.refund("a", swap, 101)
    world.refund("b", swap, 1)

    world = World()
    line = [f"agent {number}" for number in range(101)]
    edges = []
    for sender, receiver in pairwise(line):
        signed = world.signed_trade(receiver, sender, 1)
        edges.append(world.sign(sender, RecordTrade(signed), Refund(signed.trade.id, 1)))
    world.commit(*edges)
    closing = Refund(world.trade(line[0], line[-1], 1), 1)
    world.commit(world.sign(line[-1], *[closing] * 140))
    world.wait("5s")
    world.do(line[-1], closing)


def from_tests():
    recorder = Recorder()
    ignored = [f"--ignore-glob=*{name}.py" for name in LEFT_OUT.split()]
    # A test that counts rounds, or overfills a block, fails here. The audit says whether its history holds.
    pytest.main(["-q", "--tb=line", "-p", "no:cacheprovider", *TESTS, *ignored], plugins=[recorder])
    recorder.test = "rare refusals"
    rare_refusals()
    for chain in recorder.chains:
        if chain.checkpoint.height:
            chain.close()
            yield chain.name, chain.genesis, chain.closed


def simulated(seed):
    """Real replicas under the workload. The fifth takes a validator's place."""
    genesis = make_genesis(4, draw_policy(seed)._replace(snapshot_heights=16))
    cluster = Cluster(genesis, followers=1, seed=seed)
    keys = [node_key(index) for index in range(5)]
    workload = Workload(History(genesis), seed, range(4), stories_per_s=2, validator_keys=keys)
    machine = cluster.machines[1]
    machine.keep_ms = FOREVER_MS
    machine.observers.append(
        lambda _, output: [workload.hear_entries(each.execution.entries) for each in output.executed]
    )
    cluster.start()
    for step in range(12):
        if step == 4:
            workload.begin(change_validators(workload.stage, [*map(validator_at, (4, 1, 2, 3))]))
        for _ in range(2):
            for node, operation, submit in workload.poll(cluster.clock.now_ms):
                replica = cluster.machines[node].replica
                if submit:
                    cluster.machines[node].submit([operation])
                pending = operation.id in replica.parts.pool.entries
                workload.hear(
                    answer_from(replica.ledger, node, operation, cluster.clock.now_ms, pending=pending)
                )
        cluster.clock.run_for(1000)
    assert machine.replica.ledger.state.dag == 1
    return f"simulation {seed}", genesis, machine.disk.store


def audited(name, genesis, store):
    """The network as it is frozen, the kinds of entry in it, and its steps through the ledger's code."""
    steps = set()

    def trace_call(frame, event, argument):
        file, last = frame.f_code.co_filename, 0

        def trace_line(frame, event, argument):
            nonlocal last
            steps.add((file, last, frame.f_lineno))
            last = frame.f_lineno
            return trace_line

        return trace_line if "refundnet_protocol/ledger/" in file else None

    scratch = MemoryStore()
    audit = Audit(genesis, store, scratch, scratch.apply)
    sys.settrace(trace_call)
    try:
        list(audit.run(list(store.tables)))
    finally:
        sys.settrace(None)
    kinds = set()
    for row in store.tables[log.LOG.name].values():
        entry = log.load_entry(log.LOG.codec.load(row))
        if isinstance(entry, log.Receipt):
            kinds |= {f"action {entry.kind}", f"verdict {entry.verdict}"}
            kinds.add(f"reason {entry.verdict} {entry.cause}")
            steps.add((entry.kind, entry.verdict, entry.cause))
        else:
            kinds.add(f"notice {entry.kind}")
    with tempfile.TemporaryDirectory() as folder:
        save_genesis(Path(folder, "genesis.json"), genesis)
        genesis_text = Path(folder, "genesis.json").read_text()
    tables = {table: sorted(rows.items()) for table, rows in sorted(store.tables.items()) if rows}
    return {"name": name, "genesis": genesis_text, "tables": tables}, audit.findings, kinds, steps


def choose(candidates):
    """Greedily: the simulations, then every kind of entry, then the most new steps for the bytes."""
    sizes = [len(lzma.compress(msgpack.packb(each[0]), preset=1)) for each in candidates]
    chosen = list(range(len(SIMULATED_SEEDS)))
    for part, budget in ((2, sum(sizes)), (3, BUDGET_BYTES)):
        while True:
            covered = set().union(*(candidates[at][part] for at in chosen))
            room = budget - sum(sizes[at] for at in chosen)
            gains = [len(each[part] - covered) / sizes[at] for at, each in enumerate(candidates)]
            useful = [at for at, gain in enumerate(gains) if gain and sizes[at] <= room]
            if not useful:
                break
            chosen.append(max(useful, key=gains.__getitem__))
    print(f"{len(covered)} of {len(set().union(*(each[3] for each in candidates)))} steps")
    return [candidates[at] for at in chosen]


def freeze(folder):
    candidates = []
    for name, genesis, store in (*map(simulated, SIMULATED_SEEDS), *from_tests()):
        try:
            candidates.append(audited(name, genesis, store))
        except Discrepancy as error:
            print(f"left out, since it went round the rules: {name}: {error}")
    chosen = choose(candidates)
    folder.mkdir(parents=True, exist_ok=True)
    packed = msgpack.packb([network for network, *_ in chosen])
    (folder / "networks.msgpack.xz").write_bytes(lzma.compress(packed, preset=9 | lzma.PRESET_EXTREME))
    ends = [
        {
            "name": network["name"],
            "height": findings.height,
            "checkpoint": findings.checkpoint,
            "changes_of_validators": findings.changes_of_validators,
        }
        for network, findings, *_ in chosen
    ]
    (folder / "checkpoints.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in ends))
    declared = {
        *(f"action {name}" for name in ACTIONS_BY_NAME),
        *(f"verdict {verdict}" for verdict in Verdict),
        *(f"reason {verdict} {cause}" for verdict, cause in REASONS),
        *(f"notice {name}" for name in log.NOTICE_KINDS),
    }
    (folder / "declared.txt").write_text("".join(f"{line}\n" for line in sorted(declared)))
    print("not reached:", *sorted(declared.difference(*(each[2] for each in chosen))), sep="\n  ")


if __name__ == "__main__":
    freeze(Path(sys.argv[1]))
