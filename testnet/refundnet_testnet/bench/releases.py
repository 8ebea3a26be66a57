"""An installed release. Its own code prepares and runs its validators, and this process offers the load."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import psutil

from refundnet_testnet.bench.rig import Figures, measure
from refundnet_testnet.errors import NetworkError

_HOST = Path(__file__).with_name("host.py")


class Release:
    def __init__(self, name: str, python: Path, host: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
        self.name = name
        self._python, self._host, self._errors = python, host, errors
        self._apis: list[str] = []
        self.version: str = self._ask("version")

    def start(self, singles: int, batched: int = 0) -> None:
        """Start four validators, with trades for this many refunds."""
        self._apis = self._ask("start", singles, batched)

    def rewind(self) -> None:
        """Undo every refund since the first call, so that its trade can be refunded again."""
        self._ask("rewind")

    def stop(self) -> None:
        self._ask("stop")

    def measure(
        self, refunds: int, per_s: float, per_signature: int = 1, p99_limit_s: float | None = None
    ) -> Figures:
        operations = self._ask("sign", refunds, per_signature)
        processes = [psutil.Process(pid) for pid in self._ask("pids") if pid]
        return measure(self._apis, processes, operations, per_s, per_signature, p99_limit_s)

    def disk(self, refunds: int) -> Figures:
        figures: Figures = self._ask("disk", refunds)
        return figures

    def _ask(self, command: str, *arguments: int) -> Any:
        assert self._host.stdin and self._host.stdout
        try:
            self._host.stdin.write(json.dumps([command, *arguments]).encode() + b"\n")
            self._host.stdin.flush()
            return json.loads(self._host.stdout.readline())
        except (BrokenPipeError, ValueError):
            self._errors.seek(0)
            lines = self._errors.read().decode(errors="replace").splitlines() or ["it gave no answer"]
            raise NetworkError(f"{self._python} could not run refundnet's benchmark: {lines[-1]}") from None


@contextmanager
def installed(python: Path, name: str = "this release") -> Iterator[Release]:
    """The release that this interpreter imports. Its network ends with the block, or with this process."""
    with tempfile.TemporaryFile() as errors:
        # -I keeps our folders and variables off its import path.
        host = subprocess.Popen(
            [python, "-I", _HOST], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
        )
        try:
            yield Release(name, python, host, errors)
        finally:
            with suppress(BrokenPipeError):
                host.communicate()
