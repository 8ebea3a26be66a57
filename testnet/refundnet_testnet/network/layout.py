"""A network's directory, and `testnet.json` in it, from which any later command learns what runs there."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from refundnet.files.documents import blaming, read_document, write_document
from refundnet.views.codec import from_json, to_json
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.network.ports import Ports

RECORD_FORMAT = 1
RECORD_NAME = "testnet.json"


@dataclass(frozen=True)
class Node:
    name: str
    validator: bool
    """Whether the genesis lists it."""
    spare: bool
    id: str
    api: str
    p2p: str
    home: Path
    key_file: Path


@dataclass(frozen=True)
class Account:
    id: str
    key_file: Path


@dataclass(frozen=True)
class Link:
    """Two nodes that connect. Each dials the other."""

    one: int
    other: int
    cut: bool = False
    delay_ms: int = 0

    @property
    def directions(self) -> tuple[tuple[int, int], ...]:
        return (self.one, self.other), (self.other, self.one)


@dataclass(frozen=True)
class Record:
    directory: str
    first_port: int
    validators: int
    node_ids: tuple[str, ...]
    arbiter_ids: tuple[str, ...]
    issuer_id: str | None
    links: tuple[Link, ...]
    direct: bool
    compose_project: str | None
    """None for a network of processes."""
    down: bool = False
    spares: int = 0

    @property
    def ports(self) -> Ports:
        return Ports(self.first_port)


@dataclass(frozen=True)
class Layout:
    directory: Path

    @property
    def record_file(self) -> Path:
        return self.directory / RECORD_NAME

    @property
    def genesis_file(self) -> Path:
        return self.directory / "genesis.json"

    @property
    def issuer_key_file(self) -> Path:
        return self.directory / "accounts" / "issuer.key"

    def arbiter_key_file(self, number: int) -> Path:
        return self.directory / "accounts" / f"arbiter{number}.key"

    def node_key_file(self, name: str) -> Path:
        """A private copy. On Docker others can read the key in the home, so commands refuse that one."""
        return self.directory / "accounts" / f"{name}.key"

    def home(self, name: str) -> Path:
        return self.directory / "nodes" / name

    def log_file(self, name: str) -> Path:
        return self.directory / "logs" / f"{name}.log"

    def pid_file(self, name: str) -> Path:
        return self.directory / "pids" / f"{name}.pid"

    def entries(self, docker: bool) -> list[Path]:
        """All that a network makes in the directory."""
        names = [
            "genesis.json",
            "accounts",
            "nodes",
            "logs",
            *(["compose.yaml", ".env"] if docker else ["pids"]),
        ]
        return [*(self.directory / name for name in names), self.record_file]

    def load(self) -> Record:
        if not self.record_file.exists():
            raise NetworkError(f"{self.directory} holds no testnet; start one with `refundnet testnet up`")
        document = read_document(self.record_file)
        with blaming(self.record_file):
            if document.pop("format", None) != RECORD_FORMAT:
                raise ValueError(f"this release reads only format {RECORD_FORMAT}; use the one that wrote it")
            record = from_json(Record, document)
        if not record.down and record.directory != str(self.directory):
            raise NetworkError(f"this testnet was started in {record.directory}, and works only from there")
        return record

    def save(self, record: Record) -> None:
        write_document(self.record_file, {"format": RECORD_FORMAT, **to_json(record)}, replace=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes commands on one directory take turns, across threads and processes."""
        with (self.directory / "testnet.lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
