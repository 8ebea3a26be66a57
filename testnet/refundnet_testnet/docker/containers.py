"""Runs a network's members as the containers of one Compose project.

Compose only creates them. After that they are found by the project's label, which is quicker, and which
still works when the Compose file has been edited or lost.
"""

import time
from collections.abc import Sequence
from pathlib import Path

from refundnet_testnet.docker.compose import COMPOSE_NAME
from refundnet_testnet.docker.engine import compose_command, docker, run
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.hosts import LOG_TAIL_LINES, RELAY, STOPPED, Presence, node_name

_SERVICE = "com.docker.compose.service"
_ENTRY = ("python", "-m", "refundnet_testnet.docker.entry")
_UP_TIMEOUT_S = 600
_FREEZE_ATTEMPTS = 30
_FREEZE_RETRY_S = 0.2


class Containers:
    def __init__(self, project: str, directory: Path, nodes: int) -> None:
        self._project = project
        self._label = f"com.docker.compose.project={project}"
        self._directory = directory
        self._members = [RELAY, *map(node_name, range(nodes))]

    def create(self, names: Sequence[str]) -> None:
        chosen = ["--project-name", self._project, "--file", str(self._directory / COMPOSE_NAME)]
        run([*compose_command(), *chosen, "up", "--no-start"], _UP_TIMEOUT_S)
        self.start(names)

    def destroy(self) -> None:
        containers = self._containers()
        try:
            for name in containers.keys() & self._members:
                self._log_file(name).parent.mkdir(exist_ok=True)
                self._log_file(name).write_text(_logs(containers[name], "all"))
        finally:
            self._remove("container", ["--all"], ["--force", "--volumes"])
            self._remove("volume", [], [])
            self._remove("network", [], [])

    def presence(self) -> dict[str, Presence]:
        found = dict.fromkeys(self._members, STOPPED)
        if containers := self._containers():
            states = docker("inspect", "--format", "{{.State.Status}} {{.State.Pid}}", *containers.values())
            for name, (state, pid) in zip(containers, map(str.split, states.splitlines()), strict=True):
                if state in ("running", "paused"):
                    found[name] = Presence("paused" if state == "paused" else "running", int(pid))
        return found

    def start(self, names: Sequence[str]) -> None:
        docker("start", *self._ids(names))

    def stop(self, names: Sequence[str]) -> None:
        docker("stop", *self._ids(names))

    def kill(self, names: Sequence[str]) -> None:
        containers = self._ids(names)
        docker("kill", *containers)
        docker("wait", *containers)

    def pause(self, names: Sequence[str]) -> None:
        for container in self._ids(names):
            _freeze(container)

    def resume(self, names: Sequence[str]) -> None:
        docker("unpause", *self._ids(names))

    def erase(self, names: Sequence[str]) -> None:
        for name in names:
            self._run_beside(name, "erase")

    def damage(self, name: str, seed: int, *, ruin: bool) -> None:
        self._run_beside(name, "ruin" if ruin else "damage", str(seed))

    def set_disk_full(self, name: str, *, full: bool) -> None:
        docker("exec", *self._ids([name]), *_ENTRY, "fill" if full else "make-room")

    def data_folder(self, name: str, scratch: Path) -> Path:
        [container] = self._ids([name])
        (scratch / name).mkdir(parents=True)
        docker("cp", f"{container}:/var/lib/refundnet/data", scratch.absolute() / name)
        return scratch / name / "data"

    def log(self, name: str) -> str:
        if container := self._containers().get(name):
            return _logs(container, str(LOG_TAIL_LINES))
        saved = self._log_file(name).read_text() if self._log_file(name).exists() else ""
        return "\n".join(saved.splitlines()[-LOG_TAIL_LINES:])

    def _run_beside(self, name: str, *words: str) -> None:
        """In a container of its own that has the node's volume, since the node's may be stopped."""
        [container] = self._ids([name])
        image = docker("inspect", "--format", "{{.Image}}", container)
        options = ["--rm", "--network=none", f"--label={self._label}", f"--volumes-from={container}"]
        docker("run", *options, image, *_ENTRY, *words)

    def _log_file(self, name: str) -> Path:
        return self._directory / "logs" / f"{name}.log"

    def _containers(self) -> dict[str, str]:
        """Container ids by member."""
        columns = '{{.Label "' + _SERVICE + '"}} {{.ID}}'
        filters = [f"--filter=label={self._label}", f"--filter=label={_SERVICE}"]
        return dict(map(str.split, docker("ps", "--all", *filters, "--format", columns).splitlines()))

    def _ids(self, names: Sequence[str]) -> list[str]:
        containers = self._containers()
        for name in names:
            if name not in containers:
                raise NetworkError(
                    f"{name} has no container; run `docker compose up --detach` in {self._directory}"
                )
        return [containers[name] for name in names]

    def _remove(self, kind: str, list_options: list[str], remove_options: list[str]) -> None:
        if found := docker(kind, "ls", "--quiet", *list_options, f"--filter=label={self._label}").split():
            docker(kind, "rm", *remove_options, *found)


def _freeze(container: str) -> None:
    """On a busy machine Docker gives up if a process, such as a health check, is slow to freeze."""
    for attempts_left in reversed(range(_FREEZE_ATTEMPTS)):
        try:
            docker("pause", container)
            return
        except NetworkError as error:
            if not attempts_left or "unable to freeze" not in str(error):
                raise
        time.sleep(_FREEZE_RETRY_S)


def _logs(container: str, lines: str) -> str:
    done = run(["docker", "logs", "--tail", lines, container])
    return done.stdout + done.stderr
