"""Marks a store as one network's, and says which releases can read it."""

from refundnet_protocol.encoding import ordered
from refundnet_protocol.store import Store, Write

_TABLE = "replica_identity"
FORMAT_ROW = _TABLE, b"format"


class WrongStore(ValueError):
    """The store is another network's, or a newer release's."""


def claim_store(store: Store, network: bytes, newest_format: int) -> list[Write]:
    """The writes that mark a new store, or none for one that is ours already."""
    version, owner = store.get(_TABLE, b"format"), store.get(_TABLE, b"network")
    if version is None or owner is None:
        return [write_format(1), (_TABLE, b"network", network)]
    if int.from_bytes(version) > newest_format:
        raise WrongStore(
            f"the database is in format {int.from_bytes(version)}, and this release reads {newest_format}; "
            "upgrade refundnet"
        )
    if owner != network:
        raise WrongStore(
            f"the database belongs to network {owner.hex()[:16]}, and the genesis file names "
            f"{network.hex()[:16]}; restore the old genesis file, or use another home"
        )
    return []


def read_format(store: Store) -> int:
    return int.from_bytes(store.get(_TABLE, b"format") or ordered(1))


def write_format(format: int) -> Write:
    """Store it before any row that a release of a lower format could not read."""
    return _TABLE, b"format", ordered(format)
