"""No peer gets more than its share of places, memory or time."""

import time
from types import SimpleNamespace

import trio

from refundnet.server import scheduler
from refundnet.server.transport import link, mesh
from refundnet.server.transport.frames import Kind, encode_frame
from refundnet.web import shares
from refundnet.web.shares import Caller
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


async def test_a_host_whose_frame_took_long_waits_that_out_even_under_a_new_key(nursery, monkeypatch):
    a, cpu_s, arrivals = Peer().start(nursery), [0.0], []
    monkeypatch.setattr(
        scheduler, "time", SimpleNamespace(monotonic=time.monotonic, thread_time=lambda: cpu_s[0])
    )

    async def slowly(key, messages):
        cpu_s[0] += (shares.BURST_S + 0.5) * mesh.GUESTS_SHARE
        arrivals.append(trio.current_time())

    a.received = slowly
    for count in 1, 2:
        async with by_hand(a) as stream:
            await stream.write(encode_frame(Kind.MESSAGE, b"x"))
            await until(lambda count=count: len(arrivals) == count)
    assert arrivals[1] - arrivals[0] >= 0.49
