"""Which keys may be this node's peers. A peer can fetch the whole ledger, so this says who may read it."""

from refundnet.server.runtime import Runtime, Unavailable
from refundnet.server.storage import StorageError
from refundnet_protocol.ledger.agents import sponsor_of


class PeerAccess:
    def __init__(self, runtime: Runtime) -> None:
        settings = runtime.settings
        self._runtime = runtime
        self._is_open = settings.peer_access == "open"
        self._listed = {*settings.allowed_peers, *(peer.key for peer in settings.peers or () if peer.key)}

    def admits(self, key: bytes) -> bool | None:
        """None if only the ledger could tell, and it cannot be read just now."""
        if self._is_open or key in self._listed or self._runtime.is_validator(key):
            return True
        try:
            # `Ledger.admits` would not do: it takes a dismissed agent, and every key of an open network.
            return sponsor_of(self._runtime.readable.ledger.state, key) is not None
        except (Unavailable, StorageError):
            return None
