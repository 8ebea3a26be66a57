"""One simulation: a minute of faults under a workload, then calm until all is decided, then the checkers."""

import gc
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from random import Random
from typing import NamedTuple

from refundnet_protocol.replica import Output
from refundnet_protocol.seams import Seams
from refundnet_testnet.checks import History, Violation, check
from refundnet_testnet.checks.clock import LONGEST_STANDSTILL_MS
from refundnet_testnet.checks.history import Status
from refundnet_testnet.sim.cluster import Cluster, make_genesis, node_key
from refundnet_testnet.sim.faults import Faults
from refundnet_testnet.sim.inspection import (
    PendingWatch,
    inspect_doubled_keys,
    inspect_output,
    inspect_stores,
)
from refundnet_testnet.sim.liars import install_liars
from refundnet_testnet.sim.machine import Machine
from refundnet_testnet.sim.membership import change_validators
from refundnet_testnet.sim.paths import Paths, RarePath
from refundnet_testnet.sim.releases import schedule_upgrades
from refundnet_testnet.sim.scenario import FAULTY_MS, Scenario, draw_scenario
from refundnet_testnet.sim.seams import shared_verifier, with_small_pieces
from refundnet_testnet.workload import Workload, draw_policy
from refundnet_testnet.workload.deadlines import deadline_pile
from refundnet_testnet.workload.direct import answer_from, read_from
from refundnet_testnet.workload.rare import RARE_STORIES
from refundnet_testnet.workload.versions import unknown_actions

MIN_REFUNDS = 100
# Once the faults have stopped, the longest wait for the next commit. The liars have not stopped.
PATIENCE_MS = 20_000
_LONGEST_CALM_MS = 180_000
# Agents act together at these intervals. Rounds are what make a run slow, and each operation that is sent
# alone starts several.
_STEPS_MS = (20, 100, 1000, 2000, 3000, 4000)
_STORIES_PER_S = 1.0


class Result(NamedTuple):
    scenario: Scenario
    violations: list[Violation]
    simulated_ms: int
    refunds: int
    faults: list[str]
    height: int
    # The last checkpoint, which covers every commit and receipt of the run.
    digest: str
    paths: Counter[str]
    trace: list[tuple[int, str]]


