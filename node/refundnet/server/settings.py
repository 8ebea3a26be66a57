"""A node's settings: its TOML file, then `REFUNDNET_*` variables, then flags, each over the last.

A setting has one name, spelt `api_listen`, `REFUNDNET_API_LISTEN` and `--api-listen`, and one parser.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from refundnet.errors import RefundnetError
from refundnet.files.documents import blaming, read_document
from refundnet.server.addresses import Address, parse_address
from refundnet_protocol import fields
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.fields import Fields
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.schema import MAX_INT

SETTINGS_FORMAT = 1
MAX_DIALED_PEERS = 256
MAX_GUEST_PEERS = 512


class SettingError(RefundnetError, ValueError):
    """A bad variable or flag. A bad file is a `FileError`."""


@dataclass(frozen=True)
class Settings:
    api_listen: Address = field(default=Address("127.0.0.1", 7401))
    p2p_listen: Address = field(default=Address("127.0.0.1", 7501))
    # Exactly whom to dial. None stands for the validators' addresses in the genesis.
    peers: tuple[Address, ...] | None = None
    # How many followers may dial in. Validators always may.
    max_peers: int = 32
    log_level: str = "info"
    log_format: str = "text"

    @classmethod
    def for_node(cls, genesis: Genesis, key: bytes, chosen: Mapping[str, Any]) -> "Settings":
        """A new home's settings. A validator listens where the genesis tells the others to find it."""
        own = None if "p2p_listen" in chosen else _genesis_addresses(genesis).get(key)
        if own is None:
            return cls(**chosen)
        everywhere = "::" if ":" in own.host else "0.0.0.0"
        return cls(p2p_listen=Address(own.host if own.is_loopback else everywhere, own.port), **chosen)


def peers_to_dial(settings: Settings, genesis: Genesis, key: bytes) -> tuple[Address, ...]:
    peers = _genesis_addresses(genesis).values() if settings.peers is None else settings.peers
    return tuple(peer for peer in peers if peer.key != key)


def load_settings(path: Path, environment: Mapping[str, str], flags: Mapping[str, Any]) -> Settings:
    """`flags` holds settings by name, as text; None is a flag that was not given."""
    document = read_document(path)
    with blaming(path):
        values = _read(document)
    return Settings(**values | read_overrides(environment, flags))


def read_overrides(environment: Mapping[str, str], flags: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for name, parse in _PARSERS.items():
        source, value = _FLAGS.get(name, "--" + name.replace("_", "-")), flags.get(name)
        if value is None:
            source = f"REFUNDNET_{name.upper()}"
            # Compose files and systemd units leave a variable empty to mean that it is not set.
            value = environment.get(source, "").strip() or None
        if value is not None:
            try:
                values[name] = parse(value)
            except Malformed as error:
                raise SettingError(f"{source}: {error}") from None
    return values


def settings_to_dict(settings: Settings) -> dict[str, Any]:
    return {
        "format": SETTINGS_FORMAT,
        "api_listen": settings.api_listen.host_port,
        "p2p_listen": settings.p2p_listen.multiaddr,
        **({} if settings.peers is None else {"peers": [peer.multiaddr for peer in settings.peers]}),
        "max_peers": settings.max_peers,
        "log_level": settings.log_level,
        "log_format": settings.log_format,
    }


def _genesis_addresses(genesis: Genesis) -> dict[bytes, Address]:
    addresses = {}
    for name, key, address in genesis.validators:
        if address:
            try:
                addresses[key] = replace(parse_address(address), key=key)
            except ValueError as error:
                raise SettingError(
                    f"the genesis's address for {name}: {error}; set `peers` and `p2p_listen`"
                ) from None
    return addresses


def _read(data: Mapping[str, Any]) -> dict[str, Any]:
    # The format comes first: a newer one may have settings that this release does not know.
    document = Fields(data, "", None)
    version = document.required("format", fields.integer(1, MAX_INT))
    if version > SETTINGS_FORMAT:
        raise document.error("format", f"{version} is newer than this release reads; upgrade refundnet")
    document = Fields(data, "", ("format", *_PARSERS))
    return {name: document.required(name, parse) for name, parse in _PARSERS.items() if name in data}


def _address(value: Any) -> Address:
    if not isinstance(value, str):
        raise Malformed('must be an address in quotes, such as "127.0.0.1:7401"')
    try:
        return parse_address(value)
    except ValueError as error:
        raise Malformed(str(error)) from None


def _addresses(value: Any) -> tuple[Address, ...]:
    items = value.replace(",", " ").split() if isinstance(value, str) else value
    if not isinstance(items, list):
        raise Malformed("must be a list of multiaddrs")
    if len(items) > MAX_DIALED_PEERS:
        raise Malformed(f"lists {len(items)} addresses; the limit is {MAX_DIALED_PEERS}")
    return tuple(map(_address, items))


def _count(most: int) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        spelt = isinstance(value, str) and value.isdecimal() and len(value) < 10
        return fields.integer(0, most)(int(value) if spelt else value)

    return parse


def _choice(*choices: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        choice = fields.text(value).strip().lower()
        if choice not in choices:
            raise Malformed(f"must be one of {', '.join(choices)}")
        return choice

    return parse


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "api_listen": _address,
    "p2p_listen": _address,
    "peers": _addresses,
    "max_peers": _count(MAX_GUEST_PEERS),
    "log_level": _choice("debug", "info", "warning", "error"),
    "log_format": _choice("text", "json"),
}
# The one flag that is repeated, and so is singular.
_FLAGS = {"peers": "--peer"}
