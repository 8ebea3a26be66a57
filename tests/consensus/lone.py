"""One replica, whose peers are played by hand."""

from refundnet_protocol.gossip.messages import Blocks, decode_message, encode_message
from refundnet_protocol.replica import Replica
from refundnet_protocol.store import MemoryStore
from refundnet_testnet.sim.cluster import make_genesis
from tests.consensus.dags import KEYS
from tests.consensus.nets import POLICY

GENESIS = make_genesis(4, POLICY)
PEER, OTHER = KEYS[8].public, KEYS[9].public


class Lone:
    def __init__(self, key=None, store=None, nonce=bytes(16), genesis=GENESIS):
        self.store = store or MemoryStore()
        self.now_ms = 0
        self.replica = Replica(genesis, self.store, key, nonce, 0)
        self.parts = self.replica.parts
        for peer in (PEER, OTHER):
            self.replica.peer_connected(peer, 0)
        self.first = self.hear()

    def hear(self, *messages, peer=PEER, after_ms=0):
        self.now_ms += after_ms
        for message in messages:
            self.replica.receive(peer, frame_of(message), self.now_ms)
        output = self.last = self.replica.flush(self.now_ms)
        self.store.apply(output.writes)
        return output


def frame_of(message):
    return message if isinstance(message, bytes) else encode_message(message)


def push(*blocks):
    return Blocks(tuple(block.raw for block in blocks))


def sent(output, kind):
    return [message for _, frame in output.sends if isinstance(message := decode_message(frame), kind)]


def talk(first, second, seconds, key=PEER):
    """Each knows the other by this key."""
    for _ in range(10 * seconds):
        for node, other in ((first, second), (second, first)):
            node.hear(*(frame for peer, frame in other.last.sends if peer == key), peer=key, after_ms=100)