class _Broken(Exception):
    """Ends a run at once, so that its trace ends with the cause."""


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A run keeps nearly all that it makes, so looking for garbage within one is wasted time."""
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def simulate(seed: int, validators: int | None = None) -> Result:
    return Run(draw_scenario(seed, validators)).play()


class Run:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario, seed = scenario, scenario.seed
        policy = draw_policy(seed, scenario.versions.first)._replace(
            snapshot_heights=scenario.snapshot_heights
        )
        genesis = make_genesis(scenario.validators, policy, scenario.versions.first)
        self.cluster = Cluster(genesis, scenario.followers, scenario.edges, scenario.latency_ms, seed)
        self.clock, self.machines = self.cluster.clock, self.cluster.machines
        self.history = History(genesis, liars={node_key(index).public for index in scenario.liars})
        voters = [] if scenario.committees[1:] else [node_key(index) for index in range(scenario.validators)]
        nodes = range(len(self.machines))
        self.workload = Workload(
            self.history, seed, nodes, stories_per_s=_STORIES_PER_S, validator_keys=voters
        )
        self.faults = Faults(self.cluster, scenario, self.history)
        self.paths = Paths()
        self._pending_watch = PendingWatch()
        self.violations: list[Violation] = []
        self._random = Random(f"run {seed}")

    def play(self) -> Result:
        with _without_garbage_collection():
            try:
                self._play()
            except _Broken:
                self._forget_pending()
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                where = f"{Path(frame.filename).name}, line {frame.lineno}"
                self._break(Violation("no_node_stops", f"{type(error).__name__}: {error} ({where})"))
                self._forget_pending()
            self.violations += inspect_doubled_keys(self.faults.doubled, self.history)
            violations = self.violations + check(self.history)
        if any(self.machines[index].has_left for members in self.scenario.committees for index in members):
            self.paths.reached[RarePath.VALIDATOR_LEFT] += 1
        height = max(self.history.checkpoints, default=0)
        digest = min(self.history.checkpoints.get(height, [b""])).hex()
        return Result(
            scenario=self.scenario,
            violations=violations,
            simulated_ms=self.clock.now_ms,
            refunds=self.workload.refunds_decided,
            faults=self.faults.begun,
            height=height,
            digest=digest,
            paths=self.paths.reached,
            trace=self.clock.trace,
        )

    def _play(self) -> None:
        cluster, scenario, workload = self.cluster, self.scenario, self.workload
        install_liars(cluster, scenario)
        seams = Seams(verify_block=shared_verifier(), probe=self.paths.probe)
        for machine in self.machines:
            machine.seams = with_small_pieces(seams) if scenario.seed % 2 else seams
            machine.keep_ms, machine.batch_ms = scenario.keep_ms, max(2, scenario.latency_ms[1] // 3)
            machine.observers.append(self._observe)
            machine.on_key_in_use = self._note_key_in_use
        for machine, skew_ms in zip(self.machines, scenario.skews_ms, strict=False):
            machine.skew_ms = skew_ms
        self.history.skews_ms += scenario.skews_ms
        schedule_upgrades(cluster, scenario)
        self.faults.schedule()
        workload.begin(unknown_actions(workload.stage))
        workload.begin(change_validators(workload.stage, cluster, scenario))
        if scenario.deadline_pile:
            self.clock.after(
                self._random.randrange(FAULTY_MS // 2), workload.begin, deadline_pile(workload.stage)
            )
        if scenario.rare_story:
            workload.begin(RARE_STORIES[scenario.rare_story](workload.stage))
        cluster.start()
        while self.clock.now_ms < FAULTY_MS:
            self._step()
        self.clock.note("the faults have stopped")
        # A liar may say "pending" for ever. Nothing is promised to an agent that stays with one.
        workload.nodes = [machine.index for machine in self._honest()]
        if (
            self._calm_until(
                lambda: workload.refunds_decided >= MIN_REFUNDS, f"{MIN_REFUNDS} decided refunds"
            )
            and self._calm_until(self._has_last_version, f"version {scenario.versions.last}")
            and self._clock_moves()
        ):
            workload.stop()
            # Under version 1 a false clock can put the ledger's far ahead, where it then stands still.
            if any(scenario.skews_ms) and not workload.stage.rules.paced_clock:
                workload.give_up_on_later_epochs()
            self.clock.note("the agents sign nothing more")
            if self._calm_until(lambda: workload.done, "every operation to be decided"):
                self._settle()
        self.history.quorum_could_talk(FAULTY_MS, self.clock.now_ms, patience_ms=PATIENCE_MS)
        self.history.ledger = cluster.furthest_ledger()

    def _has_last_version(self) -> bool:
        return self.workload.stage.rules.version == self.scenario.versions.last

    def _clock_moves(self) -> bool:
        """Go on until the ledger's clock moves, or has stood for long enough to fail `clock_resumes`."""
        clocks_ms = self.history.clocks_ms
        stood_at_ms = clocks_ms[max(clocks_ms)]
        end_ms = self.clock.now_ms + LONGEST_STANDSTILL_MS + PATIENCE_MS
        return not self.workload.stage.rules.paced_clock or self._calm_until(
            lambda: clocks_ms[max(clocks_ms)] > stood_at_ms or self.clock.now_ms > end_ms, "the clock to move"
        )

    def _settle(self) -> None:
        def are_level() -> bool:
            statuses = [machine.status for machine in self._honest()]
            heights = {status.height if status and status.ready else None for status in statuses}
            return len(heights) == 1 and None not in heights

        if self.clock.run_until(are_level, 3 * PATIENCE_MS, step_ms=50):
            self.violations += inspect_stores(self._honest(), self.history, self._random)
        else:
            self._give_up("every honest node to be ready at one height")
        for machine in self._honest():
            self.history.final_heights[machine.index] = machine.status.height if machine.status else None

    def _calm_until(self, condition: Callable[[], bool], what: str) -> bool:
        while not condition():
            advanced_ms = max([FAULTY_MS, *(at_ms for at_ms, _ in self.history.advances[-1:])])
            if self.clock.now_ms > min(advanced_ms + PATIENCE_MS, FAULTY_MS + _LONGEST_CALM_MS):
                self._give_up(what)
                return False
            self._step()
        return True

    def _give_up(self, what: str) -> None:
        for machine in self._honest():
            if status := machine.status:
                where = f"DAG {status.dag}, round {status.round}, height {status.height}"
                self.clock.note(f"{machine} is at {where}: {status.not_ready or 'ready'}")
        self._break(Violation("progress", f"after the faults stopped, the run waited in vain for {what}"))

    def _forget_pending(self) -> None:
        """What was pending when a run was cut short says nothing about progress."""
        history = self.history
        decided = {
            each.operation for each in history.answers if each.status in (Status.FINAL, Status.EXPIRED)
        }
        history.sent = {id: operation for id, operation in history.sent.items() if id in decided}

    def _break(self, violation: Violation) -> None:
        self.clock.note(f"BROKEN: {violation}")
        self.violations.append(violation)

    def _honest(self) -> list[Machine]:
        return [machine for machine in self.machines if machine.conduct.honest and not machine.has_left]

    def _step(self) -> None:
        workload = self.workload
        workload.nodes = [node for node in workload.nodes if not self.machines[node].has_left]
        # The first round of requests brings the answers on which the second acts.
        self._carry_requests()
        self._carry_requests()
        self.clock.run_for(round(self._random.choice(_STEPS_MS) * self._random.uniform(0.5, 1.5)))

    def _carry_requests(self) -> None:
        workload, now_ms = self.workload, self.clock.now_ms
        for node, operation, submit in workload.poll(now_ms):
            machine = self.machines[node]
            if machine.replica and machine.answers:
                if submit:
                    machine.submit([operation])
                pending = operation.id in machine.replica.parts.pool.entries
                workload.hear(answer_from(machine.replica.ledger, node, operation, now_ms, pending=pending))
        if question := workload.draw_question():
            machine = self.machines[question[0]]
            if machine.replica and machine.answers:
                self.history.reads.append(read_from(machine.replica.ledger, *question))

    def _note_key_in_use(self, machine: Machine) -> None:
        if machine.key.public not in self.faults.doubled:
            self._break(Violation("single_key_goes_on", f"{machine} stopped, though it alone has its key"))
            raise _Broken
        self.paths.reached[RarePath.KEY_IN_USE] += 1
        if not self.faults.doubles:
            # The second machine's last blocks came late. It is gone, so the operator starts this one again.
            machine.key_in_use = False
            machine.start()

    def _observe(self, machine: Machine, output: Output) -> None:
        if not machine.conduct.honest:
            return
        history, now_ms = self.history, self.clock.now_ms
        for name, details, _ in output.events:
            self.clock.note(
                f"{machine}: {name} " + " ".join(f"{key}={value}" for key, value in details.items())
            )
        for record, execution in output.executed:
            if record.height not in history.by_height:
                self.workload.hear_entries(execution.entries)
                if record.height % 50 == 0:
                    self.clock.note(
                        f"height {record.height}: {self.workload.refunds_decided} refunds decided"
                    )
        if output.executed and machine.replica:
            ledger = machine.replica.ledger
            self.workload.hear_status(ledger.height, ledger.epoch)
            history.reported_versions.add((machine.index, ledger.height, ledger.state.rules.version))
        history.observe(machine.index, output, machine.disk.store, now_ms)
        self.paths.observe(machine, output)
        self.faults.observe(machine, output)
        for violation in chain(
            inspect_output(machine, output, history), self._pending_watch.inspect(machine)
        ):
            self._break(violation)
            raise _Broken
