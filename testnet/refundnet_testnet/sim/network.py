"""Connections between machines, and all that can happen to a frame on its way.

This is harsher than TCP, which would neither lose, repeat nor reorder a frame within a connection.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING

from refundnet_testnet.sim.clock import Clock

if TYPE_CHECKING:
    from refundnet_testnet.sim.machine import Machine

Pair = tuple[int, int]


@dataclass
class Weather:
    loss: float = 0.0
    duplicates: float = 0.0
    # The share of frames that fall behind later ones.
    reordering: float = 0.0
    extra_delay_ms: int = 0


class Channel:
    """One direction of one connection."""

    def __init__(self, sender: "Machine", receiver: "Machine", latency_ms: int) -> None:
        self.sender = sender
        self.receiver = receiver
        self.pair = (sender.index, receiver.index)
        self.latency_ms = latency_ms
        self.open = True
        self.last_arrival_ms = 0


class Network:
    def __init__(self, clock: Clock, random: Random, latency_ms: tuple[int, int]) -> None:
        self._clock = clock
        self._random = random
        self._latency_ms = latency_ms
        self.machines: list[Machine] = []
        self.weather = Weather()
        # Who dials whom, with the latency between them. The lower index comes first.
        self._edges: dict[Pair, int] = {}
        # Faults overlap, so these are counts. A cut closes the connection; a mute loses frames one way.
        self._cuts: Counter[Pair] = Counter()
        self.mutes: Counter[Pair] = Counter()
        # A scheduler may take a frame over by returning True, and `deliver` it when it likes.
        self.intercept: Callable[[Channel, bytes], bool] | None = None

    def join(self, first: int, second: int) -> None:
        pair = _edge(first, second)
        self._edges.setdefault(pair, self._random.randint(*self._latency_ms))
        self._dial_soon(pair)

    def cut(self, first: int, second: int) -> None:
        self._cuts[_edge(first, second)] += 1
        self.hang_up(self.machines[first], self.machines[second])

    def repair(self, first: int, second: int) -> None:
        self._cuts[_edge(first, second)] -= 1
        self._dial_soon(_edge(first, second))

    def redial(self, machine: "Machine") -> None:
        for pair in self._edges:
            if machine.index in pair:
                self._dial_soon(pair)

    def hang_up(self, first: "Machine", second: "Machine") -> None:
        channel = first.channels.get(second.key.public)
        if channel is None or channel.receiver is not second:
            return
        for near, far in ((first, second), (second, first)):
            near.channels.pop(far.key.public).open = False
            near.peer_gone(far.key.public)
        self._dial_soon(_edge(first.index, second.index))

    def send(self, channel: Channel, frame: bytes) -> None:
        weather, chance = self.weather, self._random.random
        if self.mutes.get(channel.pair) or (weather.loss and chance() < weather.loss):
            return
        if self.intercept and self.intercept(channel, frame):
            return
        now_ms = self._clock.now_ms
        delay_ms = channel.latency_ms + int(chance() * (channel.latency_ms / 2 + weather.extra_delay_ms))
        if weather.duplicates and chance() < weather.duplicates:
            self._clock.after(delay_ms + int(chance() * 2000), self.deliver, channel, frame)
        if weather.reordering and chance() < weather.reordering:
            delay_ms += int(chance() * 400)
        else:
            channel.last_arrival_ms = max(channel.last_arrival_ms, now_ms + delay_ms)
            delay_ms = channel.last_arrival_ms - now_ms
        self._clock.after(delay_ms, self.deliver, channel, frame)

    def deliver(self, channel: Channel, frame: bytes) -> None:
        if channel.open:
            channel.receiver.receive(channel.sender.key.public, frame)

    def _dial_soon(self, pair: Pair) -> None:
        self._clock.after(self._random.randint(20, 300), self._dial, pair)

    def _dial(self, pair: Pair) -> None:
        first, second = self.machines[pair[0]], self.machines[pair[1]]
        if pair not in self._edges or self._cuts[pair] or not (first.replica and second.replica):
            return
        # A node keeps one connection for each key, so it hears only one of two twins at a time.
        if second.key.public in first.channels or first.key.public in second.channels:
            return
        # As in a real hello, a node that has seen a switch refuses a release that lacks the new version.
        required = max(first.replica.required_version, second.replica.required_version)
        if required > min(first.newest_version, second.newest_version):
            return
        for near, far in ((first, second), (second, first)):
            near.channels[far.key.public] = Channel(near, far, self._edges[pair])
            near.peer_connected(far.key.public, far.newest_version)


def _edge(first: int, second: int) -> Pair:
    return min(first, second), max(first, second)
