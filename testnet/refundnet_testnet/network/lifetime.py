"""Brings a network up whole or not at all, and sees that a temporary one never outlives its owner."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from refundnet_testnet.docker.compose import write_compose
from refundnet_testnet.docker.engine import compose_command, why_unavailable
from refundnet_testnet.docker.image import ensure_image
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.hosts import RELAY
from refundnet_testnet.network.control import Network, uninterrupted
from refundnet_testnet.network.founding import Founding, make_room
from refundnet_testnet.network.layout import Layout
from refundnet_testnet.network.plan import Plan
from refundnet_testnet.network.ports import claim_ports
from refundnet_testnet.network.wiring import relay_arguments

# This watcher's input ends when its owner dies, for whatever reason. It imports nothing before then.
_WATCHDOG = """
import sys
if not sys.stdin.read():
    from refundnet_testnet.network import Network
    Network(sys.argv[1]).down()
"""


def _tell_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def up(plan: Plan, directory: Path | str, tell: Callable[[str], None] = _tell_stderr) -> Network:
    """Start a network that runs until its `down`, and return when it is ready. `tell` hears of slow steps."""
    with _started(plan, Path(directory), tell) as network:
        return network


@contextmanager
def running(
    plan: Plan | None = None, directory: Path | str | None = None, tell: Callable[[str], None] = _tell_stderr
) -> Iterator[Network]:
    """A ready network that ends with the block, or with this process. Its default directory goes too."""
    folder = Path(tempfile.mkdtemp(prefix="refundnet-") if directory is None else directory)
    try:
        with _started(plan or Plan(), folder, tell) as network:
            yield network
            network.down()
    finally:
        if directory is None and not _is_up(Layout(folder.resolve())):
            shutil.rmtree(folder)


def _is_up(layout: Layout) -> bool:
    return layout.record_file.exists() and not layout.load().down


@contextmanager
def _started(plan: Plan, directory: Path, tell: Callable[[str], None]) -> Iterator[Network]:
    """A ready network, which is taken down if the block fails or this process dies in it."""
    founding = Founding(plan)
    image = _image(tell) if plan.docker else None
    layout = Layout(directory.resolve())
    layout.directory.mkdir(parents=True, exist_ok=True)
    with claim_ports(plan.size) as ports:
        with layout.locked():
            make_room(layout, plan.docker)
            record = founding.record(layout, ports)
            layout.save(record)
        network = Network(layout.directory)
        with _guarded(network):
            with layout.locked():
                founding.write(layout, record)
                if image and record.compose_project:
                    published = [(ports.api(node), ports.p2p(node)) for node in range(plan.size)]
                    relay = relay_arguments(record)
                    write_compose(
                        layout.directory, record.compose_project, image, published, relay, ports.control
                    )
                first = [RELAY, *(node.name for node in network.nodes if not node.spare)]
                uninterrupted(partial(network.hosts.create, first))
            # Returns once the relay listens, and so holds the block of ports.
            network.heal()
            network.wait_ready()
            yield network


def _image(tell: Callable[[str], None]) -> str:
    if reason := why_unavailable():
        raise NetworkError(f"{reason}; leave out --docker to use processes")
    compose_command()
    return ensure_image(tell)


@contextmanager
def _guarded(network: Network) -> Iterator[None]:
    watchdog = subprocess.Popen(
        [sys.executable, "-P", "-c", _WATCHDOG, network.directory],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    dismissal = b""
    try:
        try:
            yield
        except BaseException:
            network.down()
            dismissal = b"done"
            raise
        dismissal = b"done"
    finally:
        watchdog.communicate(dismissal)
