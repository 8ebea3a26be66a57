"""One node as a process: what is opened in which order, and which faults it outlives.

After a fault nothing in memory can be trusted. So the node runs in incarnations, each of which opens
everything afresh, as a restart would. A full disk and damaged data end only the incarnation. Any other fault
ends the process.
"""

import errno
import gc
import shlex
import shutil
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import anyio.to_thread
import structlog
import trio

from refundnet import dashboard
from refundnet.api import create_app
from refundnet.api.access_control import AccessControl
from refundnet.errors import RefundnetError
from refundnet.files.genesis import load_genesis
from refundnet.files.keys import Key
from refundnet.server import backup
from refundnet.server.access import Access, load_access
from refundnet.server.event_logging import EventLogger
from refundnet.server.home import Home, HomeError
from refundnet.server.peer_access import PeerAccess
from refundnet.server.repair import Repair, discard_new_copy, install
from refundnet.server.runtime import NodeStopped, Runtime, now_ms
from refundnet.server.scrubbing import watch_for_damage
from refundnet.server.service import Service
from refundnet.server.settings import Settings
from refundnet.server.storage import Damaged, NoRoom, SqliteStore, StorageError
from refundnet.server.transport.discovery import Discovery
from refundnet.server.transport.mesh import Mesh
from refundnet.web.http import HttpServer
from refundnet.web.listeners import allow_open_files, listen
from refundnet.web.logs import logging_to
from refundnet_protocol.keys import to_did
from refundnet_protocol.replica import Diverged, KeyInUse, Output, WrongStore
from refundnet_protocol.signature_vectors import library_fault

__all__ = ["NodeStopped", "run_node"]

# With less, an incarnation would fill the disk again at once.
MIN_FREE_BYTES = 16 << 20
# The pause between incarnations doubles up to this, while each one ends sooner than that.
_LONGEST_PAUSE_S = 8.0
_FIRST_PAUSE_S = 0.5
_REPAIR_POLL_S = 0.2

log = structlog.get_logger()


def run_node(home: Home, settings: Settings) -> None:
    """Returns on SIGTERM or SIGINT. The caller holds the home's lock.

    Raises `NodeStopped` if the node ran and stopped itself, and another error if it could not start.
    """
    if home.key_in_use_file.exists():
        raise HomeError(f"this node found its key in use on another; {_key_remedy(home)}")
    backup.discard_compacted(home)
    if fault := library_fault():
        raise RefundnetError(fault)
    node = _Node(home, settings)
    allow_open_files()
    with logging_to(settings.log_level, settings.log_format):
        try:
            trio.run(node.run)
        except Exception as error:
            raise node.explain(_first_of(error)) from None
        log.info("stopped")


