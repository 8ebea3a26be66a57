"""A node's settings: its TOML file, then `REFUNDNET_*` variables, then flags, each over the last.

A setting has one name, spelt `api_listen`, `REFUNDNET_API_LISTEN` and `--api-listen`, and one parser.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from refundnet.errors import RefundnetError
from refundnet.files.documents import blaming, read_document
from refundnet.web.addresses import Address, is_host_name, parse_address
from refundnet_protocol import fields
from refundnet_protocol.durations import FOREVER_MS, format_duration
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.fields import Fields
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.keys import from_did, to_did

SETTINGS_FORMAT = 1
MAX_LIST_ITEMS = 256
MAX_GUEST_PEERS = 512
MAX_SIGNATURE_WORKERS = 16
# The node lists its pieces in memory.
_MAX_EVIDENCE_MIB = 64 << 10
_MAX_COUNT = 10**9 - 1
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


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
    # With "members", a peer must be a validator, a key that a sponsor has admitted, or listed.
    peer_access: str = "open"
    allowed_peers: tuple[bytes, ...] = ()
    # Whether to tell peers where nodes are, and to dial those that they tell of.
    discover: bool = True
    # Where others should dial this node, if not where it listens.
    p2p_advertise: Address | None = None
    api_token_file: Path | None = None
    api_certificate_file: Path | None = None
    api_key_file: Path | None = None
    # Lets the API listen beyond loopback with no token or TLS, where something else guards it.
    api_unprotected: bool = False
    # Names, beyond localhost and IP addresses, by which an API with no token may be asked for.
    api_hosts: tuple[str, ...] = ()
    # Requests a second from one address, and actions a second from one key.
    client_rate: int = 5000
    agent_rate: int = 10_000
    # An archive prunes nothing. Any other node keeps blocks and commits for this many milliseconds.
    archive: bool = False
    keep_history: int = 3_600_000
    # The pause between two passes over all of the stored data, in milliseconds.
    check_every: int = 21_600_000
    # The room for sealed evidence: in all, and for what one address hands in.
    evidence_mib: int = 4096
    client_evidence_mib: int = 256
    # Processes that check signatures on other cores. None chooses by the number of cores.
    signature_workers: int | None = None
    log_level: str = "info"
    log_format: str = "text"

    @property
    def keep_ms(self) -> int:
        return FOREVER_MS if self.archive else self.keep_history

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
    # A relative path in the file starts at the home, wherever the node was started from.
    values |= {name: path.parent / value for name, value in values.items() if isinstance(value, Path)}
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


def changed(settings: Settings, values: Mapping[str, Any]) -> Settings:
    """`values` is spelt as in the file. Raises `Malformed`."""
    return replace(settings, **_read({"format": SETTINGS_FORMAT, **values}))


def settings_to_dict(settings: Settings) -> dict[str, Any]:
    """Where it listens, and what differs from the defaults, which a later release may improve."""
    defaults = Settings()
    chosen = {
        name: value for name in _PARSERS if (value := getattr(settings, name)) != getattr(defaults, name)
    }
    return {
        "format": SETTINGS_FORMAT,
        **{name: _spelt(name, value) for name, value in chosen.items()},
        "api_listen": settings.api_listen.host_port,
        "p2p_listen": settings.p2p_listen.multiaddr,
    }


def _spelt(name: str, value: Any) -> Any:
    if name in ("keep_history", "check_every"):
        return format_duration(value)
    if isinstance(value, tuple):
        return [_spelt(name, item) for item in value]
    if isinstance(value, Address):
        return value.multiaddr
    if isinstance(value, bytes):
        return to_did(value)
    return str(value) if isinstance(value, Path) else value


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
    Fields(data, "", None).check_format(SETTINGS_FORMAT)
    document = Fields(data, "", ("format", *_PARSERS))
    return {name: document.required(name, parse) for name, parse in _PARSERS.items() if name in data}


def _address(value: Any) -> Address:
    if not isinstance(value, str):
        raise Malformed('must be an address in quotes, such as "127.0.0.1:7401"')
    try:
        return parse_address(value)
    except ValueError as error:
        raise Malformed(str(error)) from None


def _key(value: Any) -> bytes:
    return from_did(fields.text(value).strip())


def _host_name(value: Any) -> str:
    name = fields.text(value).strip().lower()
    if not is_host_name(name):
        raise Malformed(f"{name[:80]!r} is not a host name, such as ledger.example.org")
    return name


def _list(parse_item: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    def parse(value: Any) -> tuple[Any, ...]:
        items = value.replace(",", " ").split() if isinstance(value, str) else value
        if not isinstance(items, list):
            raise Malformed("must be a list")
        if len(items) > MAX_LIST_ITEMS:
            raise Malformed(f"has {len(items)} items; the limit is {MAX_LIST_ITEMS}")
        return tuple(map(parse_item, items))

    return parse


def _file(value: Any) -> Path:
    if not fields.text(value).strip() or "\0" in value:
        raise Malformed("must be the path of a file")
    return Path(os.path.expanduser(value.strip()))  # noqa: PTH111 - Path's own raises for an unknown user


def _switch(value: Any) -> bool:
    answer = _SWITCHES.get(str(value).strip().lower())
    if answer is None:
        raise Malformed("must be true or false")
    return answer


def _count(least: int, most: int) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        spelt = isinstance(value, str) and value.isdecimal() and len(value) < 10
        return fields.integer(least, most)(int(value) if spelt else value)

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
    "p2p_advertise": _address,
    "peers": _list(_address),
    "discover": _switch,
    "max_peers": _count(0, MAX_GUEST_PEERS),
    "peer_access": _choice("open", "members"),
    "allowed_peers": _list(_key),
    "api_token_file": _file,
    "api_certificate_file": _file,
    "api_key_file": _file,
    "api_unprotected": _switch,
    "api_hosts": _list(_host_name),
    "client_rate": _count(1, _MAX_COUNT),
    "agent_rate": _count(1, _MAX_COUNT),
    "archive": _switch,
    "keep_history": fields.duration(0),
    "check_every": fields.duration(1000),
    "evidence_mib": _count(0, _MAX_EVIDENCE_MIB),
    "client_evidence_mib": _count(0, _MAX_EVIDENCE_MIB),
    "signature_workers": _count(0, MAX_SIGNATURE_WORKERS),
    "log_level": _choice("debug", "info", "warning", "error"),
    "log_format": _choice("text", "json"),
}
# The one flag that is repeated, and so is singular.
_FLAGS = {"peers": "--peer"}
