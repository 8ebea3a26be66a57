"""Two releases side by side: release 1 from this repository's history, and the one under test."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.fixtures import PATIENCE_S

RELEASE_1_COMMIT = "d61458d"
_SOURCE_FOLDERS = ("protocol", "node", "testnet")
_REPOSITORY = Path(__file__).parents[2]


class Release:
    """Runs programs on one release's source, with this environment's dependencies."""

    def __init__(self, folder):
        self.variables = {"PYTHONPATH": os.pathsep.join(str(folder / name) for name in _SOURCE_FOLDERS)}
        found = self._python("-c", "import refundnet; print(refundnet.__file__)").stdout
        assert Path(found.strip()).is_relative_to(folder)

    def attempt(self, *words):
        """Runs `refundnet` with these words."""
        return self._python("-m", "refundnet", *words)

    def run(self, *words):
        """Like `attempt`, for a command that must succeed. Returns what it printed."""
        ran = self.attempt(*words)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def json(self, *words):
        return json.loads(self.run(*words, "--json"))

    @contextmanager
    def program(self, file, *words, output):
        """Runs a program that ends once its input is closed. It must succeed."""
        command = [sys.executable, "-P", file, *map(str, words)]
        with (
            output.open("w") as lines,
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=lines, env=self._environment()
            ) as process,
        ):
            try:
                yield process
                process.stdin.close()
                assert process.wait(PATIENCE_S) == 0
            finally:
                process.kill()

    def _python(self, *words):
        command = [sys.executable, "-P", *map(str, words)]
        return subprocess.run(
            command, capture_output=True, text=True, env=self._environment(), timeout=PATIENCE_S
        )

    def _environment(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("REFUNDNET_")}
        return inherited | self.variables


def this_release():
    return Release(_REPOSITORY)


def install_release_1(folder):
    if not shutil.which("git"):
        pytest.skip("release 1 comes from the repository's history, which needs git")
    command = ["git", "-C", _REPOSITORY, "archive", RELEASE_1_COMMIT, *_SOURCE_FOLDERS]
    archived = subprocess.run(command, capture_output=True)
    if archived.returncode:
        pytest.skip(f"this copy of the repository lacks release 1, which is commit {RELEASE_1_COMMIT}")
    subprocess.run(["tar", "-x", "-C", folder], input=archived.stdout, check=True)
    return Release(folder)
