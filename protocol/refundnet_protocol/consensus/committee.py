"""The validators of one numbered DAG."""

from refundnet_protocol.genesis import quorum_of
from refundnet_protocol.signatures import signature_rule
from refundnet_protocol.versions import OLDEST_VERSION, rules_of


class Committee:
    def __init__(
        self, network: bytes, dag: int, keys: tuple[bytes, ...], version: int = OLDEST_VERSION
    ) -> None:
        self.network = network
        self.dag = dag
        self.keys = keys
        # The protocol version, which is one for a whole DAG.
        self.version = version
        self.rules = rules_of(version)
        self.verify = signature_rule(self.rules)
        self.size = len(keys)
        self.quorum = quorum_of(self.size)
        self._indexes = {key: index for index, key in enumerate(keys)}

    def index_of(self, key: bytes) -> int | None:
        return self._indexes.get(key)

    def leader(self, round: int) -> int:
        return round % self.size
