"""Real nodes that meet damage, a full disk, too little memory or their own key, with nobody stepping in."""

import os
import resource
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing

import pytest

from refundnet import Key
from refundnet.files.genesis import save_genesis
from refundnet.server.home import damaged_copies_in
from refundnet_protocol.genesis import genesis_from_dict
from tests.fixtures import wait_until
from tests.network.nodes import Operated, answer, found_alone
from tests.network.test_one_node import approve, read_again


def found(folder, ports, validators):
    # Peers keep the connection that the lower key dialled, so a second node with key 0 always gets in.
    keys = sorted((Key.generate() for _ in range(validators)), key=lambda key: key.public)
    seats = [
        {"name": f"v{at}", "key": key.id, "address": f"127.0.0.1:{ports.p2p(at)}"}
        for at, key in enumerate(keys)
    ]
    policy = {"assets": {"credit": {"decimals": 2}}}
    genesis = genesis_from_dict({"format": 1, "name": "mending", "policy": policy, "validators": seats})
    save_genesis(folder / "genesis.json", genesis)
    for at, key in enumerate(keys):
        key.save(folder / f"{at}.key")
    return [
        Operated(folder, ports, at, folder / "genesis.json", "--key", folder / f"{at}.key")
        for at in range(validators)
    ]


def launch(stack, nodes, *flags):
    for node in nodes:
        node.launch(*flags)
        stack.callback(node.kill)
    for node in nodes:
        node.wait_for("ready")


def damage(node, text):
    """Flips a bit wherever the text lies in the file."""
    with closing(sqlite3.connect(node.home.database_file)) as db:
        wait_until(lambda: len(set(db.execute("PRAGMA wal_checkpoint").fetchone()[1:])) == 1)
    with node.home.database_file.open("r+b") as file:
        data, at = file.read(), -1
        assert text in data
        while (at := data.find(text, at + 1)) >= 0:
            os.pwrite(file.fileno(), bytes([data[at] ^ 1]), at)


def logged(node):
    return [line["event"] for line in node.events()]


def is_ready_again(node):
    return logged(node).count("ready") > 1


@pytest.fixture
def alone(tmp_path, ports):
    genesis, key = found_alone(tmp_path)
    return Operated(tmp_path, ports, 0, genesis, "--key", key)


@pytest.mark.long
def test_two_validators_of_four_find_their_damage_and_repair_it_together(tmp_path, ports):
    nodes = found(tmp_path, ports, 4)
    with ExitStack() as stack:
        launch(stack, nodes, "--check-every", "1s")
        receipt = approve(nodes[0].api, Key.generate(), "old-order")
        for node in nodes[:2]:
            wait_until(lambda: answer(f"{node.api}/v1/status").json()["certified_height"] > receipt.height)  # noqa: B023
        for node in nodes[:2]:
            damage(node, b"old-order")
        for node in nodes[:2]:
            node.wait_for("repaired damaged data; have the disk looked at")
        nodes[3].kill()
        assert approve(nodes[0].api, Key.generate(), "new-order").accepted
        for node in nodes[:2]:
            (aside,) = damaged_copies_in(node.home.data_dir)
            assert b"nld-order" in (aside / "node.db").read_bytes()
            assert read_again(node.api, receipt) == receipt and node.command("check") == 0
            assert "refundnet_damaged_copies 1" in answer(f"{node.api}/metrics").text
        assert answer(f"{nodes[2].api}/v1/equivocations").json()["items"] == []


