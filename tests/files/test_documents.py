"""Files as editors save them, and files that are wrong."""

import json
import os

import pytest

from refundnet import Key, Offer, Trade
from refundnet.client.signing import countersign, make_offer
from refundnet.files.documents import FileError, read_document, write_document
from refundnet.files.genesis import load_genesis, load_policy, save_genesis
from refundnet_protocol.genesis import genesis_from_dict
from refundnet_protocol.ledger import trades

SELLER, BUYER = Key(b"s" * 32), Key(b"b" * 32)
GENESIS = genesis_from_dict(
    {
        "format": 1,
        "name": "market",
        "validators": [{"name": "only", "key": SELLER.id}],
        "policy": {"assets": {"credit": {"decimals": 2, "bound": "4.02"}}},
    }
)
TRADE = trades.Trade(
    GENESIS.network,
    trades.TradeKind.EXTERNAL,
    BUYER.public,
    SELLER.public,
    "credit",
    402,
    trades.Terms(),
    9,
    "café",
)
OFFER = make_offer(TRADE, SELLER, SELLER.public, 2)
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    **{
        name: lambda text, name=name: text.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")
    },
}


@pytest.mark.parametrize("suffix", [".toml", ".json"])
@pytest.mark.parametrize("form", SAVED)
def test_an_editor_changes_neither_the_network_nor_what_was_signed(tmp_path, form, suffix):
    genesis, offer = tmp_path / f"genesis{suffix}", tmp_path / f"offer{suffix}"
    save_genesis(genesis, GENESIS)
    OFFER.save(offer)
    for file in (genesis, offer):
        file.write_bytes(SAVED[form](file.read_text("utf-8")))
    assert load_genesis(genesis).network == GENESIS.network
    assert countersign(Offer.load(offer), BUYER, OFFER.network, 2).trade == TRADE


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'panel_timout = "5s"', "did you mean panel_timeout"),
        (b"panel_timeout = 5", "panel_timeout: must be a duration"),
        (b"\n\npanel_timeout = 5s", "line 3"),
        (b'{"panel_size": 3, "panel_size": 5}', "appears twice"),
        (b'{"panel_size": 3,\n}', "line 2"),
        (b"[assets.credit]\ndecimals = 2\nbound = 4.02", "assets.credit.bound: must be an amount in quotes"),
        (b'{"a":' * 100_000, "nested too deeply"),
        (b"\x81\x8d", "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_policy_names_its_file_and_the_line_or_field(tmp_path, content, cause):
    (tmp_path / "policy.toml").write_bytes(content)
    with pytest.raises(FileError, match=rf"policy\.toml: .*{cause}"):
        load_policy(tmp_path / "policy.toml")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "newer than this release"),
        ({"document": "refundnet key"}, "but a refundnet key"),
        ({"amount": 4.02}, "amount: must be a string"),
        ({"ammount": "1"}, "did you mean amount"),
        ({"terms": {"a": {"b": {"c": {}}}}}, "not a trade's terms"),
        ({"kind": "gift"}, "kind: must be one of"),
        ({"terms": {"max_refunds": "1"}}, "max_refunds"),
    ],
)
def test_a_bad_offer_names_the_field(change, cause):
    with pytest.raises(ValueError, match=cause):
        countersign(Offer.from_json(json.dumps({**OFFER.to_dict(), **change})), BUYER, OFFER.network, 2)


def test_a_written_file_is_no_more_open_than_the_umask_allows(tmp_path):
    usual = os.umask(0o027)
    try:
        write_document(tmp_path / "offer.json", {})
    finally:
        os.umask(usual)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o640]


def test_an_offer_equals_its_copy_and_is_no_trade():
    assert {Offer.from_json(OFFER.to_json())} == {OFFER}
    with pytest.raises(ValueError, match="not a refundnet trade, but a refundnet offer"):
        Trade.from_json(OFFER.to_json())


def test_a_json_file_with_a_comment_on_top_is_not_blamed_as_toml(tmp_path):
    (tmp_path / "a.json").write_text("// a note\n{}")
    with pytest.raises(FileError, match="bad JSON"):
        read_document(tmp_path / "a.json")


def test_a_write_replaces_nothing_unasked_and_leaves_no_draft(tmp_path):
    file = tmp_path / "a.json"
    write_document(file, {"n": 1})
    with pytest.raises(FileError, match="exists already"):
        write_document(file, {"n": 2})
    assert (read_document(file), list(tmp_path.iterdir())) == ({"n": 1}, [file])


def test_a_missing_file_a_folder_and_a_huge_file_are_each_named(tmp_path, monkeypatch):
    monkeypatch.setattr("refundnet.files.documents.MAX_DOCUMENT_BYTES", 4)
    (tmp_path / "big").write_text("a = 1")
    for name, cause in (("none", "No such file"), ("", "directory"), ("big", "larger than the limit")):
        with pytest.raises(FileError, match=cause):
            read_document(tmp_path / name)
