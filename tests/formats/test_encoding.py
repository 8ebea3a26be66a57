import json
import tracemalloc

import msgpack
import msgpack.fallback
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refundnet_protocol import merkle
from refundnet_protocol.amounts import MAX_UNITS, format_amount, parse_amount
from refundnet_protocol.durations import format_duration, parse_duration
from refundnet_protocol.encoding import Malformed, pack, unpack
from refundnet_protocol.keys import SigningKey, from_did, to_did
from refundnet_protocol.ledger.actions import ACTIONS
from refundnet_protocol.ledger.log import Notice, Receipt
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.limits import MAX_ACTIONS, MAX_OPERATION_BYTES
from refundnet_protocol.operation import decode_operation, verify_operation
from refundnet_protocol.plain import to_plain
from refundnet_protocol.schema import added_fields, codec
from refundnet_protocol.signatures import verify
from tests.formats.values import values_of
from tests.ledger.world import World

RECORDS = st.one_of(map(values_of, [Receipt, Notice, *(kind.action for kind in ACTIONS)]))
WORLD = World()
OPERATION = WORLD.sign("A", Refund(bytes(32), 300), key="k")


def edits(data):
    """The bytes with a short run replaced."""
    return st.builds(
        lambda at, cut, put: data[:at] + put + data[at + cut :],
        st.integers(0, len(data)),
        st.integers(0, 3),
        st.binary(max_size=3),
    )


@settings(max_examples=150)
@given(RECORDS, st.data())
def test_a_record_round_trips_and_no_other_bytes_give_it(record, data):
    form = codec(type(record))
    encoded = form.encode(record)
    assert form.decode(encoded) == form.load(encoded) == record
    edited = data.draw(edits(encoded))
    try:
        assert form.encode(form.decode(edited)) == edited
    except Malformed:
        assert edited != encoded


@settings(max_examples=150)
@given(edits(OPERATION.raw).filter(lambda raw: raw != OPERATION.raw))
def test_any_edit_of_an_operation_is_refused(raw):
    with pytest.raises(Malformed):
        verify_operation(decode_operation(raw, WORLD.genesis.network))


@pytest.mark.parametrize(
    "data",
    [
        b"\xcc\x01",  # 1 in two bytes
        b"\xd9\x01a",  # "a" with a length byte
        b"\xdc\x00\x00",  # an empty array with a long header
        b"\x01\x01",
        b"\x81\x01\x01",
        b"\xa1\xff",
        b"\xdd\xff\xff\xff\xff",
        b"\x91" * 5000 + b"\x01",
        b"",
    ],
)
def test_msgpack_in_another_form_is_refused(data):
    with pytest.raises(Malformed):
        unpack(data)


@pytest.mark.parametrize("depth", [400, 1000, 1023, 5000])
def test_deep_nesting_is_malformed_to_the_pure_python_decoder_too(monkeypatch, depth):
    monkeypatch.setattr(msgpack, "unpackb", msgpack.fallback.unpackb)
    monkeypatch.setattr(msgpack, "Packer", msgpack.fallback.Packer)
    with pytest.raises(Malformed):
        decode_operation(b"\x91" * depth + b"\x01" + bytes(64), bytes(32))


def test_nested_array_headers_reserve_bounded_memory():
    data = (b"\xdc\xff\xff" * 1000).ljust(MAX_OPERATION_BYTES, b"\0")
    tracemalloc.start()
    try:
        with pytest.raises(Malformed):
            unpack(data)
        assert tracemalloc.get_traced_memory()[1] < 150 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("position", "value", "problem"),
    [
        (0, bytes(32), "is for network 0000"),
        (3, -1, "epoch"),
        (3, 1.0, "epoch"),
        (4, True, "seen"),
        (5, [], "1 to 256 actions"),
        (5, [["k", "refund", [bytes(32), b"\1"]]] * (MAX_ACTIONS + 1), "1 to 256 actions"),
        (5, [["", "refund", [bytes(32), b"\1"]]], "idempotency key"),
        (5, [["k", "steal", []]], "must be one of"),
        (5, [["k", "refund", [bytes(32), b""]]], "amount: must be above zero"),
        (5, [["k", "refund", [bytes(32), b"\0\1"]]], "amount: .* minimal"),
        (5, [["k", "refund", [bytes(32), 1]]], "amount"),
        (5, [["k", "refund", [bytes(32), b"\1" * 33]]], r"below 2\^256"),
        (5, [["k", "refund", [bytes(MAX_OPERATION_BYTES)]]], "the limit is 131072"),
    ],
)
def test_a_malformed_operation_is_refused_with_its_cause(position, value, problem):
    fields = msgpack.unpackb(OPERATION.raw[:-64])
    fields[position] = value
    with pytest.raises(Malformed, match=problem):
        decode_operation(pack(fields) + bytes(64), WORLD.genesis.network)


