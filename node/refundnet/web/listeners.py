"""Listening sockets, bound before anything else starts so that a taken port is one clear line."""

import errno
import resource
import socket

from refundnet.errors import RefundnetError
from refundnet.web.addresses import Address

_BACKLOG = 512
# Room for every connection that the limits allow, so that clients cannot use up the peers' descriptors.
_OPEN_FILES = 4096


class ListenError(RefundnetError):
    pass


def listen(address: Address, setting: str) -> socket.socket:
    """Binds without SO_REUSEPORT. libp2p sets that, and two nodes could then share a port unnoticed."""
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
        family, _, _, _, where = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        both = address.host == "::" and socket.has_dualstack_ipv6()
        return socket.create_server(where[:2], family=family, backlog=_BACKLOG, dualstack_ipv6=both)
    except OSError as error:
        causes: dict[int | None, str] = {
            errno.EADDRINUSE: "is already in use; stop what listens there, or",
            errno.EADDRNOTAVAIL: "is not an address of this machine;",
            errno.EACCES: "is not open to this user;",
        }
        cause = causes.get(error.errno, f"cannot be listened on ({error.strerror});")
        raise ListenError(f"{address.host_port} {cause} change {setting}") from None


def allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def open_files_allowed() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _OPEN_FILES if soft == resource.RLIM_INFINITY else soft
