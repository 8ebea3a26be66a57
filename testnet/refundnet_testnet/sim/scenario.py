"""Everything that a seed decides before its run starts."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations, pairwise
from random import Random

from refundnet_protocol.durations import FOREVER_MS, HOUR_MS
from refundnet_protocol.versions import rules_of
from refundnet_testnet.sim.network import Pair
from refundnet_testnet.workload.rare import RARE_STORIES
from refundnet_testnet.workload.versions import NEWEST, Versions, draw_versions

# Small networks are drawn most, since a run's cost grows with the square of its size.
_SIZE_WEIGHTS = {1: 10, 4: 65, 5: 15, 7: 7, 10: 3}
SIZES = tuple(_SIZE_WEIGHTS)
FAULTY_MS = 60_000


class Topology(StrEnum):
    MESH = "mesh"
    RING = "ring"
    LINE = "line"
    STAR = "star"
    SPARSE = "sparse"


class Lie(StrEnum):
    TWINS = "twins"
    WITHHOLDING = "withholding"
    CENSORSHIP = "censorship"
    FALSE_TIME = "false timestamps"
    INVALID_BLOCKS = "invalid blocks"
    ROUND_JUMPING = "round-jumping schedule"
    STINGY_ANSWERS = "stingy answers"
    INVENTED_PARENTS = "invented parents"
    HIDING = "hidden deciding blocks"
    MEDIAN = "swinging the median time"


class Fault(StrEnum):
    BAD_WEATHER = "bad weather"
    PARTITION = "partition"
    ONE_WAY_PARTITION = "one-way partition"
    FLAPPING_PARTITION = "flapping partition"
    CRASH = "crash"
    BLACKOUT = "blackout"
    PAUSE = "pause"
    SLOW_MACHINE = "slow machine"
    CLOCK_STEP = "clock step"
    CLOCK_JUMP = "clock jump"
    OLD_BACKUP = "old backup"
    WIPE = "wipe"
    DOUBLED_KEY = "doubled key"
    RETIRED_QUORUM = "retired quorum"


# The others weigh 2.
_FAULT_WEIGHTS = {
    Fault.CRASH: 5,
    Fault.BAD_WEATHER: 4,
    Fault.PARTITION: 4,
    Fault.ONE_WAY_PARTITION: 3,
    Fault.BLACKOUT: 1,
    # These are added to the scenarios that can have them.
    Fault.DOUBLED_KEY: 0,
    Fault.RETIRED_QUORUM: 0,
}


@dataclass(frozen=True)
class Scenario:
    seed: int
    validators: int
    followers: int
    topology: Topology
    edges: tuple[Pair, ...]
    latency_ms: tuple[int, int]
    liars: dict[int, Lie]
    # Validators that may lose their logs. With the liars they are fewer than a third.
    forgetful: tuple[int, ...]
    faults: tuple[Fault, ...]
    # The nodes that validate each DAG, the genesis's first. The faulty are below a third of each.
    committees: tuple[tuple[int, ...], ...]
    snapshot_heights: int
    keep_ms: int
    versions: Versions = NEWEST
    # The DAG that starts under the last version, if the run switches.
    switch_dag: int | None = None
    # Nodes that get the newer release only after the switch.
    left_behind: tuple[int, ...] = ()
    # By node: how far its clock is ahead throughout the run.
    skews_ms: tuple[int, ...] = ()
    # Whether one agent aims more time locks at one moment than a commit will handle.
    deadline_pile: bool = False
    # A name in `RARE_STORIES`.
    rare_story: str | None = None

    def __str__(self) -> str:
        liars = "".join(f", node {index}: {lie}" for index, lie in self.liars.items())
        history = "archives" if self.keep_ms >= FOREVER_MS else "pruning"
        features = {
            f"nodes {list(self.left_behind)} upgraded late": self.left_behind,
            f"clocks up to {max(self.skews_ms, default=0)} ms apart": self.skews_ms,
            "a pile of deadlines": self.deadline_pile,
            f"the story {self.rare_story}": self.rare_story,
        }
        extras = "".join(f", {words}" for words, present in features.items() if present)
        return (
            f"{self.validators} validators and {self.followers} followers in a {self.topology} network, "
            f"{self.latency_ms[0]}-{self.latency_ms[1]} ms apart, {history}, {self.versions}, "
            f"{len(self.committees) - 1} handovers, {len(self.faults)} faults{extras}{liars}"
        )


def draw_scenario(seed: int, validators: int | None = None) -> Scenario:
    random = Random(f"scenario {seed}")
    drawn = random.choices(SIZES, list(_SIZE_WEIGHTS.values()))[0]
    validators = validators or drawn
    followers = random.choice((1, 2, 3) if validators == 1 else (0, 0, 1, 1, 2))
    faulty = random.sample(range(validators), (validators - 1) // 3)
    liars = {index: _draw_lie(random) for index in faulty if random.random() < 0.65}
    if Lie.HIDING in liars.values():
        # It takes all the faulty validators, in collusion.
        liars = dict.fromkeys(faulty, Lie.HIDING)
    forgetful = tuple(index for index in faulty if index not in liars)
    topology = random.choices(list(Topology), (6, 1, 1, 1, 1))[0]
    latency_ms = random.choice(((1, 5), (2, 20), (10, 40), (5, 120)))
    jumpers = [index for index, lie in liars.items() if lie is Lie.ROUND_JUMPING]
    if jumpers:
        # The schedule is exact: it needs direct links, quicker than the leader's time-out.
        liars, topology, latency_ms = {jumpers[0]: Lie.ROUND_JUMPING}, Topology.MESH, (2, 20)
    changes = 0 if jumpers else random.choice((0, 0, 0, 0, 1, 2, 4))
    versions = draw_versions(seed)
    if jumpers:
        # The schedule follows one DAG, and a switch would start another.
        versions = Versions(versions.last, versions.last)
    followers = max(followers, min(changes, 2))
    committees = _draw_committees(random, validators, followers, {*liars, *forgetful}, changes)
    # Whoever may come to validate dials everyone.
    meshed = validators + followers if changes else validators
    edges = _draw_edges(random, topology, meshed, validators + followers - meshed, list(liars))
    count, snapshot_heights = random.randint(1, 7), random.choice((8, 8, 16, 50))
    keep_ms = random.choice((0, 0, 5000, FOREVER_MS))
    faults = tuple(random.choices(list(Fault), [_FAULT_WEIGHTS.get(each, 2) for each in Fault], k=count))
    if forgetful or (followers and random.random() < 0.5):
        faults += (Fault.WIPE,)
    if forgetful and random.random() < 0.6:
        faults += (Fault.DOUBLED_KEY,)
    if changes:
        faults += (Fault.RETIRED_QUORUM,)
    last_rules, nodes = rules_of(versions.last), validators + followers
    if not last_rules.paced_clock:
        # Without that rule, a jump stops the ledger's clock until the false date.
        faults = tuple(Fault.CLOCK_STEP if each is Fault.CLOCK_JUMP else each for each in faults)
    switch_dag, left_behind = None, []
    if versions.switches:
        committees, switch_dag = _place_switch(random, committees)
        left_behind = random.sample(range(nodes), random.choice((0, 1, 1, 2)))
    is_skewed = Lie.MEDIAN in liars.values() or random.random() < 0.1
    return Scenario(
        seed=seed,
        validators=validators,
        followers=followers,
        topology=topology,
        edges=edges,
        latency_ms=latency_ms,
        liars=liars,
        forgetful=forgetful,
        faults=faults,
        committees=committees,
        snapshot_heights=snapshot_heights,
        keep_ms=keep_ms,
        versions=versions,
        switch_dag=switch_dag,
        left_behind=tuple(sorted(left_behind)),
        skews_ms=_draw_skews(random, nodes) if is_skewed else (),
        deadline_pile=last_rules.deadline_rows_per_commit is not None and random.random() < 0.06,
        rare_story=random.choice(list(RARE_STORIES)) if random.random() < 0.15 else None,
    )


def _draw_committees(
    random: Random, validators: int, followers: int, faulty: set[int], changes: int
) -> tuple[tuple[int, ...], ...]:
    committees = [tuple(range(validators))]
    while len(committees) <= changes:
        old = committees[-1]
        outside = [node for node in range(validators + followers) if node not in old]
        leaving, joining = random.choice(((1, 1), (1, 1), (1, 1), (0, 1), (1, 0), (2, 2)))
        if leaving <= len(old) and joining <= len(outside):
            new = (*random.sample(old, len(old) - leaving), *random.sample(outside, joining))
            if 3 * len(faulty.intersection(new)) < len(new):
                committees.append(new)
    return tuple(committees)


def _place_switch(
    random: Random, committees: tuple[tuple[int, ...], ...]
) -> tuple[tuple[tuple[int, ...], ...], int]:
    """A switch starts a DAG of its own, or shares one vote with a change of validators."""
    dag = random.randint(1, len(committees))
    if dag < len(committees) and random.random() < 0.5:
        return committees, dag
    return (*committees[:dag], committees[dag - 1], *committees[dag:]), dag


def _draw_skews(random: Random, nodes: int) -> tuple[int, ...]:
    """The wider spreads let a liar send the commits' time back, and then forward again."""
    spread_ms = random.choice((3000, 40_000, HOUR_MS))
    return tuple(random.randrange(spread_ms) for _ in range(nodes))