class _Node:
    def __init__(self, home: Home, settings: Settings) -> None:
        self._home = home
        self._settings = settings
        self._genesis, self._key = load_genesis(home.genesis_file), Key.load(home.key_file)
        self._access = load_access(settings)
        self._stopping = trio.Event()
        self._has_started = False
        self._lacks_room = False
        # The mark on the disk says the same, unless the disk had no room for it.
        self._suspects_damage = False

    async def run(self) -> None:
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:

            async def stop_on_signal() -> None:
                log.info("stopping", signal=signal.Signals(await anext(signals)).name)
                self._stopping.set()

            async with trio.open_nursery() as nursery:
                nursery.start_soon(stop_on_signal)
                await self._run_incarnations()
                nursery.cancel_scope.cancel()

    def explain(self, error: BaseException) -> Exception:
        """The error with which the process ends."""
        if isinstance(error, RefundnetError | WrongStore) and not self._has_started:
            return HomeError(str(error))
        ending = NodeStopped if self._has_started else HomeError
        if isinstance(error, KeyInUse):
            # Whatever restarts this node would otherwise bring the two together again.
            with suppress(OSError):
                self._home.key_in_use_file.write_text(f"{error}\n")
            cause = f"{error}; {_key_remedy(self._home)}"
        elif isinstance(error, MemoryError):
            cause = "the node ran out of memory; its data is unharmed, so give it more and start it again"
        elif isinstance(error, RefundnetError | Diverged | OSError):
            cause = str(error)
        else:
            log.error("stopped by a fault", exc_info=error)
            return ending(f"a fault in refundnet stopped the node: {error!r}; please report it with the log")
        log.error("stopped by a fault", cause=cause)
        return ending(cause)

    async def _run_incarnations(self) -> None:
        pause_s = _FIRST_PAUSE_S
        while not self._stopping.is_set():
            began = trio.current_time()
            try:
                await self._run_incarnation()
                continue
            except Exception as error:
                fault = _first_of(error)
                if not await self._outlives(fault):
                    raise
            if trio.current_time() - began > _LONGEST_PAUSE_S:
                pause_s = _FIRST_PAUSE_S
            await self._pause(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
            while shutil.disk_usage(self._data_disk()).free < MIN_FREE_BYTES and not self._stopping.is_set():
                self._note_no_room(fault)
                await self._pause(_FIRST_PAUSE_S)

    async def _outlives(self, fault: BaseException) -> bool:
        if isinstance(fault, NoRoom) or getattr(fault, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            self._note_no_room(fault)
            return True
        if isinstance(fault, Damaged):
            self._suspects_damage = True
            return True
        if isinstance(fault, RefundnetError | KeyInUse | MemoryError | WrongStore) or self._suspects_damage:
            return False
        # A damaged page can hide rows, which shows only as a wrong checkpoint or a broken assertion.
        self._suspects_damage = await self._find_damage() is not None
        return self._suspects_damage

    async def _run_incarnation(self) -> None:
        home = self._home
        # The last incarnation's objects were frozen along with the imports'.
        gc.unfreeze()
        if self._has_started:
            gc.collect()
        if aside := install(home):
            self._suspects_damage = False
            log.warning("repaired damaged data; have the disk looked at", set_aside=aside)
        if self._suspects_damage or home.read_damage() is not None:
            if damage := await self._find_damage():
                return await self._repair(damage)
            if self._stopping.is_set():
                return None
            self._suspects_damage = False
            log.warning("the data was taken for damaged, but a check of all of it finds it sound")
        discard_new_copy(home)
        with closing(self._open(home.database_file)) as store:
            runtime = Runtime(self._genesis, self._key, store, self._settings)
            return await self._serve(runtime, self._fail_on_damage)

    async def _repair(self, damage: Damaged) -> None:
        home = self._home
        repair = Repair(home, self._genesis, self._key.public)
        if self._settings.archive or repair.is_alone:
            role = "an archive" if self._settings.archive else "the only validator"
            raise StorageError(
                f"{damage}; this node is {role}, so it may hold the only copy, and has left it in place; "
                f"run `refundnet node restore BACKUP --home {shlex.quote(str(home.path))}`"
            )
        log.error("repairing damaged data", cause=damage, kept_signing_log=repair.kept_signing_log)
        try:
            with closing(self._open(home.repair_file)) as store:
                repair.seed(store)
                runtime = Runtime(self._genesis, self._key, store, self._settings, repairing=True)
                await self._serve(runtime, partial(_until_complete, repair, runtime))
                if not self._stopping.is_set():
                    repair.seal(store, runtime.replica.status(now_ms()).dag)
        except Damaged:
            discard_new_copy(home)
            raise

    async def _serve(self, runtime: Runtime, until: Callable[[], Awaitable[None]]) -> None:
        """Ends on a signal, when `until` returns, or by raising a fault."""
        with (
            listen(self._settings.api_listen, "api_listen") as api_socket,
            listen(self._settings.p2p_listen, "p2p_listen") as p2p_socket,
        ):
            runtime.observers += [EventLogger(runtime).observe, self._note_room]
            self._has_started = True
            ends = (self._stopping.wait, until)
            try:
                await _serve(runtime, self._key, self._home, self._access, api_socket, p2p_socket, ends)
            except Exception as error:
                raise _first_of(error) from None

    async def _fail_on_damage(self) -> None:
        raise await watch_for_damage(self._home, self._settings.check_every)

    async def _find_damage(self) -> Damaged | None:
        """Reads all of the data, and sets or clears the mark. A signal cuts it short."""
        found = None

        async def check() -> None:
            nonlocal found
            try:
                await anyio.to_thread.run_sync(backup.check_and_mark, self._home, abandon_on_cancel=True)
            except Damaged as error:
                found = error
            nursery.cancel_scope.cancel()

        if self._home.database_file.exists():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(check)
                await self._stopping.wait()
                nursery.cancel_scope.cancel()
        else:
            self._home.damage_file.unlink(missing_ok=True)
        return found

    def _open(self, path: Path) -> SqliteStore:
        return SqliteStore(path, self._genesis.network, self._key.public)

    def _data_disk(self) -> Path:
        return self._home.data_dir if self._home.data_dir.exists() else self._home.path

    async def _pause(self, seconds: float) -> None:
        with trio.move_on_after(seconds):
            await self._stopping.wait()

    def _note_no_room(self, fault: BaseException) -> None:
        if not self._lacks_room:
            log.error("waiting for room on the disk; nothing is lost", cause=fault)
        self._lacks_room = True

    def _note_room(self, stored: Output) -> None:
        if self._lacks_room and stored.writes:
            log.info("the disk has room again")
            self._lacks_room = False


async def _serve(
    runtime: Runtime,
    key: Key,
    home: Home,
    access: Access,
    api_socket: socket.socket,
    p2p_socket: socket.socket,
    ends: tuple[Callable[[], Awaitable[None]], ...],
) -> None:
    settings, network = runtime.settings, runtime.genesis.network
    service = Service(runtime, home.evidence_dir)
    own = settings.p2p_advertise or settings.p2p_listen
    discovery = (
        Discovery(key, network, runtime.is_validator, own, home.peers_file) if settings.discover else None
    )
    mesh = Mesh(key.seed, network, runtime, settings.max_peers, discovery, PeerAccess(runtime).admits)
    app = create_app(service, dashboard.ROUTERS)
    access_control = AccessControl(app, settings, access.token, service.counters.count_response)
    server = HttpServer(access_control, access.tls, service.counters.count_cut)
    # What the imports made lives for ever. Scanning it again would pause consensus for nothing.
    gc.freeze()
    gc.enable()
    _log_start(runtime, access)
    stop, faults = trio.Event(), list[Exception]()

    async def stop_after(work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            faults.append(error)
            runtime.fail(error)
        # The requests under way are told, so that their agents move to another node at once.
        service.stop()
        stop.set()

    async with trio.open_nursery() as nursery:
        for work in (
            *ends,
            partial(runtime.run, mesh),
            runtime.workers.run,
            partial(service.evidence.run, mesh),
        ):
            nursery.start_soon(stop_after, work)
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(p2p_socket))
        nursery.start_soon(mesh.run, [listener], settings.peers)
        await server.run(api_socket, stop)
        nursery.cancel_scope.cancel()
    if faults:
        raise faults[0]


async def _until_complete(repair: Repair, runtime: Runtime) -> None:
    while not repair.is_complete(runtime.replica.status(now_ms()), trio.current_time()):
        await trio.sleep(_REPAIR_POLL_S)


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


def _key_remedy(home: Home) -> str:
    return (
        f"stop all but one of them, or replace the key if it was stolen; then delete {home.key_in_use_file} "
        "to start this one"
    )


def _first_of(error: BaseException) -> BaseException:
    """The fault itself, and not a task's complaint that the node had met one."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error.__cause__ if isinstance(error, NodeStopped) and error.__cause__ else error
