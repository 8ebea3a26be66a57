"""Marks a store as one network's, in one format."""

from refundnet_protocol.encoding import ordered
from refundnet_protocol.store import Store, Write

STORE_FORMAT = 1
_TABLE = "replica_identity"


class WrongStore(ValueError):
    """The store is another network's, or a newer release's."""


def claim_store(store: Store, network: bytes) -> list[Write]:
    """The writes that mark a new store, or none for one that is ours already."""
    version, owner = store.get(_TABLE, b"format"), store.get(_TABLE, b"network")
    if version is None or owner is None:
        return [(_TABLE, b"format", ordered(STORE_FORMAT)), (_TABLE, b"network", network)]
    if version != ordered(STORE_FORMAT):
        raise WrongStore(
            f"the database is in format {int.from_bytes(version)}, and this release reads {STORE_FORMAT}; "
            "upgrade refundnet"
        )
    if owner != network:
        raise WrongStore(
            f"the database belongs to network {owner.hex()[:16]}, and the genesis file names "
            f"{network.hex()[:16]}; restore the old genesis file, or use another home"
        )
    return []