def _draw_lie(random: Random) -> Lie:
    return random.choices(list(Lie), (5, 3, 2, 1, 1, 1, 1, 2, 3, 2))[0]


def _draw_edges(
    random: Random, topology: Topology, validators: int, followers: int, liars: list[int]
) -> tuple[Pair, ...]:
    """The honest nodes are connected without the liars, who could otherwise keep them apart for ever."""
    if topology is Topology.MESH:
        edges = list(combinations(range(validators), 2))
        for follower in range(validators, validators + followers):
            edges.append((random.choice([node for node in range(follower) if node not in liars]), follower))
            edges += [(node, follower) for node in range(follower) if random.random() < 0.3]
        return tuple(edges)
    honest = [node for node in range(validators + followers) if node not in liars]
    random.shuffle(honest)
    if topology is Topology.STAR:
        edges = [(honest[0], node) for node in honest[1:]]
    elif topology is Topology.SPARSE:
        edges = [(random.choice(honest[:at]), honest[at]) for at in range(1, len(honest))]
        edges += [pair for pair in combinations(honest, 2) if random.random() < 0.15]
    else:
        edges = list(pairwise(honest + honest[:1] if topology is Topology.RING else honest))
    for liar in liars:
        edges += [(liar, node) for node in random.sample(honest, random.randint(2, len(honest)))]
    return tuple(edges)
