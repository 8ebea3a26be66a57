"""The published actions are the code's, and are enough to write a signer from."""

import json
from hashlib import sha256

import msgpack
import pytest
from eth_account import Account
from eth_account.messages import encode_defunct
from nacl.signing import SigningKey

from refundnet_protocol.ledger.actions import ACTIONS_BY_NAME
from refundnet_protocol.operation import NotInForce, decode_operation, verify_operation
from refundnet_protocol.versions import rules_of
from tests.formats.actions import PATH, make

PUBLISHED = json.loads(PATH.read_text())
KEYS = {name: SigningKey(bytes.fromhex(key["seed"])) for name, key in PUBLISHED["keys"].items()}
NETWORK = bytes.fromhex(PUBLISHED["network"])
EXAMPLES = [(name, each) for name, action in PUBLISHED["actions"].items() for each in action["examples"]]


def test_the_published_file_is_not_stale():
    assert make() == PUBLISHED, "run python -m tests.formats.actions"


def test_every_action_has_an_example_of_its_first_version():
    first = {
        name: min(each["protocol_version"] for each in action["examples"])
        for name, action in PUBLISHED["actions"].items()
    }
    assert first == {name: kind.since for name, kind in ACTIONS_BY_NAME.items()}


def test_every_inner_signature_is_explained_and_some_operations_name_an_account():
    signing = {
        name for name, kind in ACTIONS_BY_NAME.items() if kind.verify or "signature" in kind.action._fields
    }
    assert {name for name, each in EXAMPLES if "signatures" in each} == signing
    assert {"refund", "record_trade", "freeze"} <= {
        name for name, each in EXAMPLES if each["signer"] != each["account"]
    }


def test_a_node_takes_each_example_from_its_version_on():
    for name, example in EXAMPLES:
        raw, version = bytes.fromhex(example["operation"]), example["protocol_version"]
        operation = decode_operation(raw, NETWORK, rules_of(version))
        verify_operation(operation)
        assert type(operation.actions[0].action) is ACTIONS_BY_NAME[name].action
        if version > 1:
            with pytest.raises(NotInForce):
                decode_operation(raw, NETWORK, rules_of(version - 1))


def wire(value, field):
    match field["type"]:
        case _ if value is None:
            assert field["nullable"]
            return None
        case "record":
            return record(value, PUBLISHED["records"][field["record"]])
        case "list":
            return [wire(each, field["items"]) for each in value]
        case "bytes" | "agent":
            return bytes.fromhex(value)
        case "amount":
            return int(value).to_bytes(48).lstrip(b"\0")
    return value


def record(values, fields):
    fields = list(fields)
    while fields and "since" in fields[-1] and values[fields[-1]["name"]] == fields[-1]["default"]:
        fields.pop()
    return [wire(values[field["name"]], field) for field in fields]


def public(name):
    return bytes(KEYS[name].verify_key)


def test_the_file_alone_gives_every_operation_byte_for_byte():
    for name, example in EXAMPLES:
        fields = record(example["fields"], PUBLISHED["actions"][name]["fields"])
        assert msgpack.packb(fields).hex() == example["encoded_fields"], name
        body = [NETWORK, public(example["account"]), bytes.fromhex(example["nonce"]), example["epoch"]]
        body += [example["seen"], [[example["idempotency_key"], name, fields]]]
        if example["signer"] != example["account"]:
            body.append(public(example["signer"]))
        message = b"refundnet/operation/1\0" + msgpack.packb(body)
        signature = KEYS[example["signer"]].sign(message).signature
        assert (msgpack.packb(body) + signature).hex() == example["operation"], name
        assert sha256(message).hexdigest() == example["id"]


def message_of(name, fields, signed):
    if name == "rotate_key":
        return b"refundnet/new-key/1\0" + bytes.fromhex(
            fields["network"] + fields["account"] + fields["new_key"]
        )
    trade = fields["offered"] if name == "propose" else fields["signed"]["trade"]
    party = bytes.fromhex(trade["payer" if "payer" in signed["field"] else "payee"])
    encoded = msgpack.packb(record(trade, PUBLISHED["records"]["Trade"]))
    if public(signed["signer"]) == party:
        return b"refundnet/trade/1\0" + encoded
    return b"refundnet/trade-for/1\0" + party + encoded


def test_the_file_alone_gives_every_inner_signature():
    for name, example in EXAMPLES:
        for signed in example.get("signatures", ()):
            if "text" in signed:
                account = Account.from_key(signed["secp256k1_key"])
                assert account.address == example["fields"]["address"]
                signature = bytes(account.sign_message(encode_defunct(text=signed["text"])).signature)
            else:
                message = message_of(name, example["fields"], signed)
                assert message.hex() == signed["message"]
                signature = KEYS[signed["signer"]].sign(message).signature
            held = example["fields"]
            for step in signed["field"].split("."):
                held = held[step]
            assert signature.hex() == signed["signature"] == held
