"""`node compact`, on the data that release 1 wrote."""

import shutil
import signal
import subprocess
import sys
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import pytest

from refundnet.server.home import Home
from refundnet.server.storage import SqliteStore
from refundnet_protocol.replica.identity import write_format
from refundnet_protocol.schema import MAX_INT
from tests.formats.test_released import sample  # noqa: F401


@pytest.fixture
def home(sample):  # noqa: F811
    return Home(sample / "home")


def mark_the_switch(home):
    with closing(SqliteStore.read_only(home.database_file)) as store:
        store.commit([write_format(2)])


def rows_of(home):
    with closing(SqliteStore.read_only(home.database_file)) as store:
        store.check()
        return {table: rows for table in store.tables() if (rows := store.scan(table, b"", None, MAX_INT))}


def test_after_the_switch_it_shrinks_old_data_and_changes_no_row(cli, home):
    mark_the_switch(home)
    before = rows_of(home)
    ran = cli("node", "compact", "--home", home.path, "--json")
    assert ran.json["size_bytes"] < 0.85 * ran.json["size_before_bytes"]
    assert rows_of(home) == before and not home.compact_dir.exists()
    assert cli("audit", "--home", home.path).status == 0


def test_before_the_switch_it_keeps_the_format_that_release_1_reads(cli, home):
    before = rows_of(home)
    assert cli("node", "compact", "--home", home.path).status == 0
    data = home.database_file.read_bytes()
    assert rows_of(home) == before and int.from_bytes(data[60:64]) == 1 and b"store_" not in data


def test_it_refuses_too_little_room_damaged_data_and_a_running_node(cli, home, monkeypatch):
    with home.locked():
        assert "already in use" in cli("node", "compact", "--home", home.path).err
    with monkeypatch.context() as patched:
        patched.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100 << 20))
        ran = cli("node", "compact", "--home", home.path)
        assert ran.status == 1 and "100 MiB free" in ran.err
    damaged = home.database_file.read_bytes().replace(b"REFUND_APPROVED", b"REFUND_APPROVEX")
    home.database_file.write_bytes(damaged)
    ran = cli("node", "compact", "--home", home.path)
    assert ran.status == 1 and "is damaged" in ran.err
    assert b"REFUND_APPROVEX" in home.database_file.read_bytes() and not home.compact_dir.exists()


# It dies at its nth step: a report of progress, or a call that opens, renames or removes a file.
KILLED = """
import os, pathlib, signal, sys
from refundnet.server.backup import compact
from refundnet.server.home import Home
left = int(sys.argv[2])
def step(*_):
    global left
    left -= 1
    if left == 0:
        os.kill(os.getpid(), signal.SIGKILL)
reports = iter(range(10**9))
events = "sqlite3.connect", "os.rename", "os.chmod", "shutil.rmtree"
sys.addaudithook(lambda event, _: event in events and step())
compact(Home(pathlib.Path(sys.argv[1])), lambda _: next(reports) % 12 or step())
"""


@pytest.mark.long
def test_a_kill_at_any_step_loses_nothing(home):
    mark_the_switch(home)
    before = rows_of(home)
    original = shutil.copytree(home.data_dir, home.path / "original")
    for step in count(1):
        status = subprocess.run([sys.executable, "-c", KILLED, home.path, str(step)], check=False).returncode
        assert rows_of(home) == before
        if status == 0:
            break
        assert status == -signal.SIGKILL
        # What the killed run left of its copy stays, for the next one to meet.
        shutil.copy(original / "node.db", home.database_file)
    assert step > 15 and not home.compact_dir.exists()
