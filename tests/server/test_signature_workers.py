"""Real worker processes: what they spare the node, and what it does when one dies, hangs or babbles."""

import sys
import time
from base64 import b64encode
from contextlib import suppress

import httpx
import psutil
import pytest
import trio

from refundnet.files.genesis import load_genesis
from refundnet.server.signatures import worker, workers
from refundnet.server.signatures.workers import SignatureWorkers
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.versions import NEWEST_RULES, rules_of
from refundnet_testnet.network import Plan, running
from tests.server.signing import trade_and_refund

NETWORK = bytes(32)
GOOD = [trade_and_refund(NETWORK) for _ in range(8)]
FORGED = GOOD[0]._replace(raw=GOOD[0].raw[:-64] + GOOD[1].raw[-64:])
RAWS = [each.raw for each in (FORGED, *GOOD)] + [b"\xc1"]


@pytest.fixture
def checked_here(monkeypatch):
    checked, real = [], workers.verify_operation
    monkeypatch.setattr(
        workers, "verify_operation", lambda each, rules: (checked.append(each), real(each, rules))
    )
    monkeypatch.setattr(workers, "RESTART_S", 0)
    monkeypatch.setattr(workers, "PATIENCE_S", 60)
    monkeypatch.setattr(workers, "STUCK_S", 60)
    return checked


def processes_of(parent):
    found = []
    for child in parent.children():
        with suppress(psutil.Error):
            found += [child] * (worker.__name__ in child.cmdline())
    return found


async def until(holds):
    with trio.fail_after(60):
        while not holds():
            await trio.sleep(0.01)


async def started(nursery, command=None):
    pool = SignatureWorkers(NETWORK, 1)
    [place] = pool._workers
    place._command = command or place._command
    nursery.start_soon(pool.run)
    await judge(pool)
    await until(lambda: place.is_ready)
    return pool, place


async def judge(pool, rules=NEWEST_RULES):
    async with pool.checking(RAWS, NEWEST_RULES):
        for each in GOOD:
            pool.verify(each, rules)
        with pytest.raises(Malformed):
            pool.verify(FORGED, rules)
    assert not pool._valid and not pool._held_bytes


async def test_the_node_checks_only_what_no_worker_found_valid_under_those_rules(checked_here, monkeypatch):
    async with trio.open_nursery() as nursery:
        pool, _ = await started(nursery)
        checked_here.clear()
        await judge(pool)
        assert checked_here == [FORGED]
        await judge(pool, rules_of(1))
        assert checked_here == [FORGED, *GOOD, FORGED]
        checked_here.clear()
        monkeypatch.setattr(workers, "BACKLOG_BYTES", sum(map(len, RAWS)) - 1)
        await judge(pool)
        assert checked_here == [*GOOD, FORGED]
        [process] = processes_of(psutil.Process())
        nursery.cancel_scope.cancel()
    assert not process.is_running()


@pytest.mark.parametrize("fault", ["kill", "suspend"])
async def test_a_dead_or_stuck_worker_costs_only_time_and_is_replaced(
    nursery, checked_here, monkeypatch, fault
):
    pool, place = await started(nursery)
    [process] = processes_of(psutil.Process())
    checked_here.clear()
    with monkeypatch.context() as hasty:
        hasty.setattr(workers, "PATIENCE_S", 0.05)
        hasty.setattr(workers, "STUCK_S", 0.3)
        getattr(process, fault)()
        await judge(pool)
    assert checked_here == [*GOOD, FORGED] and not place.is_ready
    await until(lambda: place.is_ready and not process.is_running())
    checked_here.clear()
    await judge(pool)
    assert checked_here == [FORGED]


async def test_an_answer_that_is_not_to_our_job_vouches_for_nothing(nursery, checked_here):
    script = (
        f"import os; os.write(1, {worker.greeting()!r}); os.read(0, 1); os.write(1, 999 * b'\\1'); input()"
    )
    pool, _ = await started(nursery, [sys.executable, "-c", script])
    checked_here.clear()
    await judge(pool)
    assert checked_here == [*GOOD, FORGED]


@pytest.mark.long
def test_validators_with_workers_agree_refuse_a_forgery_and_leave_no_worker_when_killed():
    with running(Plan(validators=2, direct=True, settings={"signature_workers": 1})) as net:
        network = load_genesis(net.genesis_file).network
        nodes = [psutil.Process(each.pid) for each in net.status()]
        assert not any(map(processes_of, nodes))
        deadline, rounds_with_workers = time.monotonic() + 60, 0
        while rounds_with_workers < 2:
            assert time.monotonic() < deadline
            rounds_with_workers += all("started a signature worker" in net.log(node) for node in (0, 1))
            raws = [trade_and_refund(network).raw for _ in range(20)]
            raws[0] = raws[0][:-64] + raws[1][-64:]
            body = {"operations": [b64encode(raw).decode() for raw in raws]}
            answer = httpx.post(f"{net.apis[0]}/v1/operations/bulk?wait=30&brief=true", json=body, timeout=60)
            forged, *others = answer.json()["results"]
            assert "forged" in str(forged["problem"]) and {each["status"] for each in others} == {"final"}
        [stuck], [idle] = map(processes_of, nodes)
        stuck.suspend()
        net.kill(0, 1)
        while processes := [each for each in (stuck, idle) if not has_ended(each)]:
            assert time.monotonic() < deadline + 60, processes
            time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
