"""What a network needs from whatever runs its members. Processes and containers both provide it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

RELAY = "relay"
STOP_GRACE_S = 20
LOG_TAIL_LINES = 200

State = Literal["running", "paused", "stopped"]


class Presence(NamedTuple):
    state: State
    pid: int | None


STOPPED = Presence("stopped", None)


def node_name(number: int) -> str:
    return f"node{number}"


class Hosts(Protocol):
    """Members are named `node0`, `node1`, ... and `relay`. Each call returns once it has taken effect."""

    def create(self, names: Sequence[str]) -> None:
        """Make every member, and start these."""

    def destroy(self) -> None:
        """End every member, and leave their logs in the network's directory."""

    def presence(self) -> dict[str, Presence]: ...

    def start(self, names: Sequence[str]) -> None: ...

    def stop(self, names: Sequence[str]) -> None: ...

    def kill(self, names: Sequence[str]) -> None: ...

    def pause(self, names: Sequence[str]) -> None: ...

    def resume(self, names: Sequence[str]) -> None: ...

    def erase(self, names: Sequence[str]) -> None:
        """Delete all but the keys and settings of nodes that are stopped."""

    def damage(self, name: str, seed: int, *, ruin: bool) -> None:
        """See `harm.damage`."""

    def set_disk_full(self, name: str, *, full: bool) -> None:
        """For a running node. See `harm.set_disk_full`."""

    def data_folder(self, name: str, scratch: Path) -> Path:
        """A stopped node's data, which may be a copy made in `scratch`."""

    def log(self, name: str) -> str:
        """The last lines that a member wrote."""
