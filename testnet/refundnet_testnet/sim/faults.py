"""Faults of the network and of machines. Each begins, lasts a while, and is undone.

To add one, write a function that begins it and returns how to end it, name it in `scenario.Fault`, and
list it in `_FAULTS`.
"""

from collections.abc import Callable
from itertools import product
from random import Random

from refundnet_protocol.consensus.handovers import read_handovers
from refundnet_protocol.durations import DAY_MS, HOUR_MS
from refundnet_protocol.replica import Output
from refundnet_testnet.checks import History
from refundnet_testnet.sim.cluster import Cluster
from refundnet_testnet.sim.disk import Disk
from refundnet_testnet.sim.machine import CrashPoint, Machine
from refundnet_testnet.sim.network import Weather
from refundnet_testnet.sim.retired_quorum import Forger, forge_history, only_handovers
from refundnet_testnet.sim.scenario import FAULTY_MS, Fault, Scenario

_End = Callable[[], None]


class Faults:
    def __init__(self, cluster: Cluster, scenario: Scenario, history: History) -> None:
        self.cluster = cluster
        self.scenario = scenario
        self.random = Random(f"faults {scenario.seed}")
        self.note = cluster.clock.note
        self.begun: list[str] = []
        self.history = history
        # The keys that have been run on two machines.
        self.doubled: set[bytes] = set()
        # The second machines that are still there.
        self.doubles: list[Machine] = []

    def schedule(self) -> None:
        """All of them end within FAULTY_MS."""
        random = self.random
        for name in self.scenario.faults:
            duration_ms = random.choice((300, 2000, 5000, 10_000, 25_000))
            start_ms = random.randrange(FAULTY_MS - duration_ms)
            if name is Fault.RETIRED_QUORUM:
                # By then the validators have usually changed.
                duration_ms, start_ms = 2000, FAULTY_MS - random.randint(2000, 10_000)
            self.cluster.clock.after(start_ms, self._begin, name, duration_ms)

    def observe(self, machine: Machine, output: Output) -> None:
        """A download is over in a moment, so a fault at a drawn time would seldom meet one."""
        clock, random = self.cluster.clock, self.random
        begins = any(event.name == "fetching_snapshot" for event in output.events)
        if begins and clock.now_ms < FAULTY_MS - 2000 and random.random() < 0.4:
            delay_ms = random.randint(1, 10 * self.scenario.latency_ms[1])
            clock.after(delay_ms, self._strike, machine)

    def _strike(self, machine: Machine) -> None:
        if machine.replica and machine.replica.restoring:
            self.begun.append("crash while restoring")
            machine.crash(power_loss=self.random.random() < 0.3)
            machine.start()

    def _begin(self, name: Fault, duration_ms: int) -> None:
        self.begun.append(name)
        end = _FAULTS[name](self, duration_ms)
        self.cluster.clock.after(duration_ms, self.note, f"the {name} ends")
        self.cluster.clock.after(duration_ms, end)

    def any_machine(self) -> Machine:
        return self.random.choice(self.cluster.machines)

    def sides(self) -> tuple[list[int], list[int]]:
        nodes = list(range(len(self.cluster.machines)))
        self.random.shuffle(nodes)
        split = self.random.choice((len(nodes) // 2, self.random.randrange(1, len(nodes))))
        return sorted(nodes[:split]), sorted(nodes[split:])

    def step_clocks(self, machines: list[Machine], step_ms: int) -> None:
        for machine in machines:
            machine.skew_ms += step_ms
            if step_ms > 0:
                self.history.forward_steps_ms.append(step_ms)

    def forgetful_machine(self) -> Machine | None:
        scenario = self.scenario
        followers = sorted(
            set(range(scenario.validators + scenario.followers)).difference(*scenario.committees)
        )
        candidates = [*scenario.forgetful, *scenario.forgetful, *followers]
        return self.cluster.machines[self.random.choice(candidates)] if candidates else None


def _bad_weather(faults: Faults, duration_ms: int) -> _End:
    choice, network = faults.random.choice, faults.cluster.network
    network.weather = Weather(
        choice((0, 0.05, 0.3)), choice((0, 0.2)), choice((0, 0.3)), choice((20, 100, 600))
    )
    faults.note(f"bad weather: {network.weather}")

    def end() -> None:
        network.weather = Weather()

    return end


def _partition(faults: Faults, duration_ms: int) -> _End:
    first, second = faults.sides()
    faults.note(f"partition of {first} from {second}")
    faults.cluster.partition(first, second)
    return lambda: faults.cluster.heal(first, second)


def _one_way_partition(faults: Faults, duration_ms: int) -> _End:
    first, second = faults.sides()
    faults.note(f"frames from {first} to {second} vanish")
    pairs, mutes = list(product(first, second)), faults.cluster.network.mutes
    mutes.update(pairs)
    return lambda: mutes.subtract(pairs)


def _flapping_partition(faults: Faults, duration_ms: int) -> _End:
    cluster, (first, second) = faults.cluster, faults.sides()
    period_ms = faults.random.randint(100, 900)
    faults.note(f"partition of {first} from {second}, on and off every {period_ms} ms")
    for start_ms in range(0, duration_ms, 2 * period_ms):
        cluster.clock.after(start_ms, cluster.partition, first, second)
        cluster.clock.after(min(duration_ms, start_ms + period_ms), cluster.heal, first, second)
    return lambda: None


def _crash(faults: Faults, duration_ms: int) -> _End:
    machine = faults.any_machine()
    machine.crash_at(faults.random.choice(list(CrashPoint)), power_loss=faults.random.random() < 0.7)

    def restart() -> None:
        # An idle machine may not have met its crash point yet.
        if machine.replica:
            machine.crash(power_loss=True)
        machine.start()

    return restart


def _blackout(faults: Faults, duration_ms: int) -> _End:
    for machine in faults.cluster.machines:
        machine.crash(power_loss=True)
    return faults.cluster.start


def _pause(faults: Faults, duration_ms: int) -> _End:
    machine = faults.any_machine()
    faults.note(f"{machine} pauses")
    machine.pause()
    return machine.resume


def _slow_machine(faults: Faults, duration_ms: int) -> _End:
    machine = faults.any_machine()
    usual_ms, machine.batch_ms = machine.batch_ms, faults.random.choice((100, 400, 1500))
    faults.note(f"{machine} takes {machine.batch_ms} ms to react")

    def end() -> None:
        machine.batch_ms = min(usual_ms, machine.batch_ms)

    return end


def _clock_step(faults: Faults, duration_ms: int) -> _End:
    machine = faults.any_machine()
    step_ms = faults.random.choice((-1, 1)) * faults.random.choice((500, 5000, 20_000))
    faults.note(f"{machine}'s clock steps by {step_ms} ms")
    faults.step_clocks([machine], step_ms)
    return lambda: faults.step_clocks([machine], -step_ms)


def _clock_jump(faults: Faults, duration_ms: int) -> _End:
    """A bad time server sends most clocks, or all of them, far ahead. Then it is corrected."""
    everyone = faults.cluster.machines
    machines = faults.random.sample(everyone, faults.random.randint(len(everyone) // 2 + 1, len(everyone)))
    step_ms = faults.random.choice((HOUR_MS, 365 * DAY_MS))
    faults.note(f"the clocks of {sorted(each.index for each in machines)} jump ahead by {step_ms} ms")
    faults.step_clocks(machines, step_ms)
    return lambda: faults.step_clocks(machines, -step_ms)


def _old_backup(faults: Faults, duration_ms: int) -> _End:
    machine = faults.forgetful_machine()
    if machine is None:
        return _crash(faults, duration_ms)
    faults.note(f"{machine} is backed up")
    backup = Disk(machine.disk.store.copy())
    return lambda: _replace_disk(faults, machine, backup)


def _wipe(faults: Faults, duration_ms: int) -> _End:
    machine = faults.forgetful_machine()
    if machine is None:
        return _crash(faults, duration_ms)
    machine.crash()
    return lambda: _replace_disk(faults, machine, Disk())


def _replace_disk(faults: Faults, machine: Machine, disk: Disk) -> None:
    machine.crash()
    faults.note(f"{machine} starts from {'its backup' if disk.store.tables else 'an empty disk'}")
    faults.history.lost_logs.add(machine.key.public)
    machine.disk = disk
    machine.start()


def _doubled_key(faults: Faults, duration_ms: int) -> _End:
    """By mistake a second machine is started with a validator's key. Both are honest."""
    cluster, random = faults.cluster, faults.random
    first = cluster.machines[random.choice(faults.scenario.forgetful)]
    second = cluster.add_machine(first.key)
    second.keep_ms, second.seams, second.batch_ms = first.keep_ms, first.seams, first.batch_ms
    second.observers, second.on_key_in_use = first.observers[:1], first.on_key_in_use
    second.newest_version = first.newest_version
    if random.random() < 0.7:
        second.disk = Disk(first.disk.store.copy())
    faults.note(f"{second} has the key of {first}")
    faults.doubled.add(first.key.public)
    faults.history.lost_logs.add(first.key.public)
    faults.doubles.append(second)
    peers = [sum(edge) - first.index for edge in faults.scenario.edges if first.index in edge]
    for peer in peers:
        cluster.network.join(second.index, peer)
    second.start()
    for at_ms in range(0, duration_ms, 300):
        cluster.clock.after(at_ms, cluster.change_sides, random.choice(peers), first.key.public)

    def end() -> None:
        second.leave()
        faults.doubles.remove(second)
        first.key_in_use = False
        first.start()
        # A peer that was connected to the second machine must now find the first, as a real one would.
        cluster.network.redial(first)

    return end


def _retired_quorum(faults: Faults, duration_ms: int) -> _End:
    """A machine loses all but its handovers. Its quickest peer then holds the first validators' keys."""
    cluster, machine = faults.cluster, faults.forgetful_machine()
    handovers = read_handovers(machine.disk.store) if machine and not machine.has_left else []
    if machine is None or not handovers:
        return lambda: None
    height = min(handovers[0].attestation.checkpoint.height, 2 * faults.scenario.snapshot_heights)
    forger = Forger(cluster.clock, cluster.genesis, forge_history(cluster.genesis, height), machine)
    _replace_disk(faults, machine, Disk(only_handovers(cluster.genesis, machine.disk.store)))
    faults.note(f"the retired validators offer {machine} a false history")

    def visit(pruned: bool) -> None:
        # Another fault may have wiped it since, and nothing protects a node that has only the genesis.
        if read_handovers(machine.disk.store, limit=1):
            forger.visit(pruned=pruned)

    for at_ms in range(0, min(duration_ms, 1000), 50):
        cluster.clock.after(at_ms, visit, faults.random.random() < 0.5)
    return forger.leave


_FAULTS: dict[Fault, Callable[[Faults, int], _End]] = {
    Fault.BAD_WEATHER: _bad_weather,
    Fault.PARTITION: _partition,
    Fault.ONE_WAY_PARTITION: _one_way_partition,
    Fault.FLAPPING_PARTITION: _flapping_partition,
    Fault.CRASH: _crash,
    Fault.BLACKOUT: _blackout,
    Fault.PAUSE: _pause,
    Fault.SLOW_MACHINE: _slow_machine,
    Fault.CLOCK_STEP: _clock_step,
    Fault.CLOCK_JUMP: _clock_jump,
    Fault.OLD_BACKUP: _old_backup,
    Fault.WIPE: _wipe,
    Fault.DOUBLED_KEY: _doubled_key,
    Fault.RETIRED_QUORUM: _retired_quorum,
}