@pytest.mark.long
def test_a_follower_waits_for_its_peer_and_a_lone_validator_or_an_archive_keeps_its_copy(
    alone, tmp_path, ports, capsys
):
    follower = Operated(tmp_path, ports, 1, tmp_path / "alone.json", "--peer", alone.p2p)
    with ExitStack() as stack:
        launch(stack, [alone, follower])
        receipt = approve(follower.api, Key.generate(), "old-order")
        wait_until(lambda: answer(f"{follower.api}/v1/status").json()["certified_height"] > receipt.height)
        alone.kill()
        damage(follower, b"old-order")
        assert follower.command("check") == 1
        wait_until(lambda: logged(follower).count("started") == 2)
        assert "repairing damaged data" in answer(f"{follower.api}/readyz").text
        assert b"nld-order" in follower.home.database_file.read_bytes()

        shutil.copytree(follower.home.path, tmp_path / "archive", ignore=shutil.ignore_patterns("repair"))
        alone.launch()
        wait_until(lambda: is_ready_again(follower))
        assert read_again(follower.api, receipt) == receipt

        damage(alone, b"old-order")
        assert alone.command("check") == 1
        status, line = alone.ending()
        assert status == 1 and "the only validator" in line and "refundnet node restore" in line

    follower.home = type(follower.home)(tmp_path / "archive")
    for node, flags, role in (alone, [], "the only validator"), (follower, ["--archive"], "an archive"):
        assert node.command("run", *flags) == 2 and role in capsys.readouterr().err
        assert b"nld-order" in node.home.database_file.read_bytes() and not damaged_copies_in(
            node.home.data_dir
        )


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a running process's files")
def test_a_false_mark_is_cleared_and_a_limit_on_files_is_waited_out(alone):
    alone.home.data_dir.mkdir()
    alone.home.damage_file.write_text("a bad length")
    with alone.running():
        receipt = approve(alone.api, Key.generate(), "first")
        alone.home.damage_file.write_text("a bad length")
        alone.wait_for("the data was taken for damaged, but a check of all of it finds it sound")
        wait_until(lambda: is_ready_again(alone))
        # The log is a file too, and must still fit.
        resource.prlimit(alone.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
        alone.wait_for("waiting for room on the disk; nothing is lost")
        resource.prlimit(alone.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        alone.wait_for("the disk has room again")
        assert read_again(alone.api, receipt) == receipt and not alone.home.damage_file.exists()


@pytest.mark.long
def test_a_disk_that_is_really_full_is_waited_out_even_at_the_start(alone, tmp_path):
    home = alone.home.path
    shutil.copytree(home, tmp_path / "seed")
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", home], capture_output=True
    ).returncode:
        pytest.skip("this user may not mount a small file system")

    def fill():
        with (home / "filler").open("ab", buffering=0) as filler, pytest.raises(OSError, match="No space"):
            while True:
                filler.write(bytes(4096))

    def wait_out(events):
        wait_until(
            lambda: fill() or logged(alone).count("waiting for room on the disk; nothing is lost") == events
        )
        (home / "filler").unlink()
        wait_until(lambda: logged(alone).count("the disk has room again") == events)

    with ExitStack() as stack:
        stack.callback(subprocess.run, ["umount", home])
        shutil.copytree(tmp_path / "seed", home, dirs_exist_ok=True)
        fill()
        alone.launch()
        stack.callback(alone.kill)
        wait_out(1)
        receipt = approve(alone.api, Key.generate(), "first")
        wait_out(2)
        assert read_again(alone.api, receipt) == receipt and alone.command("check") == 0


@pytest.mark.long
def test_of_two_nodes_with_one_key_one_stops_and_stays_stopped(tmp_path, ports, capsys):
    nodes = found(tmp_path, ports, 3)
    second = Operated(tmp_path, ports, 3, tmp_path / "genesis.json", "--key", tmp_path / "0.key")
    with ExitStack() as stack:
        launch(stack, nodes)
        second.launch()
        stack.callback(second.kill)
        wait_until(lambda: second.process.poll() or nodes[0].process.poll())
    stopped = second if second.process.poll() == 1 else nodes[0]
    assert "has the same key as this one" in stopped.ending()[1]
    assert stopped.command("run") == 2 and str(stopped.home.key_in_use_file) in capsys.readouterr().err
