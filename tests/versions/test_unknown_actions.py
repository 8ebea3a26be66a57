"""From version 2 on, an action that is not in force gets a receipt, and spoils no block."""

import pytest

from refundnet_protocol.encoding import Malformed, pack
from refundnet_protocol.hashing import tagged
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.operation import read_operation, verify_operation
from refundnet_protocol.versions import rules_of
from tests.ledger.world import World, key_of

STRANGE = {
    "a new name": ("redeem_all", (1, "x", (b"y", None))),
    "a new field": ("refund", (bytes(32), b"\1", *[False] * 20)),
    "a wrong field": ("refund", (bytes(32), b"")),
    "the stand-in's own name": ("unknown_action", ("refund", bytes(32))),
}


def signed(network, *rows):
    key = key_of("ann")
    body = pack((network, key.public, bytes(16), 0, 0, rows))
    return body + key.sign(tagged(b"operation/1", body))


def nested(depth):
    value = ()
    for _ in range(depth - 1):
        value = (value,)
    return value


@pytest.mark.parametrize(("name", "fields"), STRANGE.values(), ids=STRANGE)
def test_it_is_refused_alone_and_leaves_its_key_free(name, fields):
    world = World()
    trade = world.trade("bob", "ann", 9)
    raw = signed(world.genesis.network, ("one", name, fields), ("one", "refund", (trade, b"\5")))
    with pytest.raises(Malformed):
        read_operation(raw, world.genesis.network, rules_of(1))
    operation = read_operation(raw, world.genesis.network, rules_of(2))
    verify_operation(operation)
    world.commit(operation)
    unknown, refund = world.ledger.receipts(operation.id)
    assert (unknown.verdict, unknown.kind, action_of(unknown).name) == (
        "NOT_IN_FORCE",
        "unknown_action",
        name,
    )
    assert (refund.verdict, action_of(refund)) == ("REFUND_APPROVED", Refund(trade, 5))


@pytest.mark.parametrize(("fields", "is_valid"), [(nested(16), True), (nested(17), False), ((1.5,), False)])
def test_what_libraries_might_read_differently_is_never_valid(fields, is_valid):
    raw = signed(bytes(32), ("one", "new", fields))
    if is_valid:
        assert read_operation(raw, bytes(32), rules_of(2)).actions[0].action.name == "new"
    else:
        with pytest.raises(Malformed, match="the fields"):
            read_operation(raw, bytes(32), rules_of(2))
