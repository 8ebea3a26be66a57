"""Starting, failing to start, and leaving nothing behind."""

import signal
import subprocess
import sys

import psutil
import pytest

from refundnet import Key
from refundnet.server.settings import Settings
from refundnet_protocol.keys import to_did
from refundnet_testnet.network import Network, NetworkError, Plan, founding, running
from refundnet_testnet.network.layout import Layout
from refundnet_testnet.network.ports import Ports
from tests.fixtures import wait_until

OWNER = """
import signal, sys
from refundnet_testnet.network import Plan, running
signal.signal(signal.SIGINT, signal.default_int_handler)
with running(Plan(validators=1), sys.argv[1]):
    sys.stdin.read()
"""


def recorded_pids(directory):
    return [int(text) for file in directory.glob("pids/*") if (text := file.read_text())]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_network_ends_with_its_owner(tmp_path, ending):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", OWNER, tmp_path], **pipes) as owner:
        wait_until(lambda: len(recorded_pids(tmp_path)) == 2)
        pids = recorded_pids(tmp_path)
        assert all(map(is_alive, pids))
        owner.send_signal(ending)
        owner.wait()
    if ending == signal.SIGKILL:
        wait_until(lambda: not any(map(is_alive, pids)))
    assert not any(map(is_alive, pids))


@pytest.mark.long
def test_a_node_that_cannot_start_fails_up_with_its_reason_and_leaves_nothing(tmp_path, monkeypatch, refusal):
    def one_port_for_both(record, number):
        address = settings_of(record, number).api_listen
        return Settings(api_listen=address, p2p_listen=address, peers=())

    settings_of = founding.node_settings
    monkeypatch.setattr(founding, "node_settings", one_port_for_both)
    before = set(psutil.Process().children())
    line = refusal(tmp_path, "up", "--validators", 1)
    assert "node0 has stopped" in line and "already in use" in line
    assert set(psutil.Process().children()) <= before
    assert "is down" in refusal(tmp_path, "start", 0)


@pytest.mark.long
def test_a_spare_waits_a_reused_pid_is_left_alone_and_a_new_network_keeps_the_old_files(
    tmp_path, command, monkeypatch
):
    monkeypatch.setenv("REFUNDNET_PEERS", "meant for the user's own node")
    (tmp_path / "notes.txt").write_text("mine")
    waits = [sys.executable, "-c", "print(input())"]
    with subprocess.Popen(waits, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stranger:
        with running(Plan(validators=1, spares=1, direct=True), tmp_path) as old:
            genesis = old.genesis_file.read_text()
            assert [status.state for status in old.status()] == ["running", "stopped"]
            assert Key.load(old.nodes[1].key_file).id == old.nodes[1].id
            with pytest.raises(NetworkError, match="direct links"):
                old.partition([0])
            command(tmp_path, "kill", 0)
            (tmp_path / "pids" / "node0.pid").write_text(f"{stranger.pid}\n")
            for words in ["kill", 0], ["wipe", 0], ["down"]:
                assert command(tmp_path, *words)["nodes"][0]["state"] == "stopped"
        assert stranger.communicate(b"still here\n")[0] == b"still here\n"
    try:
        shown = command(tmp_path, "up", "--validators", 1, "--set", "keep_history=5m")
        old.down()
        assert Network(tmp_path).status()[0].ready
    finally:
        command(tmp_path, "down")
    assert not is_alive(shown["nodes"][0]["pid"])
    assert 'keep_history = "5m"' in (old.nodes[0].home / "node.toml").read_text()
    assert (tmp_path / "previous" / "genesis.json").read_text() == genesis != old.genesis_file.read_text()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_only_the_chosen_pairs_dial_each_other(tmp_path):
    record = founding.Founding(Plan(1, 2, links=[(0, 1), (2, 1)])).record(Layout(tmp_path), Ports(10_000))
    dialed = [[to_did(peer.key) for peer in founding.node_settings(record, node).peers] for node in range(3)]
    assert dialed == [[record.node_ids[each] for each in peers] for peers in ([1], [0, 2], [1])]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("up --validators 0", "1 validator or more"),
        ("up --followers 17", "at most 20 nodes"),
        ("up --set archiv=true", "did you mean archive"),
        ("up --bound 0.001", "the bound"),
        ("up --protocol-version 0", "protocol versions 1 to"),
        ("up --protocol-version 999", "not 999"),
        ("up --policy missing.toml", "missing.toml: No such file"),
        ("up --policy policy.toml", "policy.toml: unknown field 'panel_timeot'"),
        ("up --docker", "Docker is not installed; leave out --docker"),
        ("status", "holds no testnet"),
        ("down", "holds no testnet"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(tmp_path, monkeypatch, refusal, words, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "policy.toml").write_text('panel_timeot = "5s"')
    assert cause in refusal("net", *words.split())
    assert not (tmp_path / "net").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("genesis.json", "{}", "genesis.json is in the way"),
        ("testnet.json", '{"format": 2}', "reads only format 1"),
        ("testnet.json", '{"format": 1}', "testnet.json"),
    ],
)
def test_up_overwrites_no_file_that_it_does_not_know(tmp_path, refusal, name, content, cause):
    (tmp_path / name).write_text(content)
    assert cause in refusal(tmp_path, "up")
    assert (tmp_path / name).read_text() == content
