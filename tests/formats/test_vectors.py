"""The ledger's formats hold still. After a deliberate change: python -m tests.formats.test_vectors"""

import json
from hashlib import sha256
from pathlib import Path

import msgpack
from nacl.signing import VerifyKey

from refundnet_protocol.genesis import genesis_from_dict, genesis_to_dict
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from tests.ledger.world import World, key_of

PATH = Path(__file__).parents[2] / "protocol/vectors/ledger.json"


def make_vectors():
    world = World(bound=100, arbiters=[], protocol_version=1)
    signed = [world.signed_trade(*pair, 50, reference="order-7") for pair in ("BA", "CB", "AC")]
    steps = []
    for name, trade in zip("ABC", signed, strict=True):
        operation = world.sign(name, RecordTrade(trade), Refund(trade.trade.id, 40))
        world.wait("10s")
        entries = world.commit(operation).entries
        steps.append(
            {
                "signer": name,
                "trade": {"signed_bytes": trade.trade.signed_bytes.hex(), "id": trade.trade.id.hex()},
                "operation": {"bytes": operation.raw.hex(), "id": operation.id.hex()},
                "receipts": [
                    {
                        "verdict": entry.verdict,
                        "bytes": log.encode_entry(entry).hex(),
                        "digest": log.entry_digest(log.encode_entry(entry)).hex(),
                    }
                    for entry in entries
                ],
                "refund_dependency_graph_hash": entries[1].detail.refund_dependency_graph_hash.hex(),
            }
        )
    keys = {name: key_of(name) for name in "ABC"}
    return {
        "format": 1,
        "keys": {
            name: {"seed": key.seed.hex(), "public": key.public.hex(), "id": key.id}
            for name, key in keys.items()
        },
        "genesis": genesis_to_dict(world.genesis),
        "genesis_bytes": world.genesis.encoded.hex(),
        "network": world.genesis.network.hex(),
        "steps": steps,
    }


def hashed(tag, data):
    return sha256(b"refundnet/" + tag + b"\0" + data).digest()


def test_the_code_gives_the_vectors():
    vectors = json.loads(PATH.read_text())
    assert make_vectors() == vectors
    assert genesis_from_dict(vectors["genesis"]).network.hex() == vectors["network"]


def test_the_vectors_check_out_with_msgpack_sha256_and_ed25519_alone():
    vectors = json.loads(PATH.read_text())
    assert hashed(b"genesis/1", bytes.fromhex(vectors["genesis_bytes"])).hex() == vectors["network"]
    reached = bytes(32)
    for step in vectors["steps"]:
        raw, public = (
            bytes.fromhex(step["operation"]["bytes"]),
            bytes.fromhex(vectors["keys"][step["signer"]]["public"]),
        )
        VerifyKey(public).verify(b"refundnet/operation/1\0" + raw[:-64], raw[-64:])
        assert hashed(b"operation/1", raw[:-64]).hex() == step["operation"]["id"]
        [[trade, payer_signature, _]] = msgpack.unpackb(raw[:-64])[5][0][2]
        VerifyKey(trade[2]).verify(b"refundnet/trade/1\0" + msgpack.packb(trade), payer_signature)
        trade_id = hashed(b"trade/1", msgpack.packb(trade))
        assert trade_id.hex() == step["trade"]["id"]
        edge = hashed(b"edge/1", msgpack.packb([trade_id, public, bytes([40])]) + reached)
        assert edge.hex() == step["refund_dependency_graph_hash"]
        reached = hashed(b"inbound/1", bytes(32) + edge)
        for receipt in step["receipts"]:
            assert hashed(b"entry/1", bytes.fromhex(receipt["bytes"])).hex() == receipt["digest"]


if __name__ == "__main__":
    PATH.write_text(json.dumps(make_vectors(), indent=1) + "\n")
