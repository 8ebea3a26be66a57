"""etcd's best rate of writes: three members on loopback, with its default settings, so synced.

A gRPC library in Python would take more of the shared cores than etcd does. So this writes the HTTP/2
frames itself, and counts writes by how far etcd's own revision has moved.
"""

import shutil
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from typing import Any

import httpx

from refundnet_testnet.bench.market import BATCH
from refundnet_testnet.bench.rig import Figures
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.network.ports import LOOPBACK, claim_ports

_MEMBERS = 3
_PATIENCE_S = 60
# Key and value together: the size of a singly signed refund, and of one among a hundred.
_SINGLE_BYTES, _BATCHED_BYTES, _KEY_BYTES = 220, 70, 16
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GO_AWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_FRAME = struct.Struct(">BHBBI")
_numbers = count()


def is_installed() -> bool:
    return shutil.which("etcd") is not None


def measure(duration_s: float, quick: bool) -> Figures:
    """The best of several numbers of requests in flight, all sent to the leader."""
    with _cluster() as port:
        depths = [512] if quick else [64, 256, 1024, 4096]
        single = max(_requests_per_s(port, b"Put", _put, depth, duration_s) for depth in depths)
        depths = [32] if quick else [8, 32, 128]
        batched = max(_requests_per_s(port, b"Txn", _transaction, depth, duration_s / 2) for depth in depths)
        version = _status(port)["version"]
    return {
        "etcd_per_s": round(single),
        "etcd_batched_per_s": round(batched * BATCH),
        "etcd_version": version,
    }


@contextmanager
def _cluster() -> Iterator[int]:
    """Gives the leader's port."""
    with claim_ports(_MEMBERS) as ports, tempfile.TemporaryDirectory() as folder, ExitStack() as members:
        peers = [f"http://{LOOPBACK}:{ports.p2p(number)}" for number in range(_MEMBERS)]
        for number, peer in enumerate(peers):
            client = f"http://{LOOPBACK}:{ports.api(number)}"
            flags = {
                "name": number,
                "data-dir": f"{folder}/{number}",
                "listen-client-urls": client,
                "advertise-client-urls": client,
                "listen-peer-urls": peer,
                "initial-advertise-peer-urls": peer,
                "initial-cluster": ",".join(f"{name}={url}" for name, url in enumerate(peers)),
            }
            command = ["etcd", *(f"--{name}={value}" for name, value in flags.items())]
            member = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            members.enter_context(member)
            members.callback(member.kill)
        yield _leader([ports.api(number) for number in range(_MEMBERS)])


def _leader(ports: list[int]) -> int:
    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        for port in ports:
            with suppress(httpx.HTTPError):
                if (status := _status(port)).get("leader") == status["header"]["member_id"]:
                    return port
        time.sleep(0.1)
    raise NetworkError(f"etcd chose no leader within {_PATIENCE_S} s; run the other parts by name")


def _status(port: int) -> Any:
    url = f"http://{LOOPBACK}:{port}/v3/maintenance/status"
    return httpx.post(url, json={}, timeout=_PATIENCE_S, trust_env=False).raise_for_status().json()


def _requests_per_s(
    port: int, method: bytes, make: Callable[[], bytes], depth: int, duration_s: float
) -> float:
    before = int(_status(port)["header"]["revision"])
    try:
        with socket.create_connection((LOOPBACK, port), _PATIENCE_S) as connection:
            calls, started = _Calls(connection, method), time.monotonic()
            while time.monotonic() - started < duration_s:
                calls.fill(make, depth)
                calls.read()
            while calls.open:
                calls.read()
            elapsed_s = time.monotonic() - started
    except OSError as error:
        raise NetworkError(f"etcd failed under load: {error}") from None
    return (int(_status(port)["header"]["revision"]) - before) / elapsed_s


class _Calls:
    """Unary gRPC calls of one method, on one connection."""

    def __init__(self, connection: socket.socket, method: bytes) -> None:
        self.open = 0
        self._connection = connection
        self._streams = count(1, 2)
        self._window_bytes = 65_535
        self._received = bytearray()
        named = {
            b":path": b"/etcdserverpb.KV/" + method,
            b":authority": b"etcd",
            b"content-type": b"application/grpc",
        }
        # HPACK: POST and http, then fields that the first call puts in the table and the others refer to.
        first = b"".join(b"@%c%s%c%s" % (len(name), name, len(value), value) for name, value in named.items())
        self._headers, self._later_headers = b"\x83\x86" + first, b"\x83\x86\xc0\xbf\xbe"
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        room = _frame(_WINDOW_UPDATE, 0, 0, (1 << 30).to_bytes(4))
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _frame(_SETTINGS, 0, 0, b"") + room)

    def fill(self, make: Callable[[], bytes], depth: int) -> None:
        frames: list[bytes] = []
        while self.open < depth and len(message := make()) + 5 <= self._window_bytes:
            stream, data = next(self._streams), len(message).to_bytes(5) + message
            frames += (
                _frame(_HEADERS, _END_HEADERS, stream, self._headers),
                _frame(_DATA, _END_STREAM, stream, data),
            )
            self._headers = self._later_headers
            self._window_bytes -= len(data)
            self.open += 1
        self._connection.sendall(b"".join(frames))

    def read(self) -> None:
        if not (data := self._connection.recv(1 << 20)):
            raise ConnectionResetError("it closed the connection")
        received, at = self._received, 0
        received += data
        while at + _FRAME.size <= len(received):
            high, low, kind, flags, stream = _FRAME.unpack_from(received, at)
            start = at + _FRAME.size
            if (end := start + (high << 16) + low) > len(received):
                break
            at = end
            if kind == _HEADERS:
                self.open -= flags & _END_STREAM
            elif kind == _WINDOW_UPDATE and not stream:
                self._window_bytes += int.from_bytes(received[start:end])
            elif kind in (_SETTINGS, _PING) and not flags & _ACK:
                self._connection.sendall(
                    _frame(kind, _ACK, 0, bytes(received[start:end]) if kind == _PING else b"")
                )
            elif kind == _GO_AWAY or (kind == _RESET and any(received[start:end])):
                raise ConnectionResetError("it refused a call")
        del received[:at]


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return _FRAME.pack(0, len(payload), kind, flags, stream) + payload


def _field(number: int, data: bytes) -> bytes:
    """A protobuf field of under 16 KB."""
    length = bytes([len(data)] if len(data) < 128 else [len(data) & 127 | 128, len(data) >> 7])
    return bytes([number << 3 | 2]) + length + data


_KEY_START = _field(1, bytes(_KEY_BYTES))[:-_KEY_BYTES]
_VALUE, _SMALL_VALUE = (_field(2, bytes(size - _KEY_BYTES)) for size in (_SINGLE_BYTES, _BATCHED_BYTES))
_PUT_BYTES = len(_KEY_START) + _KEY_BYTES + len(_SMALL_VALUE)
# A transaction's `success`, holding a `request_put`, up to the key.
_OPERATION_START = _field(2, _field(2, bytes(_PUT_BYTES)))[:-_PUT_BYTES] + _KEY_START


def _put() -> bytes:
    return _KEY_START + next(_numbers).to_bytes(_KEY_BYTES) + _VALUE


def _transaction() -> bytes:
    return b"".join(
        [_OPERATION_START + next(_numbers).to_bytes(_KEY_BYTES) + _SMALL_VALUE for _ in range(BATCH)]
    )
