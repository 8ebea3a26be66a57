"""Short fault runs on real nodes. `make soak` has the long one."""

import json
import os
import signal
import subprocess
import sys
import tempfile

import psutil
import pytest

from refundnet_testnet.chaos.run import Options, run_chaos
from refundnet_testnet.chaos.schedule import Episode, Fault, Kind
from refundnet_testnet.checks.table import CHECKERS
from refundnet_testnet.docker.engine import why_unavailable

pytestmark = pytest.mark.timeout(600)


def test_on_processes_only_a_planted_checker_fails_and_its_history_is_kept(cli, tmp_path, monkeypatch):
    """Networks are slow, so one run shows both that the invariants hold and what a failure leaves."""
    episodes = [
        Episode((Fault(Kind.PARTITION, (0, 1)), Fault(Kind.PAUSE, (2,))), 1000, 0),
        Episode((Fault(Kind.REPLACE, (1,)),), 0, 0),
        Episode((Fault(Kind.SLOW, (0,), 30), Fault(Kind.WIPE, (3,))), 0, 0),
    ]
    checked = []
    monkeypatch.setattr("refundnet_testnet.chaos.run.draw_episodes", lambda seed, validators: episodes)
    monkeypatch.setitem(CHECKERS, "planted", lambda history: checked.append(history) or ["on purpose"])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    run = cli("testnet", "chaos", "--seed", "3", "--duration", "10m", "--load", "0.5")

    assert [line for line in run.out.splitlines() if "BROKEN" in line] == ["BROKEN: planted: on purpose"]
    (history,) = checked
    assert [commits[0].dag for commits in history.dags()] == [0, 1, 2]
    assert "Protocol version     1, then 2" in run.out
    assert {version for _, _, version in history.reported_versions} == {1, 2}
    assert history.verdicts() and history.streamed
    # The two that were wiped, then the five that ran at the end.
    assert [stored.node for stored in history.stored_logs] == [1, 3, 4, 0, 2, 3, 5]

    (kept,) = tmp_path.glob("refundnet-chaos-*")
    lines = [json.loads(line) for line in (kept / "history.jsonl").read_text().splitlines()]
    sent = {line["operation"] for line in lines if line["type"] == "sent"}
    assert run.status == 1 and str(kept) in run.out and "Heal to next commit" in run.out
    assert "refundnet testnet chaos --seed 3 --duration 10m --load 0.5" in run.out
    assert {line["operation"] for line in lines if line.get("status") in ("final", "expired")} == sent
    assert {line["type"] for line in lines} >= {"run", "violation", "fault", "sent", "told", "log"}
    assert (kept / "logs" / "node0.log").read_text()


def test_invariants_hold_on_containers(cli):
    if reason := why_unavailable():
        pytest.skip(reason)
    run = cli("testnet", "chaos", "--seed", "1", "--duration", "1s", "--docker", "--json")
    assert (run.status, run.json["violations"], run.json["kept"]) == (0, [], None)
    assert run.json["faults"] == {"kill": 1, "ruin": 1, "start": 1} and run.json["own_repairs"] == 1
    assert run.json["operations"] and run.json["longest_recovery_ms"] is not None


@pytest.mark.long
@pytest.mark.parametrize("docker", [False, True], ids=["processes", "containers"])
def test_nodes_outlive_damage_full_disks_and_clock_steps_with_nobody_stepping_in(tmp_path, docker):
    if docker and (reason := why_unavailable()):
        pytest.skip(reason)
    episodes = [
        Episode((Fault(Kind.CLOCK_STEP, (0,), ahead_s=3600), Fault(Kind.FULL_DISK, (1, 2))), 0, 0),
        Episode((Fault(Kind.DAMAGE, (0,)),), 0, 0),
        Episode((Fault(Kind.RUIN, (3,)),), 0, 0),
    ]
    result = run_chaos(Options(seed=3, duration_ms=600_000, docker=docker), tmp_path, print, episodes)
    assert result.violations == []
    assert result.own_repairs == 2 and result.client_rounds and result.lies


@pytest.mark.long
def test_ctrl_c_leaves_no_process_and_no_file(tmp_path):
    command = [sys.executable, "-m", "refundnet", "testnet", "chaos", "--seed=5", "--validators=1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(tmp_path)}, **pipes) as run:
        assert "pause" in run.stdout.readline()
        members = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal.SIGINT)
        errors = run.communicate()[1]
    assert run.returncode == 130 and "Traceback" not in errors
    assert len(members) >= 3 and psutil.wait_procs(members, timeout=60)[1] == []
    assert list(tmp_path.glob("refundnet-chaos-*")) == []


@pytest.mark.parametrize("duration", ["soon", "0", "forever"])
def test_a_bad_duration_is_named_before_anything_starts(cli, duration):
    run = cli("testnet", "chaos", "--duration", duration)
    assert run.status == 2 and "--duration" in run.err
