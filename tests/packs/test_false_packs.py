"""Each way to spoil a true pack is refused, with its reason."""

import io
import struct
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refundnet.files.genesis import load_genesis
from refundnet.packs import FalsePack, container, contents, making, verify_pack
from refundnet.packs.evidence import Sources
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.ledger.log import decode_entry
from refundnet_protocol.ledger.payments import gate
from refundnet_protocol.proofs import decode_proof, encode_proof
from refundnet_protocol.schema import codec
from tests.packs import stories
from tests.packs.stories import members_of, released, resealed

GENESIS = load_genesis(stories.GENESIS)
PACK = released("receipt")
MEMBERS = members_of(PACK)
NAMES = ("receipt", "decision", "case", "later")


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def zipped(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def patched(at, layout, *values):
    data = bytearray(PACK)
    struct.pack_into(layout, data, at, *values)
    return bytes(data)


def with_manifest(old, new):
    assert old in MEMBERS["manifest.json"]
    return container.write_zip({**MEMBERS, "manifest.json": MEMBERS["manifest.json"].replace(old, new)})


SECOND, DIRECTORY = PACK.index(b"PK\3\4", 1), PACK.index(b"PK\1\2")
SPOILT = {
    "empty": (b"", "not a ZIP"),
    "text": (b"hello", "not a ZIP"),
    "another zip": (zipped({"photo.jpg": b""}), "extra member, 'photo.jpg'"),
    "extra": (container.write_zip({**MEMBERS, "notes.txt": b"x"}), "extra member, 'notes.txt'"),
    "climbing name": (container.write_zip({**MEMBERS, "../\x1b": b"x"}), r"extra member, '../\x1b'"),
    "doubled": (PACK[:SECOND] + PACK, "holds manifest.json twice"),
    "missing": (container.write_zip(dict(list(MEMBERS.items())[:-1])), "lacks proof.msgpack"),
    "reordered": (container.write_zip(dict(reversed(MEMBERS.items()))), "headers were changed"),
    "zipped again": (zipped(MEMBERS), "zipped again"),
    "bomb": (zipped({"summary.txt": bytes(1 << 20)}, zipfile.ZIP_DEFLATED), "summary.txt is compressed"),
    "claims 4 GB": (patched(SECOND + 22, "<I", 2**32 - 1), "summary.txt is oversized"),
    "large manifest": (with_manifest(b"\n}", b" " * 5000 + b"}"), "manifest.json is oversized"),
    "encrypted": (patched(SECOND + 6, "<H", 1), "summary.txt is encrypted"),
    "data before": (b"#!/bin/sh\n" + PACK, "data before"),
    "data between": (PACK[:SECOND] + b"hidden" + PACK[SECOND:], "stray data after manifest.json"),
    "data before the directory": (PACK[:DIRECTORY] + b"hidden" + PACK[DIRECTORY:], "stray data after proof"),
    "data after": (PACK + b"hidden", "data after its end"),
    "a second pack after": (PACK + PACK, "data after its end"),
    "comment": (PACK[:-2] + b"\2\0hi", "headers were changed"),
    "newer format": (with_manifest(b'"format": 1', b'"format": 9'), "format, 9, is newer"),
    "format true": (with_manifest(b'"format": 1', b'"format": true'), "names no format"),
    "deep manifest": (container.write_zip({"manifest.json": b"[" * 4000}), "not JSON"),
    "other kind": (with_manifest(b'"receipt"', b'"case"'), "manifest.json is not what"),
    "edited": (PACK.replace(b"60.25", b"99.25"), "summary.txt does not have the hash"),
}


@pytest.mark.parametrize(("pack", "reason"), SPOILT.values(), ids=SPOILT)
def test_a_spoilt_pack_is_refused_with_the_reason(pack, reason):
    with pytest.raises(FalsePack) as refusal:
        verify_pack(pack, GENESIS)
    assert reason in str(refusal.value)


def test_a_huge_file_is_refused_without_being_read_whole(tmp_path):
    with (tmp_path / "huge.zip").open("wb") as file:
        file.truncate(1 << 36)
    with pytest.raises(FalsePack, match="oversized"):
        verify_pack(tmp_path / "huge.zip", GENESIS)


def test_a_pack_cut_anywhere_is_called_truncated():
    for length in range(4, len(PACK), 5):
        with pytest.raises(FalsePack, match="truncated"):
            verify_pack(PACK[:length], GENESIS)


def test_no_byte_of_the_file_is_free():
    for at in range(len(PACK)):
        with pytest.raises(FalsePack):
            verify_pack(flipped(PACK, at), GENESIS)


@pytest.mark.parametrize("name", NAMES)
def test_a_change_to_any_member_fails_though_the_manifest_is_made_to_fit(name):
    members = members_of(released(name))
    assert resealed(members) == released(name)
    for member in container.MEMBERS[1:]:
        data = members[member]
        closely = name == "later" and member.endswith("msgpack")
        for at in range(0, len(data), 5 if closely else len(data) // 8):
            with pytest.raises(FalsePack, match=r"proof fails|is not what the certified"):
                verify_pack(resealed({**members, member: flipped(data, at)}), GENESIS)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.sampled_from(container.MEMBERS[1:]), st.integers(0, 300), st.integers(0, 40), st.binary(max_size=40)
)
def test_spliced_members_give_a_reason_and_never_a_crash(member, at, length, new):
    data = MEMBERS[member][:at] + new + MEMBERS[member][at + length :]
    if data != MEMBERS[member]:
        with pytest.raises(FalsePack):
            verify_pack(resealed({**MEMBERS, member: data}), GENESIS)


def test_a_network_with_the_same_validators_is_still_another():
    other = Genesis("other", GENESIS.validators, GENESIS.policy)
    with pytest.raises(FalsePack, match="from another network"):
        verify_pack(PACK, other)
    with pytest.raises(FalsePack, match="proof fails"):
        verify_pack(with_manifest(GENESIS.network.hex().encode(), other.network.hex().encode()), other)


def test_the_decision_is_recomputed_and_not_read(monkeypatch):
    monkeypatch.setattr(contents, "decide", lambda *asked: gate.decide(*asked)._replace(rule=gate.RULES[2]))
    with pytest.raises(FalsePack, match=r"records RECONCILE .* the gate gives ALLOW"):
        verify_pack(released("decision"), GENESIS)


def parts_of(name):
    members = members_of(released(name))
    sources = codec(Sources).decode(members["entries.msgpack"])
    return members, sources, decode_proof(members["proof.msgpack"])


def selection(name, entries, definitions=()):
    """True entries with true paths, chosen by a forger."""
    members, sources, proof = parts_of(name)
    pool = (*sources.entries, *sources.definitions)
    chosen = Sources(tuple(pool[at] for at in entries), tuple(pool[at] for at in definitions))
    proof = proof._replace(paths=tuple(proof.paths[at] for at in (*entries, *definitions)))
    new = {"entries.msgpack": codec(Sources).encode(chosen), "proof.msgpack": encode_proof(proof)}
    return resealed({**members, **new})


def case_without(kind):
    entries = map(decode_entry, parts_of("case")[1].entries)
    return selection("case", [at for at, entry in enumerate(entries) if entry.kind != kind])


@pytest.mark.parametrize(
    ("pack", "reason"),
    [
        (case_without("case_ended"), "lacks the notice that ended"),
        (case_without("case_opened"), "opening of exactly one case"),
        (case_without("add_evidence"), "left out"),
        (selection("case", [1, 0]), "out of order"),
        (selection("case", [0, 0]), "repeated"),
        (selection("case", [-1]), "neither a receipt nor a decision"),
        (selection("case", [0], [1]), "adds none of its assets"),
        (selection("later", [0]), "lacks the vote that added the asset gold"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_true_entries_cannot_be_arranged_to_mislead(pack, reason):
    with pytest.raises(FalsePack, match=reason):
        verify_pack(pack, GENESIS)


def test_a_true_entry_about_something_else_is_no_part_of_a_case():
    _, sources, proof = parts_of("case")
    entries = [decode_entry(each) for each in (*parts_of("receipt")[1].entries, *sources.entries)]
    with pytest.raises(FalsePack, match="no part of its case"):
        making.make_pack(GENESIS, entries, [], proof)


def test_a_case_that_has_ended_can_lack_none_of_its_entries():
    _, sources, proof = parts_of("case")
    entries = [decode_entry(each) for each in sources.entries]
    assert {"take_turn", "add_evidence", "vote"} <= {each.kind for each in entries}
    for left_out in entries:
        with pytest.raises(FalsePack):
            making.make_pack(GENESIS, [each for each in entries if each is not left_out], [], proof)
