"""A schedule that stops commits for ever if validators jump to the newest round.

It is in the manner of Qiu, Xiao and Shao's attack on Mysticeti. The leader of round r is kept from seeing
round r-1 until the others have signed round r, and then gets both at once. One who jumps goes straight
to r+1, so every leader's slot stays empty. One who proposes in every round signs r a moment late, while
the others still wait for it. No frame is lost, and the delay is bounded.
"""

from refundnet_protocol.consensus.block import open_envelope
from refundnet_protocol.gossip.messages import Blocks, decode_message
from refundnet_testnet.sim.cluster import Cluster
from refundnet_testnet.sim.network import Channel

_MAX_HOLD_MS = 6000


class RoundJumpingSchedule:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._size = len(cluster.genesis.validators)
        self._signed = [0] * self._size
        # For each round, the frames kept from its leader.
        self._held: dict[int, list[tuple[Channel, bytes]]] = {}
        self._released = [0] * self._size

    def intercept(self, channel: Channel, frame: bytes) -> bool:
        message = decode_message(frame)
        target = channel.receiver.index
        if not isinstance(message, Blocks) or target >= self._size:
            return False
        refs = [open_envelope(self._cluster.genesis.network, raw)[0] for raw in message.blocks]
        for round, author, _ in refs:
            self._signed[author] = max(self._signed[author], round)
        for led in list(self._held):
            if self._others_have_signed(led):
                self._cluster.clock.after(channel.latency_ms, self._release, led)
        after = max(self._signed[target], self._released[target])
        led = after + 1 + (target - after - 1) % self._size
        if not channel.receiver.conduct.honest or max(refs).round < led - 1:
            return False
        if led not in self._held:
            if self._others_have_signed(led):
                return False
            self._cluster.clock.after(_MAX_HOLD_MS, self._release, led)
        self._held.setdefault(led, []).append((channel, frame))
        return True

    def _others_have_signed(self, round: int) -> bool:
        return all(
            signed >= round for author, signed in enumerate(self._signed) if author != round % self._size
        )

    def _release(self, round: int) -> None:
        leader = round % self._size
        self._released[leader] = max(self._released[leader], round)
        for channel, frame in self._held.pop(round, ()):
            self._cluster.network.deliver(channel, frame)
