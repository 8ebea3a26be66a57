"""The whole market, as its command."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import psutil
import pytest

from tests.fixtures import PATIENCE_S, wait_until


@contextmanager
def market(folder, *options):
    command = [sys.executable, "-m", "refundnet", "testnet", "market", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = {**os.environ, "TMPDIR": str(folder)}
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def are_gone(processes):
    return not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in processes)


@pytest.fixture
def folder(tmp_path_factory):
    """Its path is short, since the agents' fork server has a socket there."""
    return tmp_path_factory.mktemp("m")


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_market_closes_its_books_through_kills_and_can_be_kept(folder):
    with market(folder, "--json", "--keep", "--seed", os.environ.get("SEED") or "1") as process:
        report = json.loads(process.stdout.readline())
        assert [fault for check in report["checks"] for fault in check["faults"]] == []
        assert report["passed"]
        assert len([each for each in report["accounts"] if each["sponsor"] and each["statement_rows"]]) == 30
        assert len(report["agents_killed"]) >= 10
        assert sorted(report["nodes_killed"]) == [0, 1, 2, 3]

        assert report["nodes"][0] in process.stderr.readline()
        assert "<html" in httpx.get(report["nodes"][0], timeout=PATIENCE_S).text
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(PATIENCE_S) == 0
    wait_until(lambda: are_gone(children))
    assert list(folder.glob("refundnet-*")) == []


@pytest.mark.long
def test_a_market_that_is_cut_short_fails_and_says_why(folder):
    with market(folder, "--timeout", "1") as process:
        printed = process.stdout.read()
        assert (process.wait(PATIENCE_S), process.stderr.read()) == (1, "")
    assert "FAILED  Every order was sold once" in printed
    assert "FAILED  All that the story needs has happened" in printed


@pytest.mark.long
def test_no_agent_or_node_outlives_a_market_that_is_killed(folder):
    with market(folder) as process:
        assert any("kill -9" in line for line in process.stdout)
        children = psutil.Process(process.pid).children(recursive=True)
        assert len(children) > 40
    wait_until(lambda: are_gone(children))


def test_it_leaves_a_folder_that_is_in_use_alone(folder):
    (folder / "mine").touch()
    with market(folder, "--dir", str(folder)) as process:
        assert "is in use" in process.stderr.read()
        assert process.wait(PATIENCE_S) == 2
    assert [each.name for each in folder.iterdir()] == ["mine"]
