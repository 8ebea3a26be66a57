"""What format 1 stored must open in every release. Never change the samples to make this pass."""

import json
import lzma
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from refundnet import Client, Key, Offer, Trade, Unreachable
from refundnet.files.keyring import Keyring
from refundnet.views.codec import to_json
from refundnet_testnet.network.ports import claim_ports
from tests.fixtures import PATIENCE_S

PASSPHRASE = "sample"
RELEASED = Path(__file__).parent / "released"
SAMPLE = RELEASED / "1/node"
# Words for people, which a release may improve.
WORDING = {"directive", "meaning", "summary"}


def unpacked(source, tmp_path):
    """A copy to work on. Git keeps no file private, so this does."""
    folder = shutil.copytree(source, tmp_path / "sample")
    for packed in folder.rglob("*.xz"):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
        packed.unlink()
    for file in filter(Path.is_file, folder.rglob("*")):
        file.chmod(0o600)
    return folder


@pytest.fixture
def sample(tmp_path):
    return unpacked(SAMPLE, tmp_path)


@contextmanager
def node_on(home):
    with claim_ports(1) as ports:
        api, p2p = (f"127.0.0.1:{port}" for port in (ports.api(0), ports.p2p(0)))
        command = [sys.executable, "-m", "refundnet", "node", "run", "--home", home]
        with subprocess.Popen([*command, "--api-listen", api, "--p2p-listen", p2p]) as process:
            try:
                with Client(f"http://{api}", timeout=1) as client:
                    while not is_ready(client):
                        assert process.poll() is None
                        time.sleep(0.1)
                yield f"http://{api}"
            finally:
                process.terminate()


def is_ready(client):
    try:
        return client.status().ready
    except Unreachable:
        return False


def kept_fields(old, new):
    """`new`, with only the fields that `old` had."""
    if isinstance(old, dict):
        return {name: old[name] if name in WORDING else kept_fields(old[name], new[name]) for name in old}
    return [kept_fields(*pair) for pair in zip(old, new, strict=True)] if isinstance(old, list) else new


def test_a_data_folder_keeps_every_receipt_and_its_network_goes_on(sample, cli):
    shop_key, ann_key = Key.load(sample / "shop.key"), Key.load(sample / "ann.key", PASSPHRASE)
    assert Keyring(sample).agent("friend") == ann_key.id
    log, trade = json.loads((sample / "log.json").read_text()), Trade.load(sample / "trade.json")
    with (
        node_on(sample / "home") as api,
        Client(api, shop_key, timeout=PATIENCE_S) as shop,
        Client(api, ann_key, timeout=PATIENCE_S) as ann,
    ):
        assert kept_fields(log, to_json(list(shop.events(follow=False)))[: len(log)]) == log
        assert ann.accept(Offer.load(sample / "offer.json")).id == trade.id
        assert shop.refund(trade, "20", idempotency_key="old").id == log[-1]["receipt"]["id"]
        assert shop.refund(trade, "31", idempotency_key="more").verdict == "AMOUNT_EXCEEDED"
        assert shop.refund(trade, "30", idempotency_key="rest").verdict == "REFUND_APPROVED"
        assert ann.claim(trade, idempotency_key="claim").detail["amount"] == "50"
    assert cli("audit", "--home", sample / "home").status == 0


@pytest.mark.parametrize("release", [1, 2])
def test_a_backup_restores_and_its_history_runs_to_the_same_checkpoints(release, tmp_path, cli):
    sample = unpacked(RELEASED / f"{release}/node", tmp_path)
    shutil.rmtree(sample / "home/data")
    assert cli("node", "restore", sample / "backup.db", "--home", sample / "home").status == 0
    audit = cli("audit", "--home", sample / "home", "--json")
    assert (audit.status, audit.json["receipts_and_notices"]) == (
        0,
        len(json.loads((sample / "log.json").read_text())),
    )


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("home/genesis.json", ("genesis", "show")),
        ("shop.key", ("key", "show")),
        ("offer.json", ("trade", "show")),
        ("trade.json", ("trade", "show")),
    ],
)
def test_a_newer_format_of_file_is_refused_by_name(sample, cli, file, command):
    text = (sample / file).read_text()
    (sample / file).write_text(
        text.replace('"format": 1', '"format": 99').replace("format = 1", "format = 99")
    )
    ran = cli(*command, sample / file)
    assert (ran.status, "99" in ran.err, "upgrade" in ran.err) == (2, True, True), ran.err


def test_a_newer_format_of_data_is_refused_by_name(sample, cli):
    with closing(sqlite3.connect(sample / "home/data/node.db")) as database:
        database.execute("PRAGMA user_version = 99")
    ran = cli("audit", "--home", sample / "home")
    assert (ran.status, "format 99" in ran.err) == (2, True), ran.err
