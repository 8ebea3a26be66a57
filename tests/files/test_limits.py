"""A document's shape is checked before it is parsed, whichever command reads it."""

import json
import tomllib
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from refundnet.files import shape
from refundnet.files.documents import parse_document, read_limited
from refundnet.packs import FalsePack, container, verify_pack
from refundnet_protocol.limits import MAX_GENESIS_BALANCES
from tests.packs import stories

DEEP_KEY = "a" + ".a" * 20_000
TOO_MUCH = {
    "dotted key": (f"{DEEP_KEY} = 1", "32 levels (at line 1)"),
    "quoted and spaced key": ("'a'" + ' . "a"' * 99 + " = 1", "32 levels"),
    "table's name": (f"\n[{DEEP_KEY}]", "32 levels (at line 2)"),
    "dots within inline tables": ("a = " + "{a.a.a.a = " * 10, "32 levels"),
    "lists": ("a = " + "[" * 9999, "32 levels"),
    "json": ('{"a":' * 9999, "32 levels"),
    "after a comment with a quote": (f'# """\n{DEEP_KEY} = 1', "32 levels"),
    "after text that ends in quotes": (f'a = {{b = """x"""", {DEEP_KEY} = 1}}', "32 levels"),
    "after a backslash in literal text": (f"a = {{b = '\\', {DEEP_KEY} = 1}}", "32 levels"),
    "long text": (json.dumps({"note": "x" * 70_000}), "65,536 characters"),
    "long number": ("a = 0x" + "f" * 5000, "1,000 characters"),
    "tables": ("".join(f"[t{number}]\n" for number in range(120_001)), "120,000 tables"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_a_shape_past_a_limit_is_refused_and_the_limit_is_named(name):
    text, limit = TOO_MUCH[name]
    with pytest.raises(ValueError, match="limit") as refusal:
        parse_document(text)
    assert limit in str(refusal.value)


def test_values_are_counted(monkeypatch):
    monkeypatch.setattr(shape, "MAX_TOKENS", 100)
    with pytest.raises(ValueError, match="limit of 100 names, values"):
        parse_document(f"a = {[1] * 51}")


@pytest.mark.parametrize("write", [tomli_w.dumps, lambda table: json.dumps(table, indent=2)])
def test_the_limits_leave_room_for_the_largest_genesis(monkeypatch, write):
    # A hundredth of the balances under a hundredth of each limit.
    monkeypatch.setattr(shape, "MAX_TOKENS", shape.MAX_TOKENS // 100)
    monkeypatch.setattr(shape, "MAX_TABLES", shape.MAX_TABLES // 100)
    balance = {"agent": "did:key:" + "z" * 48, "asset": "credit", "amount": "10.5"}
    genesis = {"balances": [balance] * (MAX_GENESIS_BALANCES // 100)}
    assert parse_document(write(genesis)) == genesis


@settings(max_examples=60)
@given(st.lists(st.text("\"'\\#\n[{. a") | st.just("[." * 40), min_size=1, max_size=6), st.booleans())
def test_marks_inside_text_neither_count_as_nesting_nor_hide_it(texts, multiline):
    text = tomli_w.dumps({each: each + "[" * 40 for each in texts}, multiline_strings=multiline)
    assert parse_document(text) == tomllib.loads(text)
    with pytest.raises(ValueError, match="nested too deeply"):
        parse_document(text + "b" + ".b" * 40 + " = 1")


@pytest.mark.parametrize(
    "words",
    [
        "trade show deep.toml",
        "genesis show deep.toml",
        "genesis create --name x --validator a=a --policy deep.toml",
        "key show deep.toml",
        "verify pack.zip --genesis deep.toml",
    ],
)
def test_every_kind_of_document_has_the_limits(cli, words):
    Path("deep.toml").write_text(f"{DEEP_KEY} = 1")
    ran = cli(*words.split())
    assert (ran.status, "deep.toml: it is nested too deeply" in ran.err) == (2, True)


def test_a_file_with_no_end_is_refused():
    with pytest.raises(ValueError, match="larger than the limit of 5000000 bytes"):
        read_limited(Path("/dev/zero"), 5_000_000)


@pytest.mark.parametrize("name", [container.ENTRIES, container.PROOF])
def test_a_packs_values_are_counted_before_they_are_built(name):
    lists = b"\xdd" + (1_999_000).to_bytes(4) + (b"\x91" * 100 + b"\xc0") * 20
    pack = stories.resealed({**stories.members_of(stories.released("receipt")), name: lists})
    with pytest.raises(FalsePack, match=f"{name} is oversized: .* 2,000,000 values"):
        verify_pack(pack, stories.GENESIS)
