"""Everything that a seed decides before its run starts."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations, pairwise
from random import Random

from refundnet_testnet.sim.network import Pair

# Small networks are drawn most, since a run's cost grows with the square of its size.
_SIZE_WEIGHTS = {1: 8, 4: 62, 5: 16, 7: 10, 10: 4}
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
    faults: int

    def __str__(self) -> str:
        liars = "".join(f", node {index}: {lie}" for index, lie in self.liars.items())
        return (
            f"{self.validators} validators and {self.followers} followers in a {self.topology} network, "
            f"{self.latency_ms[0]}-{self.latency_ms[1]} ms apart, {self.faults} faults{liars}"
        )


def draw_scenario(seed: int, validators: int | None = None) -> Scenario:
    random = Random(f"scenario {seed}")
    drawn = random.choices(SIZES, list(_SIZE_WEIGHTS.values()))[0]
    validators = validators or drawn
    followers = random.choice((1, 2, 3) if validators == 1 else (0, 0, 1, 1, 2))
    faulty = random.sample(range(validators), (validators - 1) // 3)
    liars = {index: _draw_lie(random) for index in faulty if random.random() < 0.65}
    forgetful = tuple(index for index in faulty if index not in liars)
    topology = random.choices(list(Topology), (6, 1, 1, 1, 1))[0]
    latency_ms = random.choice(((1, 5), (2, 20), (10, 40), (5, 120)))
    jumpers = [index for index, lie in liars.items() if lie is Lie.ROUND_JUMPING]
    if jumpers:
        # The schedule is exact: it needs direct links, quicker than the leader's time-out.
        liars, topology, latency_ms = {jumpers[0]: Lie.ROUND_JUMPING}, Topology.MESH, (2, 20)
    edges = _draw_edges(random, topology, validators, followers, list(liars))
    return Scenario(
        seed, validators, followers, topology, edges, latency_ms, liars, forgetful, random.randint(1, 7)
    )


def _draw_lie(random: Random) -> Lie:
    return random.choices(list(Lie), (5, 3, 2, 1, 1, 1))[0]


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
