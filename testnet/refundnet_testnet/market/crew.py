"""The agents' processes: one for each key, so that any of them can be killed alone."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterable
from multiprocessing.process import BaseProcess
from pathlib import Path

from refundnet.rails.evm import Issuer
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.market.cast import Role
from refundnet_testnet.market.desk import Desk
from refundnet_testnet.market.errands import run_errands
from refundnet_testnet.market.roles import PATIENCE, make_agent


class Crew:
    """Processes are forked from one that has imported the libraries, which takes seconds of CPU."""

    def __init__(self, desks: Iterable[Desk]) -> None:
        self.desks = {desk.name: desk for desk in desks}
        self._processes: dict[str, BaseProcess] = {}
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([__name__])

    @property
    def busy(self) -> list[str]:
        """Those that have errands left, since they last started."""
        return [name for name, desk in self.desks.items() if not _rest_file(desk).exists()]

    def start(self, name: str) -> None:
        process = self._context.Process(target=_work, args=(self.desks[name],), name=name, daemon=True)
        process.start()
        self._processes[name] = process

    def kill(self, name: str) -> None:
        """SIGKILL."""
        process = self._processes.pop(name)
        process.kill()
        process.join()
        process.close()
        _rest_file(self.desks[name]).unlink(missing_ok=True)

    def check(self) -> None:
        """Raises if a process has ended by itself, which a restart would hide."""
        for name, process in self._processes.items():
            if not process.is_alive():
                last_words = _log_file(self.desks[name]).read_text().strip().rpartition("\n")[2]
                raise NetworkError(f"{name} has stopped by itself; its log ends: {last_words[:500]}")

    def close(self) -> None:
        for name in list(self._processes):
            self.kill(name)


def _work(desk: Desk) -> None:
    # Ctrl-C reaches every process of the terminal, and it is for the market to end its agents.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with _log_file(desk).open("a") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("refundnet").setLevel(logging.INFO)
    logging.getLogger("refundnet").info("%s starts", desk.name)
    if desk.part.role is Role.ISSUER:
        _rest_file(desk).touch()
        Issuer(desk.client, desk.rail, desk.directory.folder / "reserve.db", patience=PATIENCE).run()
    with make_agent(desk).running():
        run_errands(desk)
        _rest_file(desk).touch()
        threading.Event().wait()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _log_file(desk: Desk) -> Path:
    return desk.directory.folder / "logs" / f"{desk.name}.log"


def _rest_file(desk: Desk) -> Path:
    return desk.directory.folder / "resting" / desk.name
