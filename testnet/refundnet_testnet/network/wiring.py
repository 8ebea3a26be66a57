"""Who listens where and who dials whom. Ports are the same inside containers as on the host."""

from refundnet.server.settings import Settings
from refundnet.web.addresses import Address
from refundnet_protocol.keys import from_did
from refundnet_testnet.hosts import RELAY, node_name
from refundnet_testnet.network.layout import Record
from refundnet_testnet.network.ports import LOOPBACK


def node_settings(record: Record, number: int) -> Settings:
    ports, listen = record.ports, _listen_host(record)
    in_container = record.compose_project is not None
    peers = [
        Address(_host_of(record, node_name(target)), ports.p2p(target), from_did(record.node_ids[target]))
        if record.direct
        else Address(_host_of(record, RELAY), ports.link(dialler, target), from_did(record.node_ids[target]))
        for link in record.links
        for dialler, target in link.directions
        if dialler == number
    ]
    return Settings(
        api_listen=Address(listen, ports.api(number)),
        p2p_listen=Address(listen, ports.p2p(number)),
        peers=tuple(peers),
        # Nodes that found one another would go around the relay, and so around a partition.
        discover=False,
        # A container's ports are published on loopback only.
        api_unprotected=in_container,
        api_hosts=(node_name(number),) if in_container else (),
    )


def relay_arguments(record: Record) -> list[str]:
    """Python's arguments for the relay. With direct links it has no routes, and only holds the ports."""
    ports = record.ports
    routes = [
        f"{ports.link(dialler, target)}:{_host_of(record, node_name(target))}:{ports.p2p(target)}"
        for link in (() if record.direct else record.links)
        for dialler, target in link.directions
    ]
    return ["-m", "refundnet_testnet.relay", _listen_host(record), str(ports.control), *routes]


def public_p2p(record: Record, number: int) -> str:
    """Where a program on this machine reaches a node, past the relay."""
    return Address(LOOPBACK, record.ports.p2p(number), from_did(record.node_ids[number])).multiaddr


def _listen_host(record: Record) -> str:
    return "0.0.0.0" if record.compose_project else LOOPBACK


def _host_of(record: Record, name: str) -> str:
    return name if record.compose_project else LOOPBACK
