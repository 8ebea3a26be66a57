import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest

from refundnet_testnet.demo import refunds
from refundnet_testnet.demo.stage import Stage
from tests.fixtures import PATIENCE_S


@pytest.fixture
def demo(tmp_path, request):
    command = [sys.executable, "-m", "refundnet", "demo", *getattr(request, "param", ())]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as process:
        yield process
        process.kill()


def started_by(process):
    assert "Four validators" in process.stdout.readline()
    children = psutil.Process(process.pid).children(recursive=True)
    assert len(children) >= 4
    return children


def assert_nothing_is_left(children, folder):
    assert [each for each in children if each.is_running() and each.status() != psutil.STATUS_ZOMBIE] == []
    assert list(folder.glob("refundnet-*/genesis.json")) == []


def test_the_demo_tells_the_whole_story_and_leaves_nothing(demo, tmp_path):
    children = started_by(demo)
    story = demo.stdout.read()
    assert (demo.wait(PATIENCE_S), demo.stderr.read()) == (0, "")
    for words in (
        "REFUND_APPROVED",
        "DUPLICATE_REFUND",
        "AMOUNT_EXCEEDED",
        "CYCLE_DETECTED",
        "MALICIOUS_LOOP_ATTEMPT",
        "All six pass, though 3 close a loop",
        "After 8 hops",
        "Erin -> Finn -> Gita -> Erin",
        "HELD_FOR_ARBITRATION",
        "SUBGRAPH_HALTED",
        "ALREADY_CLAIMED",
        "LOOP_DETECTED",
        "RECONCILE",
        "All four hold the same history.",
    ):
        assert words in story
    assert_nothing_is_left(children, tmp_path)


@pytest.mark.parametrize("demo", [("--rail", "evm")], indirect=True)
def test_the_demo_on_a_chain_moves_each_token_once_and_leaves_nothing(demo, tmp_path):
    children = started_by(demo)
    story = demo.stdout.read()
    assert (demo.wait(PATIENCE_S), demo.stderr.read()) == (0, "")
    held = re.findall(r"TOKENS: Vic (\d+), Uma (\d+), the reserve (\d+)", story)
    assert list(map(" ".join, held)) == ["50 0 0", "46 4 0", "50 0 0", "20 0 30", "25 25 0"]
    assert "RECONCILE" in story
    assert_nothing_is_left(children, tmp_path)
    assert list(tmp_path.glob("refundnet-journals-*")) == []


def test_the_demo_on_a_chain_names_its_missing_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "eth_tester", None)
    ran = cli("demo", "--rail", "evm")
    assert ran.status != 0
    assert "pip install 'refundnet[chain]'" in ran.err


@pytest.mark.long
def test_ctrl_c_leaves_nothing(demo, tmp_path):
    children = started_by(demo)
    os.killpg(demo.pid, signal.SIGINT)
    assert (demo.wait(PATIENCE_S), demo.stderr.read()) == (130, "")
    assert_nothing_is_left(children, tmp_path)


def test_a_kept_network_is_left_with_a_halt_to_look_at(solo):
    with ExitStack() as closing:
        refunds.open_halt(Stage(SimpleNamespace(apis=[solo.url]), closing, quiet=True))
    assert [len(case.halted) for case in solo.client().cases(open=True)] == [2]
