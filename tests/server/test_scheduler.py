"""The API's share of the node's time, on a clock that the test moves."""

from types import SimpleNamespace

import pytest
import trio

from refundnet.server import scheduler
from refundnet.web.shares import Caller


@pytest.fixture
def clock(autojump_clock, monkeypatch):
    now = autojump_clock.current_time
    monkeypatch.setattr(scheduler, "time", SimpleNamespace(monotonic=now, thread_time=now))
    return autojump_clock


async def test_a_crowd_of_heavy_requests_starves_neither_consensus_nor_a_light_caller(clock):
    fair, gaps_s, waits_s = scheduler.FairScheduler(0.75), [], []

    async def request(caller, cost_s):
        async def work():
            for _ in range(2):
                clock.jump(cost_s / 2)
                await trio.lowlevel.checkpoint()

        await fair.run(caller, work())

    async def crowd():
        caller = Caller("one address", None)
        while True:
            await request(caller, 0.05)

    async def consensus():
        while True:
            started = trio.current_time()
            await trio.sleep(0.001)
            gaps_s.append(trio.current_time() - started)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(consensus)
        for _ in range(200):
            nursery.start_soon(crowd)
        await trio.sleep(15)
        light = Caller("one address", None)
        for _ in range(5):
            started = trio.current_time()
            await request(light, 0.001)
            waits_s.append(trio.current_time() - started)
            await trio.sleep(1)
        nursery.cancel_scope.cancel()
    # One round of the crowd is 10 s.
    assert max(gaps_s) < 0.5
    assert max(waits_s) < 0.5


async def test_a_round_of_many_small_steps_does_not_wait_for_the_crowd_at_each(clock):
    fair = scheduler.FairScheduler(0.75)

    async def render():
        while True:
            clock.jump(0.005)
            await trio.lowlevel.checkpoint()

    async def crowd():
        await fair.run(Caller("one address", None), render())

    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(crowd)
        await trio.sleep(1)
        started = trio.current_time()
        for _ in range(100):
            # With this much work of its own in each pass, the crowd is never past its share.
            clock.jump(0.01)
            await trio.lowlevel.checkpoint()
        lost_s = trio.current_time() - started - 1
        nursery.cancel_scope.cancel()
    assert lost_s < 0.3


async def test_work_that_resumes_within_its_own_wait_is_not_queued_behind_itself(clock):
    fair, caller = scheduler.FairScheduler(0.75), Caller("client")

    async def read_a_body_and_wait():
        clock.jump(1)
        # Other callers keep the scheduler busy from here on.
        fair._must_queue = lambda: True
        await fair.wait(caller)

    async def request():
        await fair.run(caller, read_a_body_and_wait())

    async with trio.open_nursery() as nursery:
        nursery.start_soon(request)
        await trio.sleep(60)
        # The wait is shielded, so a task that is stuck in it must be let go by hand.
        stuck = list(fair._queue)
        fair._must_queue = lambda: False
        for *_, turn in stuck:
            turn.set()
    assert not stuck
