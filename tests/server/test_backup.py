"""Check, backup, restore and reset, when something is wrong. tests/network has them on running nodes."""

from contextlib import closing

import pytest

from refundnet.server.home import create_home
from refundnet.server.settings import Settings
from refundnet.server.storage import SqliteStore
from tests.server.test_settings import GENESIS, KEYS


def opened(home, key=KEYS[0]):
    return closing(SqliteStore(home.database_file, GENESIS.network, key.public))


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = create_home(tmp_path / "home", GENESIS, KEYS[0], Settings())
    with opened(home) as store:
        store.commit([("receipts", b"a", b"amount=100")])
    monkeypatch.setenv("REFUNDNET_HOME", str(home.path))
    return home


def damage(file):
    file.write_bytes(file.read_bytes().replace(b"amount=100", b"amount=900"))


def test_damaged_data_is_never_backed_up_and_a_reset_keeps_it_aside(cli, home, tmp_path):
    assert cli("node", "check", "--json").json["data"] == "sound"
    damage(home.database_file)
    for words in ["backup", "--out", "backup.db"], ["check"]:
        ran = cli("node", *words)
        assert ran.status == 1
        assert (
            "node.db is damaged at the table 'receipts'" in ran.err
            and "repairs this from its peers" in ran.err
        )
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    aside = home.path / cli("node", "reset", "--json").json["set_aside"]
    assert b"amount=900" in (aside / "node.db").read_bytes() and not home.data_dir.exists()


def test_a_clean_check_clears_the_mark(cli, home):
    sound = home.database_file.read_bytes()
    damage(home.database_file)
    assert cli("node", "check").status == 1 and "receipts" in home.read_damage()
    home.database_file.write_bytes(sound)
    assert cli("node", "check").status == 0 and home.read_damage() is None


def test_a_bad_backup_is_refused_and_the_data_stays(cli, home, tmp_path):
    assert cli("node", "backup", "--out", "backup.db").status == 0
    assert "exists already" in cli("node", "backup", "--out", "backup.db").err
    whole = (tmp_path / "backup.db").read_bytes()
    (tmp_path / "cut.db").write_bytes(whole[:-4096])
    (tmp_path / "empty.db").touch()
    damage(tmp_path / "backup.db")
    SqliteStore(tmp_path / "other.db", b"o" * 32, KEYS[0].public).close()
    before = home.database_file.read_bytes(), sorted({*home.path.iterdir(), home.lock_file})
    for name, cause in {
        "backup.db": "backup.db is damaged at the table 'receipts'",
        "cut.db": "cut.db is damaged",
        "empty.db": "empty.db is damaged",
        "home/genesis.json": "is not a database",
        "other.db": "holds network 6f6f",
        "missing.db": "is not a file",
    }.items():
        ran = cli("node", "restore", name)
        assert ran.status and cause in ran.err
    assert (home.database_file.read_bytes(), sorted(home.path.iterdir())) == before


def test_another_members_backup_serves(cli, home, tmp_path):
    other = create_home(tmp_path / "other", GENESIS, KEYS[1], Settings())
    assert cli("node", "backup", "--out", "backup.db").status == 0
    assert cli("node", "restore", "backup.db", "--home", other.path).status == 0
    with opened(other, KEYS[1]) as store:
        assert store.get("receipts", b"a") == b"amount=100"
