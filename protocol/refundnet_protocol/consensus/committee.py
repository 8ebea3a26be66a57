"""The validators of one numbered DAG."""

from refundnet_protocol.genesis import Genesis


def quorum_of(size: int) -> int:
    """More than two thirds. The usual 2f+1 is too few unless size is 3f+1."""
    return 2 * size // 3 + 1


class Committee:
    def __init__(self, network: bytes, dag: int, keys: tuple[bytes, ...]) -> None:
        self.network = network
        self.dag = dag
        self.keys = keys
        self.size = len(keys)
        self.quorum = quorum_of(self.size)
        self._indexes = {key: index for index, key in enumerate(keys)}

    @classmethod
    def first(cls, genesis: Genesis) -> "Committee":
        return cls(genesis.network, 0, tuple(validator.key for validator in genesis.validators))

    def index_of(self, key: bytes) -> int | None:
        return self._indexes.get(key)

    def leader(self, round: int) -> int:
        return round % self.size
