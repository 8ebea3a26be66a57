"""Kills agents and nodes. It counts receipts and not seconds, so a slow machine gets as many kills."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from random import Random

from refundnet import Key, Receipt
from refundnet_testnet.market.crew import Crew
from refundnet_testnet.network import Network

# An agent is killed just after it has signed something, since it is then in the middle of its work.
_AGENT_KILL_CHANCE = 0.1
# A restarted agent signs again, so without an end the kills could feed themselves.
_MOST_AGENT_KILLS = 30
_DOWN_S = (0.2, 2.0)
_RECEIPTS_BETWEEN_OUTAGES = (50, 70)


class Killer:
    def __init__(self, seed: int, network: Network, crew: Crew, tell: Callable[[str], None]) -> None:
        self.agents_killed: list[str] = []
        self.nodes_killed: list[int] = []
        self._random, self._network, self._crew, self._tell = Random(f"kills {seed}"), network, crew, tell
        self._by_key = {Key.load(desk.key_file).id: name for name, desk in crew.desks.items()}
        self._restart_at_s: dict[str, float] = {}
        # Every validator is killed once. While two are down together, nothing can be decided.
        first, second, third, fourth = self._random.sample(range(len(network.nodes)), 4)
        self._outages = [(first,), (second, third), (fourth,)]
        self._receipts_left = self._random.randint(*_RECEIPTS_BETWEEN_OUTAGES)
        self._pool = ThreadPoolExecutor(1)
        self._recovery: Future[None] | None = None

    @property
    def is_done(self) -> bool:
        return not (self._outages or self._recovery or self._restart_at_s)

    def saw(self, receipt: Receipt) -> None:
        self._receipts_left -= 1
        name = self._by_key.get(receipt.signed_by or "")
        is_chosen = self._random.random() < _AGENT_KILL_CHANCE and len(self.agents_killed) < _MOST_AGENT_KILLS
        if is_chosen and name and name not in self._restart_at_s:
            self._crew.kill(name)
            self.agents_killed.append(name)
            self._restart_at_s[name] = time.monotonic() + self._random.uniform(*_DOWN_S)
            self._tell(f"kill -9 {name}, after its {receipt.kind}")

    def tick(self, *, is_idle: bool) -> None:
        """Restart what is due, and begin the next outage. An idle market gets those that are left at once."""
        for name, at_s in list(self._restart_at_s.items()):
            if time.monotonic() >= at_s:
                del self._restart_at_s[name]
                self._crew.start(name)
        if self._recovery and self._recovery.done():
            self._recovery.result()
            self._recovery = None
        if self._outages and not self._recovery and (self._receipts_left <= 0 or is_idle):
            nodes = self._outages.pop(0)
            self._network.kill(*nodes)
            self.nodes_killed += nodes
            names = " and ".join(self._network.nodes[node].name for node in nodes)
            self._tell(
                f"kill -9 {names}" + (", so there is no quorum until one is back" if nodes[1:] else "")
            )
            self._receipts_left = self._random.randint(*_RECEIPTS_BETWEEN_OUTAGES)
            self._recovery = self._pool.submit(self._recover, nodes)

    def close(self) -> None:
        """Waits for nodes that are starting."""
        self._pool.shutdown()

    def _recover(self, nodes: tuple[int, ...]) -> None:
        self._network.start(*nodes)
        self._network.wait_ready(*nodes)
