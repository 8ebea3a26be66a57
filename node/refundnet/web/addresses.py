"""Where a node listens or is dialled, as a multiaddr or as HOST:PORT.

Only TCP addresses exist here. Parsing them does not need libp2p, which is slow to import.
"""

import ipaddress
import re
from dataclasses import dataclass, replace

import base58

from refundnet_protocol.genesis import Validator

# A libp2p peer id of an Ed25519 key is an identity multihash of the key's protobuf form.
_PEER_ID_PREFIX = bytes.fromhex("002408011220")
_KEY_BYTES = 32
_MULTIADDR = re.compile(r"/(ip4|ip6|dns|dns4|dns6)/([^/]+)/tcp/([^/]+)(?:/p2p/([^/]{1,64}))?/?")
_HOST_PORT = re.compile(r"(?:\[([^\]]+)\]|([^:/]+)):([^:/]+)")
_LABEL = r"[A-Za-z0-9_][A-Za-z0-9_-]{0,62}"
_HOST_NAME = re.compile(rf"(?=.{{1,253}}$)(?![0-9.]+$){_LABEL}(?:\.{_LABEL})*\.?")


@dataclass(frozen=True, slots=True)
class Address:
    host: str
    port: int
    key: bytes | None = None
    """The public key that must answer there, if it is known."""

    @property
    def multiaddr(self) -> str:
        version = _ip_version(self.host)
        kind = f"ip{version}" if version else "dns"
        identity = "" if self.key is None else f"/p2p/{peer_id(self.key)}"
        return f"/{kind}/{self.host}/tcp/{self.port}{identity}"

    @property
    def host_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"http://{self.host_port}"

    @property
    def is_loopback(self) -> bool:
        if _ip_version(self.host):
            return ipaddress.ip_address(self.host).is_loopback
        return self.host == "localhost"


def peer_id(key: bytes) -> str:
    return base58.b58encode(_PEER_ID_PREFIX + key).decode()


def key_of_peer_id(raw: bytes) -> bytes:
    if len(raw) != len(_PEER_ID_PREFIX) + _KEY_BYTES or not raw.startswith(_PEER_ID_PREFIX):
        raise ValueError("the peer id is not that of an Ed25519 key")
    return raw[len(_PEER_ID_PREFIX) :]


def parse_multiaddr(text: str) -> Address:
    match = _MULTIADDR.fullmatch(text.strip())
    if match is None:
        raise ValueError(f"{text!r} is not a multiaddr such as /ip4/127.0.0.1/tcp/7501")
    kind, host, port, identity = match.groups()
    if kind.startswith("ip") and _ip_version(host) != int(kind[2]):
        raise ValueError(f"{host!r} is not an IPv{kind[2]} address; a name goes after /dns/")
    try:
        key = None if identity is None else key_of_peer_id(base58.b58decode(identity))
    except ValueError:
        raise ValueError(f"{identity!r} is not the peer id of an Ed25519 key (12D3KooW...)") from None
    return Address(_host(host), _port(port), key)


def parse_host_port(text: str) -> Address:
    match = _HOST_PORT.fullmatch(text.strip())
    if match is None:
        raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:7401")
    return Address(_host(match[1] or match[2]), _port(match[3]))


def parse_address(text: str) -> Address:
    """Takes either spelling."""
    return parse_multiaddr(text) if text.strip().startswith("/") else parse_host_port(text)


def listed_address(validator: Validator) -> Address | None:
    """Where the genesis or the ledger says that it is. None if that is blank, or not a TCP address."""
    try:
        return replace(parse_address(validator.address), key=validator.key)
    except ValueError:
        return None


def is_host_name(text: str) -> bool:
    return _HOST_NAME.fullmatch(text) is not None


def _ip_version(host: str) -> int | None:
    try:
        return ipaddress.ip_address(host).version
    except ValueError:
        return None


def _host(text: str) -> str:
    if _ip_version(text) is None and not is_host_name(text):
        raise ValueError(f"{text!r} is neither an IP address nor a host name")
    return text


def _port(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or not 1 <= int(text) <= 65535:
        raise ValueError(f"{text!r} is not a port from 1 to 65535")
    return int(text)
