"""No peer gets more than its share of places, memory or time."""

import trio

from refundnet.server.shares import Caller
from refundnet.server.transport import link, mesh
from refundnet.server.transport.frames import Kind, encode_frame
from tests.server.test_transport import Peer, by_hand, logs, until

__all__ = ["logs"]


async def test_a_host_that_fills_the_followers_places_makes_room_for_another(nursery):
    a = Peer(max_peers=2).start(nursery)
    crowd = [Peer().start(nursery, a.address) for _ in range(2)]
    await until(lambda: len(a.mesh.links) == 2)
    for each in a.mesh.links.values():
        each.caller = Caller("192.0.2.1")
    await Peer().start(nursery, a.address).linked(a)
    assert sum(each.id in a.mesh.links for each in crowd) == 1


async def test_followers_that_never_read_share_one_bound(nursery, monkeypatch):
    monkeypatch.setattr(mesh, "MAX_FOLLOWERS_QUEUED_BYTES", 5 << 20)
    a = Peer().start(nursery)
    async with by_hand(a), by_hand(a):
        worse, better = a.mesh.links.values()
        for each in better, better, worse, worse, worse, worse:
            a.mesh.send(each.key, bytes(1 << 20))
        assert (worse.reason, better.reason) == ("it is the furthest behind in reading", None)


async def test_a_peer_past_its_rate_is_slowed_and_loses_nothing(nursery, monkeypatch):
    monkeypatch.setattr(mesh, "FOLLOWER_BYTES_PER_S", 100 * link.LEAST_FRAME_BYTES)
    a = Peer().start(nursery)
    async with by_hand(a) as stream:
        started = trio.current_time()
        await stream.write(encode_frame(Kind.MESSAGE, b"x") * 257)
        await until(lambda: len(a.messages) == 257)
        assert trio.current_time() - started >= 0.5
