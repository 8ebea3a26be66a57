"""A network that has been started, and the faults that can be done to it. It works alike on any hosts."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path

from refundnet.web.addresses import Address
from refundnet_testnet import harm
from refundnet_testnet.docker.containers import Containers
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.hosts import RELAY, Hosts, State, node_name
from refundnet_testnet.network.layout import Account, Layout, Link, Node, Record
from refundnet_testnet.network.ports import LOOPBACK
from refundnet_testnet.network.probe import probe
from refundnet_testnet.network.processes import Processes
from refundnet_testnet.network.wiring import public_p2p
from refundnet_testnet.relay import MAX_DELAY_MS, set_faults

TIMEOUT_S = 180
_POLL_S = 0.1
_PRESENCE_POLL_S = 1.0


@dataclass(frozen=True)
class NodeStatus:
    state: State
    pid: int | None
    ready: bool
    height: int | None
    """None if the node did not answer."""
    validator: bool
    """What the node says that it is now or, if it does not answer, what the genesis says."""


def uninterrupted(work: Callable[[], None]) -> None:
    """Let `work` finish before Ctrl-C takes effect, so that it starts nothing that it has not recorded."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


class Network:
    """The network in `directory`. Nodes count from 0, validators first. A fault may be repeated."""

    def __init__(self, directory: Path | str) -> None:
        self.directory = Path(directory).resolve()
        self._layout = layout = Layout(self.directory)
        self._record = record = layout.load()
        self._ports = record.ports
        self.docker = record.compose_project is not None
        self.hosts: Hosts = (
            Containers(record.compose_project, self.directory, len(record.node_ids))
            if record.compose_project
            else Processes(layout, record)
        )
        self.genesis_file = layout.genesis_file
        self.nodes = tuple(
            Node(
                name=node_name(number),
                validator=number < record.validators,
                spare=number >= len(record.node_ids) - record.spares,
                id=record.node_ids[number],
                api=Address(LOOPBACK, self._ports.api(number)).url,
                p2p=public_p2p(record, number),
                home=layout.home(node_name(number)),
                key_file=layout.node_key_file(node_name(number)),
            )
            for number in range(len(record.node_ids))
        )
        self.apis = [node.api for node in self.nodes]
        self.arbiters = tuple(
            Account(id, layout.arbiter_key_file(n)) for n, id in enumerate(record.arbiter_ids)
        )
        self.issuer = Account(record.issuer_id, layout.issuer_key_file) if record.issuer_id else None

    def status(self) -> list[NodeStatus]:
        presence = self.hosts.presence()
        statuses = []
        for number, node in enumerate(self.nodes):
            state, pid = presence[node.name]
            answer = probe(self._ports.api(number)) if state == "running" else None
            ready, height, validator = answer or (False, None, node.validator)
            statuses.append(NodeStatus(state, pid, ready, height, validator))
        return statuses

    def links(self) -> tuple[Link, ...]:
        """The pairs that connect, with their faults."""
        return self._layout.load().links

    def log(self, node: int) -> str:
        return self.hosts.log(*self._names([node]))

    def data_folder(self, node: int, scratch: Path) -> Path:
        """A stopped node's data. On Docker it is a copy, made in `scratch`."""
        for state in "running", "paused":
            self._refuse([node], state, "stop")
        return self.hosts.data_folder(node_name(node), scratch)

    def kill(self, *nodes: int) -> None:
        """SIGKILL."""
        self._apply(self.hosts.kill, self._names(nodes), "running", "paused")

    def stop(self, *nodes: int) -> None:
        """SIGTERM, and SIGKILL for a node that ignores it."""
        self._apply(self.hosts.stop, self._names(nodes), "running", "paused")

    def wipe(self, *nodes: int) -> None:
        """Kill, and delete all but keys and settings."""
        self.kill(*nodes)
        self._apply(self.hosts.erase, self._names(nodes), "stopped")

    def damage(self, *nodes: int, seed: int = 0, ruin: bool = False) -> None:
        """Garble some pages of the data, or to `ruin` it all of them, whether the nodes run or not."""
        self._current()
        for name in self._names(nodes):
            self.hosts.damage(name, seed, ruin=ruin)

    def set_disk_full(self, *nodes: int, full: bool) -> None:
        """Make running nodes' writes fail, until this is undone or they are restarted."""
        self._refuse(nodes, "stopped", "start")
        for name in self._names(nodes):
            self.hosts.set_disk_full(name, full=full)

    def set_clock(self, ahead_s: int, *nodes: int) -> None:
        """Step these nodes' clocks to so far from the true time. The plan must have had `own_clocks`."""
        for home in map(self._layout.home, self._names(nodes)):
            if not harm.clock_variables(home):
                raise NetworkError("this testnet's nodes share this machine's clock; plan it with own_clocks")
            harm.set_clock(home, ahead_s)

    def pause(self, *nodes: int) -> None:
        """Freeze, with every connection left open."""
        self._refuse(nodes, "stopped", "start")
        self._apply(self.hosts.pause, self._names(nodes), "running")

    def resume(self, *nodes: int) -> None:
        self._refuse(nodes, "stopped", "start")
        self._apply(self.hosts.resume, self._names(nodes), "paused")

    def start(self, *nodes: int) -> None:
        """Start stopped nodes, and wait until their APIs answer. To be ready they may need other nodes."""
        self._refuse(nodes, "paused", "resume")
        with self._layout.locked():
            self._enforce(self._current())
        self._apply(self.hosts.start, self._names(nodes), "stopped")
        for node in nodes:
            self._wait(node_name(node), partial(self._answers, node), "does not answer", TIMEOUT_S)

    def wait_ready(self, *nodes: int, timeout_s: float = TIMEOUT_S) -> None:
        """Wait until these nodes, or all but stopped spares, have caught up, and the validators sign."""
        if not nodes:
            presence = self.hosts.presence()
            wanted = (not node.spare or presence[node.name].state != "stopped" for node in self.nodes)
            nodes = tuple(compress(range(len(self.nodes)), wanted))
        self._refuse(nodes, "paused", "resume")
        for node in nodes:
            self._wait(node_name(node), partial(self._is_ready, node), "is not ready", timeout_s, nodes)

    def partition(self, *groups: Iterable[int]) -> None:
        """Cut the links between groups, and repair all others. Nodes in no group make one more."""
        side: dict[int, int] = {}
        for index, group in enumerate(groups):
            for node in group:
                if side.setdefault(node, index) != index:
                    raise NetworkError(f"node {node} is in two groups; name each node once")
        self._names(side)
        if len({side.get(node) for node in range(len(self.nodes))}) < 2:
            raise NetworkError("that leaves every node in one group; name two sides, such as 0,1 2,3")
        self._change_links(lambda link: replace(link, cut=side.get(link.one) != side.get(link.other)))

    def slow(self, delay_ms: int, *nodes: int) -> None:
        """Delay each direction of these nodes' links, or of all links, by `delay_ms`."""
        self._names(nodes)
        if not isinstance(delay_ms, int) or not 0 <= delay_ms <= MAX_DELAY_MS:
            raise NetworkError(f"a delay is a whole number of milliseconds, from 0 to {MAX_DELAY_MS}")
        self._change_links(
            lambda link: (
                replace(link, delay_ms=delay_ms) if not nodes or {link.one, link.other} & {*nodes} else link
            )
        )

    def heal(self) -> None:
        """End the partition and every delay."""
        self._change_links(lambda link: Link(link.one, link.other))

    def down(self) -> None:
        """End every member for good. The directory keeps the logs."""
        with self._layout.locked():
            record = self._layout.load()
            if record.node_ids == self._record.node_ids:
                uninterrupted(self.hosts.destroy)
                self._layout.save(replace(record, down=True))

    def _names(self, nodes: Iterable[int]) -> list[str]:
        unique = list(dict.fromkeys(nodes))
        for node in unique:
            if node not in range(len(self.nodes)):
                raise NetworkError(
                    f"there is no node {node}; this testnet has nodes 0 to {len(self.nodes) - 1}"
                )
        return [node_name(node) for node in unique]

    def _current(self) -> Record:
        record = self._layout.load()
        if record.down or record.node_ids != self._record.node_ids:
            raise NetworkError(
                f"the testnet in {self.directory} is down; `refundnet testnet up` makes a new one"
            )
        return record

    def _refuse(self, nodes: Sequence[int], state: State, remedy: str) -> None:
        self._current()
        presence = self.hosts.presence()
        for name in self._names(nodes):
            if presence[name].state == state:
                raise NetworkError(f"{name} is {state}; {remedy} it first")

    def _apply(self, action: Callable[[Sequence[str]], None], names: list[str], *states: State) -> None:
        with self._layout.locked():
            self._current()
            presence = self.hosts.presence()
            if chosen := [name for name in names if presence[name].state in states]:
                uninterrupted(partial(action, chosen))

    def _change_links(self, change: Callable[[Link], Link]) -> None:
        with self._layout.locked():
            record = self._current()
            changed = replace(record, links=tuple(map(change, record.links)))
            if record.direct and changed != record:
                raise NetworkError("this testnet has direct links, which cannot be cut or slowed")
            self._layout.save(changed)
            self._enforce(changed)

    def _enforce(self, record: Record) -> None:
        """Make the relay run, which it may not after a reboot, with the record's faults."""
        ports = [(self._ports.link(*way), link) for link in record.links for way in link.directions]
        cut = [port for port, link in ports if link.cut]
        delay_ms = {port: link.delay_ms for port, link in ports if link.delay_ms}

        def accepted() -> bool:
            try:
                set_faults(self._ports.control, cut, delay_ms)
            except OSError:
                return False
            return True

        if self.hosts.presence()[RELAY].state == "stopped":
            uninterrupted(partial(self.hosts.start, [RELAY]))
        self._wait(RELAY, accepted, "does not answer", TIMEOUT_S)

    def _answers(self, node: int) -> bool:
        return probe(self._ports.api(node)) is not None

    def _is_ready(self, node: int) -> bool:
        answer = probe(self._ports.api(node))
        return answer is not None and answer.ready

    def _wait(
        self,
        name: str,
        done: Callable[[], bool],
        complaint: str,
        timeout_s: float,
        needed: Sequence[int] = (),
    ) -> None:
        """Wait for `done`, but fail at once if this member, or another that is needed, has stopped."""
        started = checked = time.monotonic()
        watched = [name, *self._names(needed), *([RELAY] if needed and not self._record.direct else [])]
        while not done():
            if time.monotonic() - checked > _PRESENCE_POLL_S:
                presence, checked = self.hosts.presence(), time.monotonic()
                for member in watched:
                    if presence[member].state == "stopped":
                        raise NetworkError(f"{member} has stopped; {self._last_words(member)}")
            if time.monotonic() - started > timeout_s:
                raise NetworkError(f"{name} {complaint} after {timeout_s:g} s; {self._last_words(name)}")
            time.sleep(_POLL_S)

    def _last_words(self, name: str) -> str:
        lines = self.hosts.log(name).strip().splitlines()
        return f"its log ends: {lines[-1][:500]}" if lines else "its log is empty"
