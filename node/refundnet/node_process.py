"""One node as a process: what is opened in which order, and how it ends."""

import gc
import signal
import socket
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version

import structlog
import trio

from refundnet import dashboard
from refundnet.api import create_app
from refundnet.api.access_control import AccessControl
from refundnet.files.genesis import load_genesis
from refundnet.files.keys import Key
from refundnet.server.access import Access, load_access
from refundnet.server.event_logging import EventLogger
from refundnet.server.home import Home
from refundnet.server.http import HttpServer
from refundnet.server.listeners import allow_open_files, listen
from refundnet.server.logs import configure_logging
from refundnet.server.runtime import NodeStopped, Runtime, now_ms
from refundnet.server.service import Service
from refundnet.server.settings import Settings
from refundnet.server.storage import SqliteStore, StorageError
from refundnet.server.transport.discovery import Discovery
from refundnet.server.transport.mesh import Mesh
from refundnet_protocol.keys import to_did
from refundnet_protocol.replica import Diverged

__all__ = ["NodeStopped", "run_node"]

log = structlog.get_logger()


def run_node(home: Home, settings: Settings) -> None:
    """Returns on SIGTERM or SIGINT. The caller holds the home's lock."""
    genesis, key = load_genesis(home.genesis_file), Key.load(home.key_file)
    access = load_access(settings)
    allow_open_files()
    with (
        listen(settings.api_listen, "api_listen") as api_socket,
        listen(settings.p2p_listen, "p2p_listen") as p2p_socket,
        closing(SqliteStore(home.database_file, genesis.network, key.public)) as store,
    ):
        runtime = Runtime(genesis, key, store, settings)
        configure_logging(settings.log_level, settings.log_format)
        try:
            trio.run(_serve, runtime, key, home, access, api_socket, p2p_socket)
        except Exception as error:
            raise _explain(error) from None
    log.info("stopped")


async def _serve(
    runtime: Runtime,
    key: Key,
    home: Home,
    access: Access,
    api_socket: socket.socket,
    p2p_socket: socket.socket,
) -> None:
    settings, network = runtime.settings, runtime.genesis.network
    service = Service(runtime)
    runtime.observers.append(EventLogger(runtime).observe)
    own = settings.p2p_advertise or settings.p2p_listen
    discovery = (
        Discovery(key, network, runtime.is_validator, own, home.peers_file) if settings.discover else None
    )
    mesh = Mesh(key.seed, network, runtime, settings.max_peers, discovery)
    app = create_app(service, dashboard.ROUTERS)
    access_control = AccessControl(app, settings, access.token, service.counters.count_response)
    server = HttpServer(access_control, access.tls, service.counters.count_cut)
    # What the imports made lives for ever. Scanning it again would pause consensus for nothing.
    gc.freeze()
    gc.enable()
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        _log_start(runtime, access)
        stop, faults = trio.Event(), list[Exception]()

        async def stop_on_signal() -> None:
            log.info("stopping", signal=signal.Signals(await anext(signals)).name)
            service.stop()
            stop.set()

        async def run_until_fault() -> None:
            try:
                await runtime.run(mesh)
            except Exception as error:
                # The requests under way are told, so that their agents move to another node at once.
                faults.append(error)
                service.stop()
                stop.set()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(stop_on_signal)
            nursery.start_soon(run_until_fault)
            listener = trio.SocketListener(trio.socket.from_stdlib_socket(p2p_socket))
            nursery.start_soon(mesh.run, [listener], settings.peers)
            await server.run(api_socket, stop)
            nursery.cancel_scope.cancel()
    if faults:
        raise faults[0]


def _log_start(runtime: Runtime, access: Access) -> None:
    status, settings = runtime.replica.status(now_ms()), runtime.settings
    log.info(
        "started",
        version=version("refundnet"),
        network=runtime.genesis.network,
        role="follower" if status.validator is None else "validator",
        name=None if status.validator is None else runtime.replica.validators[status.validator].name,
        id=to_did(runtime.key),
        height=status.height,
        api=f"{'https' if access.tls else 'http'}://{settings.api_listen.host_port}",
        p2p=replace(settings.p2p_listen, key=runtime.key).multiaddr,
    )
    if not (settings.api_listen.is_loopback or (access.tls and access.token)):
        log.warning("the API listens beyond loopback, without TLS or without a token")


def _explain(error: BaseException) -> Exception:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, StorageError | Diverged):
        log.error("stopped by a fault", cause=error)
        return error if isinstance(error, StorageError) else NodeStopped(str(error))
    log.error("stopped by a fault", exc_info=error)
    return NodeStopped(f"a fault in refundnet stopped the node: {error!r}; please report it with the log")
