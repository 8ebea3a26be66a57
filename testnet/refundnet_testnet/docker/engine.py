"""Talks to Docker through its own command, so contexts, credentials and proxies work as the user set them."""

import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from refundnet_testnet.errors import NetworkError

_TIMEOUT_S = 120


def docker(*arguments: str | Path, timeout_s: float = _TIMEOUT_S) -> str:
    """What a `docker` command prints. A failure is a NetworkError with Docker's last words."""
    return run(["docker", *arguments], timeout_s).stdout.strip()


def run(command: Sequence[str | Path], timeout_s: float = _TIMEOUT_S) -> subprocess.CompletedProcess[str]:
    name = f"{command[0]} {command[1]}"
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout_s,
            # A second Ctrl-C must not reach a command that is cleaning up after the first.
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise NetworkError(f"`{name}` gave no answer in {timeout_s:g} s") from None
    except OSError as error:
        raise NetworkError(f"`{name}` cannot run: {error.strerror}") from None
    if done.returncode:
        lines = [line.strip() for line in (done.stderr or done.stdout).splitlines() if line.strip()]
        raise NetworkError(f"`{name}` failed: {' '.join(lines[-3:])}")
    return done


def has_image(name: str) -> bool:
    return bool(docker("images", "--quiet", "--", name))


@cache
def compose_command() -> list[str]:
    try:
        docker("compose", "version")
    except NetworkError:
        if shutil.which("docker-compose"):
            return ["docker-compose"]
        raise NetworkError("Docker Compose is not installed; install it, or leave out --docker") from None
    return ["docker", "compose"]


def why_unavailable() -> str | None:
    """None if a Docker engine answers, and otherwise the reason."""
    if shutil.which("docker") is None:
        return "Docker is not installed"
    try:
        docker("version", "--format", "{{.Server.Version}}", timeout_s=30)
    except NetworkError as error:
        return f"no Docker engine answers ({error})"
    return None
