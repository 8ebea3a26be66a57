"""The validators of one numbered DAG."""

from refundnet_protocol.genesis import quorum_of


class Committee:
    def __init__(self, network: bytes, dag: int, keys: tuple[bytes, ...]) -> None:
        self.network = network
        self.dag = dag
        self.keys = keys
        self.size = len(keys)
        self.quorum = quorum_of(self.size)
        self._indexes = {key: index for index, key in enumerate(keys)}

    def index_of(self, key: bytes) -> int | None:
        return self._indexes.get(key)

    def leader(self, round: int) -> int:
        return round % self.size
