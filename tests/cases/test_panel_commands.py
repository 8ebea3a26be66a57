"""The commands for sealed files, appeals and arbiters' records."""

from pathlib import Path

import pytest

from refundnet import EncryptionKey, Key
from refundnet.files.keyring import Keyring
from tests.fixtures import make_trade


@pytest.fixture
def suit(cli, start_solo, monkeypatch):
    solo = start_solo(policy={"appeal_window": "2d"})
    monkeypatch.setenv("REFUNDNET_NODE", solo.url)
    buyer, seller = solo.client(), solo.client()
    names = {key.id: f"arbiter{number}" for number, key in enumerate(solo.arbiters)}
    for name, key in (
        ("buyer", buyer.key),
        ("seller", seller.key),
        *zip(names.values(), solo.arbiters, strict=True),
    ):
        Keyring().add_key(name, key)
    case = buyer.dispute(make_trade(buyer, seller), idempotency_key="dispute").case
    Path("photo").write_bytes(b"wet")
    return case, lambda: [names[each] for each in buyer.case(case).panel]


def test_file_goes_to_a_panel_and_on_to_the_appeal_that_overturns_it(cli, suit):
    case, panel = suit
    first, second, _ = panel()
    sent = cli("case", "send", case, "photo", "--as", "buyer")
    assert "no encryption key yet for" in sent.err
    assert "this node's word" in sent.err
    (item,) = cli("case", "show", case, "--json").json["evidence"]
    fetch = ("case", "fetch", case, item["number"], "--out")
    assert cli(*fetch, "copy", "--as", first).status == 1
    for number in range(8):
        cli("case", "publish-key", "--as", f"arbiter{number}")
    assert first in cli("case", "share", "--as", "buyer").out
    assert "No reader" in cli("case", "share", "--as", "buyer").out
    assert (cli(*fetch, "copy", "--as", first).status, Path("copy").read_bytes()) == (0, b"wet")
    assert "exists already" in cli(*fetch, "copy", "--as", first).err

    cli("case", "vote", case, "reject", "--reason", "It looks dry", "--as", first)
    assert "no reason" in cli("case", "vote", case, "--same-as", first, "--as", second).err
    assert "your appeal or waiver" in cli("case", "list", "buyer").out
    assert "unless it is appealed" in cli("explain", case).out
    assert cli("case", "waive", case, "--as", "seller").status == 1
    assert cli("case", "appeal-ruling", case, "--note", "Look again", "--as", "buyer").status == 0
    assert cli(*fetch, "again", "--as", panel()[0]).status == 0
    shown = cli("case", "show", case).out
    assert all(
        words in shown for words in (f"{first}: It looks dry", "Look again", "appeal's panel", "3 bytes")
    )
    for arbiter in panel()[:3]:
        cli("case", "vote", case, "award", "100", "--reason", "It is wet", "--as", arbiter)
    assert "on appeal, a larger panel ruled: award 100" in cli("explain", case).out

    (record,) = cli("case", "arbiters", first, "--json").json
    assert [record[name] for name in ("drawn", "votes", "rulings", "overturned")] == [1, 1, 1, 1]
    assert cli("case", "arbiters").out.count("1 of 1") == 2
    assert "1 of 1" in cli("explain", record["arbiter"]).out
    assert cli("case", "arbiters", "buyer").status != 0


def test_lost_encryption_key_is_replaced_only_on_request(cli, suit):
    case, _ = suit
    for signer in ("buyer@buyer", "buyer"):
        assert cli("case", "publish-key", "--as", signer).status == 0
    (file,) = Path("keys/encryption").glob("*/*.key")
    file.unlink()
    assert "--replace" in cli("case", "send", case, "photo", "--as", "buyer").err
    assert cli("case", "publish-key", "--replace", "--as", "buyer").status == 0
    assert cli("case", "send", case, "photo", "--as", "buyer").status == 0
    Path("film").write_bytes(bytes((8 << 20) + 1))
    assert "larger than 8 MiB" in cli("case", "send", case, "film", "--as", "buyer").err
    assert "missing" in cli("case", "send", case, "missing", "--as", "buyer").err


def test_encryption_key_file_keeps_its_passphrase_and_is_no_signing_key(tmp_path):
    key, file = EncryptionKey.generate(), tmp_path / "sealing.key"
    key.save(file, "open sesame")
    assert key.secret.hex() not in file.read_text() + repr(key)
    assert EncryptionKey.load(file, "open sesame").secret == key.secret
    with pytest.raises(ValueError, match="but a refundnet encryption key"):
        Key.load(file)


@pytest.mark.parametrize(
    ("arbiters", "policy", "warning"),
    [
        (0, "", "a panel needs 3 arbiters, and this network has 0"),
        (2, "", "a panel needs 3 arbiters, and this network has 2"),
        (3, "", None),
        (7, 'appeal_window = "2d"', "a panel and its appeal need 8 arbiters"),
        (8, 'appeal_window = "2d"', None),
    ],
)
def test_genesis_create_warns_of_too_few_arbiters(cli, arbiters, policy, warning):
    Path("policy.toml").write_text(f"panel_size = 3\n{policy}")
    listed = [f"--arbiter={Key.generate().id}" for _ in range(arbiters)]
    ran = cli(
        "genesis", "create", "--name=n", f"--validator=v={Key.generate().id}", "--policy=policy.toml", *listed
    )
    assert ran.status == 0
    assert warning in ran.err if warning else "arbiter" not in ran.err