def test_the_id_hashes_the_signed_bytes_and_not_the_signature():
    assert decode_operation(OPERATION.raw[:-64] + bytes(64), WORLD.genesis.network).id == OPERATION.id


def test_an_amount_is_exact():
    assert parse_amount("4.02", 6) == 4_020_000
    assert parse_amount("9.223372036854775808", 18) == 2**63


@pytest.mark.parametrize(
    "text", ["", "0", "0.00", "-1", "+1", "1e2", "1.001", "1,00", "\u0661", "NaN", "1_0", "1\n", "9" * 5000]
)
def test_a_sign_zero_or_excess_decimals_is_no_amount(text):
    with pytest.raises(Malformed):
        parse_amount(text, 2)


@given(
    st.integers(1, MAX_UNITS), st.integers(0, 18), st.integers(0, 10**12), st.binary(min_size=32, max_size=32)
)
def test_values_formatted_for_people_parse_back(units, decimals, duration_ms, public):
    assert parse_amount(format_amount(units, decimals), decimals) == units
    assert parse_duration(format_duration(duration_ms)) == duration_ms
    assert from_did(to_did(public)) == public


DID = "did:key:z6MktwupdmLXVVqTzCw4i46r4uGyosGXRnR3XjN4Zq7oMMsw"


@pytest.mark.parametrize(
    "did",
    [
        DID[9:],
        DID[:-1],
        DID + "\n",
        DID[:-1] + " ",
        DID[:-1] + "0",
        DID[:-1] + "é",
        DID.replace("6Mk", "6LS"),
    ],
)
def test_a_key_has_one_spelling(did):
    with pytest.raises(Malformed, match="not an Ed25519 did:key"):
        from_did(did)


def test_keys_are_rfc_8032s_and_a_key_of_small_order_signs_nothing():
    key = SigningKey(bytes.fromhex("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60"))
    assert key.public.hex() == "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"
    assert key.id == DID
    assert key.sign(b"").hex().startswith("e5564300c360ac729086e2cc806e828a")
    identity = b"\1" + bytes(31)
    assert not verify(identity, b"anything", identity + bytes(32))


@pytest.mark.parametrize("count", range(1, 10))
def test_a_merkle_path_proves_its_own_leaf_only(count):
    leaves = [bytes([number]) * 32 for number in range(count)]
    for index, leaf in enumerate(leaves):
        path = merkle.path(leaves, index)
        assert merkle.root_from_path(leaf, index, count, path) == merkle.root(leaves)
        assert merkle.root_from_path(b"x" * 32, index, count, path) != merkle.root(leaves)


@pytest.mark.parametrize("kind", ACTIONS, ids=lambda kind: kind.name)
@settings(max_examples=15)
@given(data=st.data())
def test_any_action_that_a_node_takes_can_be_shown(kind, data):
    action = data.draw(values_of(kind.action))
    try:
        WORLD.sign("A", action)
    except Malformed:
        return
    defaults = kind.action._field_defaults
    unused = [name for name in added_fields(kind.action) if getattr(action, name) == defaults[name]]
    shown = list(json.loads(json.dumps(to_plain(action, 18))))
    assert shown == [name for name in kind.action._fields if name not in unused]
