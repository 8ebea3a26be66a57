"""The faults of a run, drawn from its seed. They name seats, since the validator in a seat can change."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import islice
from random import Random
from typing import NamedTuple

from refundnet_protocol.genesis import quorum_of


class Kind(StrEnum):
    KILL = "kill"
    WIPE = "wipe"
    PAUSE = "pause"
    # The seats are one side.
    PARTITION = "partition"
    SLOW = "slow"
    # Some pages of a running node's data are garbled.
    DAMAGE = "damage"
    # All pages of a stopped node's are, so that not even its signing log is left.
    RUIN = "ruin"
    FULL_DISK = "full disk"
    CLOCK_STEP = "clock step"
    # The spare node is voted into the seat. The one that leaves is wiped, and is the next spare.
    REPLACE = "replace"
    # The validators vote for the newest protocol version. It names no seat.
    SWITCH = "switch"


class Fault(NamedTuple):
    kind: Kind
    seats: tuple[int, ...]
    delay_ms: int = 0
    ahead_s: int = 0


class Episode(NamedTuple):
    """Faults that strike together and are repaired together. Every node is ready again before the next."""

    faults: tuple[Fault, ...]
    lasts_ms: int = 2000
    calm_ms: int = 1000

    def leaves_quorum(self, validators: int) -> bool:
        harmless = (Kind.SLOW, Kind.REPLACE, Kind.CLOCK_STEP)
        out = {seat for fault in self.faults if fault.kind not in harmless for seat in fault.seats}
        return validators - len(out) >= quorum_of(validators)


def draw_episodes(seed: int, validators: int) -> Iterator[Episode]:
    """An endless series. Each pass has every sort of episode once, so that a short run meets many."""
    random = Random(f"faults {seed}")
    while True:
        deck = _deck(random, validators)
        random.shuffle(deck)
        for faults in deck:
            yield Episode(faults, random.randint(1000, 6000), random.randint(500, 3000))


def with_switch(episodes: Iterable[Episode], seed: int) -> Iterator[Episode]:
    """The same episodes, with a switch of versions amid the faults of one of the first."""
    before = Random(f"switch {seed}").randrange(3)
    remaining = iter(episodes)
    yield from islice(remaining, before)
    for episode in remaining:
        # A validator has one standing vote, so two votes at once would undo each other.
        if all(fault.kind is not Kind.REPLACE for fault in episode.faults):
            yield episode._replace(faults=(Fault(Kind.SWITCH, ()), *episode.faults))
            break
        yield episode
    yield from remaining


def _deck(random: Random, validators: int) -> list[tuple[Fault, ...]]:
    def some(kind: Kind, how_many: int) -> Fault:
        delay_ms = random.choice((30, 100, 300)) if kind is Kind.SLOW else 0
        ahead_s = random.choice((-3600, -20, 20, 3600)) if kind is Kind.CLOCK_STEP else 0
        seats = tuple(sorted(random.sample(range(validators), how_many)))
        return Fault(kind, seats, delay_ms=delay_ms, ahead_s=ahead_s)

    spared = validators - quorum_of(validators)
    few, too_many = max(1, spared), spared + 1
    deck: list[tuple[Fault, ...]] = [
        (some(Kind.KILL, few),),
        (some(Kind.KILL, random.choice((too_many, validators))),),
        (some(Kind.PAUSE, random.choice((few, too_many))),),
        (some(Kind.SLOW, random.choice((1, validators))),),
        (some(Kind.REPLACE, 1),),
        (some(Kind.FULL_DISK, random.choice((few, too_many, validators))),),
    ]
    if validators > 1:
        deck += [
            (some(Kind.PARTITION, few),),
            # The smaller side is named, so that a quorum, if there is one, is on the other.
            (some(Kind.PARTITION, validators // 2),),
            (some(Kind.PARTITION, few), some(random.choice((Kind.KILL, Kind.PAUSE)), 1)),
            (some(Kind.SLOW, few), some(Kind.KILL, 1)),
        ]
    # A validator with a lost log or a wrong clock counts as faulty, so fewer than a third have one at once.
    if faulty := (validators - 1) // 3:
        deck += [(some(Kind.WIPE, faulty),), (some(Kind.PARTITION, few), some(Kind.WIPE, 1))]
        deck += [
            (some(Kind.DAMAGE, faulty),),
            (some(Kind.PARTITION, few), some(random.choice((Kind.DAMAGE, Kind.RUIN)), 1)),
            (some(Kind.RUIN, faulty),),
            (some(Kind.CLOCK_STEP, faulty),),
            (some(Kind.CLOCK_STEP, 1), some(Kind.FULL_DISK, 1)),
        ]
    return deck
