"""One day of the market: open it, watch it until it rests, and audit it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from refundnet import Client, Unreachable
from refundnet_testnet.market.audit import Check, audit, read_books
from refundnet_testnet.market.cast import draw_cast
from refundnet_testnet.market.crew import Crew
from refundnet_testnet.market.desk import Directory
from refundnet_testnet.market.killer import Killer
from refundnet_testnet.market.opening import ISSUER, Opening
from refundnet_testnet.market.story import Line, Story
from refundnet_testnet.network import Network, Plan, running
from refundnet_testnet.rails.chain import LocalChain

_POLL_S = 0.15
# How long the log must stand still before everyone's tasks are listed.
_QUIET_S = 1.0


@dataclass(frozen=True)
class Account:
    name: str
    id: str
    sponsor: str | None
    statement_rows: int
    balance: str
    tokens: str


@dataclass(frozen=True)
class Report:
    seed: int
    passed: bool
    nodes: Sequence[str]
    entries: int
    agents_killed: Sequence[str]
    nodes_killed: Sequence[int]
    story: Sequence[Line]
    accounts: Sequence[Account]
    checks: Sequence[Check]


class Market:
    def __init__(
        self, seed: int, chain: LocalChain, opening: Opening, network: Network, folder: Path
    ) -> None:
        self._seed, self._chain, self._opening, self._network = seed, chain, opening, network
        self.desks = opening.open(network, folder)
        self._directory: Directory = self.desks[0].directory

    def run(self, timeout_s: float, tell: Callable[[Line], None]) -> Report:
        """After `timeout_s`, it is audited as it stands."""
        story = Story(self._directory, tell)
        with (
            Client(self._network.apis) as watcher,
            closing(Crew(self.desks)) as crew,
            closing(Killer(self._seed, self._network, crew, story.note_kill)) as killer,
        ):
            self._watch(watcher, crew, killer, story, time.monotonic() + timeout_s)
            unfinished = tuple(f"{name} has errands left" for name in crew.busy)
        accounts, checks = self._audit()
        checks.append(Check("story", "All that the story needs has happened.", unfinished + story.missing))
        return Report(
            seed=self._seed,
            passed=not any(check.faults for check in checks),
            nodes=self._network.apis,
            entries=story.sequence + 1,
            agents_killed=killer.agents_killed,
            nodes_killed=killer.nodes_killed,
            story=story.lines,
            accounts=accounts,
            checks=checks,
        )

    def _watch(self, watcher: Client, crew: Crew, killer: Killer, story: Story, deadline_s: float) -> None:
        for event in watcher.events(after=story.sequence, follow=False):
            story.read(event, watcher)
        for name in crew.desks:
            crew.start(name)
        heard_s, was_idle = time.monotonic(), False
        while time.monotonic() < deadline_s:
            time.sleep(_POLL_S)
            crew.check()
            is_idle = False
            with suppress(Unreachable):
                for event in watcher.events(after=story.sequence, follow=False):
                    story.read(event, watcher)
                    heard_s, was_idle = time.monotonic(), False
                    if event.receipt:
                        killer.saw(event.receipt)
                # Tasks are listed agent by agent, so the lists count only if the log has not moved since.
                if was_idle and killer.is_done:
                    return
                if time.monotonic() - heard_s > _QUIET_S and not crew.busy:
                    is_idle = not any(any(watcher.tasks(id)) for id in self._directory.ids.values())
                    heard_s = time.monotonic()
            was_idle = is_idle
            killer.tick(is_idle=is_idle)

    def _audit(self) -> tuple[list[Account], list[Check]]:
        self._network.wait_ready()
        directory, opening_tokens = self._directory, self._opening.opening_tokens
        tokens: Mapping[str, str] = {
            name: self._chain.balance(at) for name, at in directory.addresses.items()
        }
        with ExitStack() as stack:
            nodes = [stack.enter_context(Client(url)) for url in self._network.apis]
            height = max(node.status().height for node in nodes)
            for node in nodes:
                node.commit(height, timeout=60)
            books = {
                name: read_books(
                    nodes,
                    name,
                    id,
                    opening_tokens=opening_tokens.get(name, "0"),
                    tokens=tokens.get(name, "0"),
                )
                for name, id in directory.ids.items()
            }
        sponsors = {desk.part.name: desk.part.sponsor for desk in self.desks}
        accounts = [
            Account(
                name, each.id, sponsors[name], len(each.rows), str(each.closing["balance"]), str(each.tokens)
            )
            for name, each in books.items()
        ]
        return accounts, audit(list(books.values()), directory.orders, books[ISSUER])


@contextmanager
def opened(seed: int, directory: Path | None = None) -> Iterator[Market]:
    """A market whose agents are admitted, and not yet running. Without a `directory` it leaves nothing."""
    with LocalChain() as chain:
        opening = Opening(draw_cast(seed), chain)
        with running(Plan(policy=opening.policy, direct=True), directory) as network:
            yield Market(seed, chain, opening, network, network.directory / "market")
