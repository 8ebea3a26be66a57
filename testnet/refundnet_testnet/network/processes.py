"""Runs a network's members as processes that outlive the command that started them.

A pid is believed only while that process has the member's own arguments, which name its home or its ports.
So a pid that the system has given to another program is never signalled.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from refundnet.server.home import Home
from refundnet_testnet import harm
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.hosts import LOG_TAIL_LINES, RELAY, STOP_GRACE_S, STOPPED, Presence, node_name
from refundnet_testnet.network.layout import Layout, Record
from refundnet_testnet.network.wiring import relay_arguments

_LOG_TAIL_BYTES = 64 * 1024
_SIGNAL_TIMEOUT_S = 60


class Processes:
    def __init__(self, layout: Layout, record: Record) -> None:
        self._layout = layout
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        # -P keeps the caller's working directory off the import path.
        self._arguments = {RELAY: ["-P", *relay_arguments(record)]}
        for name in map(node_name, range(len(record.node_ids))):
            self._arguments[name] = ["-P", "-m", "refundnet", "node", "run", "--home", str(layout.home(name))]

    def create(self, names: Sequence[str]) -> None:
        self.start(names)

    def destroy(self) -> None:
        self.stop(list(self._arguments))
        shutil.rmtree(self._layout.pid_file(RELAY).parent, ignore_errors=True)

    def presence(self) -> dict[str, Presence]:
        found = dict.fromkeys(self._arguments, STOPPED)
        for name in found:
            for process in self._find([name]):
                found[name] = Presence("paused" if _is_paused(process) else "running", process.pid)
        return found

    def start(self, names: Sequence[str]) -> None:
        # Variables meant for the user's own node would override every member's settings.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("REFUNDNET_")}
        for name in names:
            log_file, pid_file = self._layout.log_file(name), self._layout.pid_file(name)
            log_file.parent.mkdir(exist_ok=True)
            pid_file.parent.mkdir(exist_ok=True)
            with log_file.open("ab") as log, pid_file.open("w") as pid:
                child = subprocess.Popen(
                    [sys.executable, *self._arguments[name]],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=environment | harm.clock_variables(self._layout.home(name)),
                    start_new_session=True,
                )
                pid.write(f"{child.pid}\n")
            self._children[child.pid] = child
            # The system shows a new process's arguments a moment after it starts.
            while child.poll() is None and not self._find([name]):
                time.sleep(0.002)

    def stop(self, names: Sequence[str]) -> None:
        processes = self._find(names)
        _send(processes, signal.SIGTERM)
        _send(processes, signal.SIGCONT)
        if not _wait(processes, self._has_ended, STOP_GRACE_S):
            _insist(processes, signal.SIGKILL, self._has_ended)

    def kill(self, names: Sequence[str]) -> None:
        _insist(self._find(names), signal.SIGKILL, self._has_ended)

    def pause(self, names: Sequence[str]) -> None:
        _insist(
            self._find(names), signal.SIGSTOP, lambda process: _is_paused(process) or self._has_ended(process)
        )

    def resume(self, names: Sequence[str]) -> None:
        _insist(self._find(names), signal.SIGCONT, lambda process: not _is_paused(process))

    def erase(self, names: Sequence[str]) -> None:
        for name in names:
            home = Home(self._layout.home(name))
            # The lock refuses if somebody has started this node by hand.
            with home.locked(), suppress(FileNotFoundError):
                home.lock_file.unlink()
                shutil.rmtree(home.data_dir)

    def damage(self, name: str, seed: int, *, ruin: bool) -> None:
        harm.damage(Home(self._layout.home(name)).database_file, seed, ruin=ruin)

    def set_disk_full(self, name: str, *, full: bool) -> None:
        for process in self._find([name]):
            harm.set_disk_full(process.pid, full=full)

    def data_folder(self, name: str, scratch: Path) -> Path:
        return Home(self._layout.home(name)).data_dir

    def log(self, name: str) -> str:
        if not self._layout.log_file(name).exists():
            return ""
        with self._layout.log_file(name).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-LOG_TAIL_LINES:])

    def _find(self, names: Sequence[str]) -> list[psutil.Process]:
        found = []
        for name in names:
            with suppress(FileNotFoundError, ValueError, OverflowError, psutil.Error):
                process = psutil.Process(int(self._layout.pid_file(name).read_text()))
                if process.cmdline()[1:] == self._arguments[name]:
                    found.append(process)
        return found

    def _has_ended(self, process: psutil.Process) -> bool:
        if child := self._children.get(process.pid):
            return child.poll() is not None
        try:
            # A zombie's other threads hold its ports and locks until they too have gone.
            return not process.is_running() or (
                process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
            )
        except psutil.NoSuchProcess:
            return True


def _is_paused(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_STOPPED
    except psutil.NoSuchProcess:
        return False


def _send(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        # psutil checks again that the pid has not changed hands.
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _wait(processes: list[psutil.Process], done: Callable[[psutil.Process], bool], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not all(map(done, processes)):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def _insist(
    processes: list[psutil.Process], number: signal.Signals, done: Callable[[psutil.Process], bool]
) -> None:
    _send(processes, number)
    if not _wait(processes, done, _SIGNAL_TIMEOUT_S):
        pids = ", ".join(str(process.pid) for process in processes if not done(process))
        raise NetworkError(f"{number.name} has had no effect on process {pids} for {_SIGNAL_TIMEOUT_S} s")
