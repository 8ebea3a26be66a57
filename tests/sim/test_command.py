import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from refundnet_protocol.ledger.machine import Ledger
from refundnet_testnet.sim.run import MIN_REFUNDS, Result, simulate
from refundnet_testnet.sim.scenario import FAULTY_MS, SIZES, Fault, Lie, Topology, draw_scenario

QUICK_SEEDS = (5, 6, 10)
# A dispute past a carried-over lock, a case seated with no time, a stopped clock, and a doubled key's
# only peer.
HARD_SEEDS = (710015, 710092, 710186, 710274)


@pytest.mark.parametrize(
    "seed", [*QUICK_SEEDS, *(pytest.param(seed, marks=pytest.mark.long) for seed in HARD_SEEDS)]
)
def test_a_simulated_run_breaks_no_invariant(seed):
    result = simulate(seed)
    assert result.violations == [], f"refundnet testnet sim --seed {seed} --trace"
    assert result.simulated_ms >= FAULTY_MS and result.refunds >= MIN_REFUNDS and result.faults


def test_a_thousand_seeds_draw_every_size_topology_lie_and_fault_and_keep_the_faulty_below_a_third():
    scenarios = list(map(draw_scenario, range(1000)))
    assert {each.validators for each in scenarios} == set(SIZES) == {1, 4, 5, 7, 10}
    assert {each.topology for each in scenarios} == set(Topology)
    assert {lie for each in scenarios for lie in each.liars.values()} == set(Lie)
    assert {fault for each in scenarios for fault in each.faults} == set(Fault)
    assert {each.versions.switches for each in scenarios} == {True, False}
    assert any(each.left_behind for each in scenarios) and any(each.deadline_pile for each in scenarios)
    for each in scenarios:
        faulty = {*each.liars, *each.forgetful}
        assert each.faults and all(
            3 * len(faulty.intersection(members)) < len(members) for members in each.committees
        )


def test_a_seed_gives_the_same_run_in_any_process():
    def run(hash_seed):
        words = [sys.executable, "-m", "refundnet", "testnet", "sim", "--seed", "8", "--trace", "--json"]
        environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
        return json.loads(subprocess.run(words, env=environment, capture_output=True, check=True).stdout)[
            "runs"
        ]

    (first,) = run("1")
    assert [first] == run("2") and len(first["trace"]) > 10


def test_a_broken_invariant_exits_1_with_the_trace_and_the_command_that_repeats_it(cli, monkeypatch):
    execute = Ledger.execute
    monkeypatch.setattr(
        Ledger, "execute", lambda ledger, height, *rest: execute(ledger, min(height, 9), *rest)
    )
    ran = cli("testnet", "sim", "--seed", 3, "--validators", 1)
    assert ran.status == 1
    assert "node 0 starts at height 0" in ran.out and "BROKEN: no_node_stops: ValueError" in ran.out
    assert "To repeat it: refundnet testnet sim --seed 3 --validators 1 --trace" in ran.out


def test_only_a_soak_fails_on_a_path_that_no_run_reached(cli, monkeypatch):
    result = simulate(8)
    monkeypatch.setattr("refundnet_testnet.sim.command.simulate", lambda *_, **__: result)
    plain, soak = cli("testnet", "sim"), cli("testnet", "sim", "--soak")
    assert (plain.status, soak.status) == (0, 1)
    assert "No run reached: " in soak.out and "twins in one commit" in soak.out.split("No run reached")[1]
    assert cli("testnet", "sim", "--validators", 3).status == 2


def test_a_log_gets_a_line_of_progress_every_fifty_runs(cli, monkeypatch):
    result = Result(draw_scenario(0), [], FAULTY_MS, MIN_REFUNDS, [], 1, "", Counter(), [])
    monkeypatch.setattr("refundnet_testnet.sim.command.simulate", lambda *_, **__: result)
    lines = cli("testnet", "sim", "--runs", 120).err.splitlines()
    assert [line.split(" in ")[0] for line in lines] == ["50 of 120 runs", "100 of 120 runs"]
