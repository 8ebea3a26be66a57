"""Each version's rule for signatures holds whatever the libraries do with crafted ones."""

import pytest
from ed25519_zebra import ed_verify
from hypothesis import given
from hypothesis import strategies as st

from refundnet import Client, Key
from refundnet_protocol import signatures
from refundnet_protocol.gossip.messages import Operations, encode_message
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.operation import Keyed, sign_operation
from refundnet_protocol.signature_vectors import MESSAGE, VECTORS, library_fault
from refundnet_protocol.signatures import verify, verify_cofactored
from refundnet_testnet.workload.rare import MixedOrderKey
from tests.consensus.nets import AGENT, Net
from tests.formats import crafted_signatures as crafted

SEEDS = st.binary(min_size=32, max_size=32)


def crafted_operation(genesis):
    actions = [Keyed("crafted", Refund(bytes(32), 1))]
    signer = MixedOrderKey(AGENT)
    return sign_operation(signer, genesis.network, nonce=bytes(16), epoch=0, seen=0, actions=actions)


def test_the_vectors_are_what_the_curves_arithmetic_gives_and_the_libraries_pass_them():
    assert crafted.vectors(MESSAGE) == [
        (
            each.name,
            bytes.fromhex(each.key),
            bytes.fromhex(each.r + each.s),
            each.cofactorless,
            each.cofactored,
        )
        for each in VECTORS
    ]
    assert library_fault() is None


@pytest.mark.parametrize(
    ("rule", "changed", "fault"),
    [
        ("verify", verify_cofactored, "PyNaCl accepts an R of mixed order"),
        ("verify_cofactored", verify, "zebra-bindings refuses an R of mixed order"),
        ("verify_cofactored", lambda key, text, signed: ed_verify(signed, text, key), "accepts the identity"),
    ],
)
def test_a_library_that_has_changed_is_named(monkeypatch, rule, changed, fault):
    monkeypatch.setattr(signatures, rule, changed)
    assert fault in library_fault()


def test_no_spelling_of_a_point_of_small_order_is_a_key_or_an_r():
    ys = {y + wrap for _, y in crafted.SMALL_ORDER for wrap in (0, crafted.PRIME) if y + wrap < 2**255}
    spellings = [crafted.little(y | sign << 255) for y in ys for sign in (0, 1)]
    assert len(spellings) == 14
    secret = crafted.secret_of(AGENT.seed)
    for point in spellings:
        as_key = point, crafted.encode(crafted.BASE) + crafted.little(1)
        as_r = AGENT.public, crafted.signed(secret, AGENT.public, MESSAGE, 0, point)
        for key, signature in as_key, as_r:
            assert ed_verify(signature, MESSAGE, key)
            assert not verify(key, MESSAGE, signature) and not verify_cofactored(key, MESSAGE, signature)


@given(SEEDS, st.binary(), st.integers(0, 96 * 8 - 1))
def test_the_rules_agree_on_an_honest_signature_and_on_any_flipped_bit(seed, message, bit):
    key = SigningKey(seed)
    both = key.public + key.sign(message)
    flipped = (int.from_bytes(both) ^ 1 << bit).to_bytes(len(both))
    for rule in verify, verify_cofactored:
        assert rule(both[:32], message, both[32:])
        assert not rule(flipped[:32], message, flipped[32:])


def test_version_2_agrees_on_a_crafted_signature_and_version_1_refuses_it():
    old, new = Net(version=1), Net(version=2)
    assert old.machines[0].submit([crafted_operation(old.genesis)]) == ["forged"]
    operation = crafted_operation(new.genesis)
    assert new.machines[0].submit([operation]) == ["pending"]
    new.wait(lambda: new.judged(operation))
    new.assert_sound()


def test_a_peer_that_may_have_switched_first_is_not_dropped_for_forwarding_one():
    net = Net(version=1)
    operation, machine = crafted_operation(net.genesis), net.machines[0]
    frame = encode_message(Operations((operation.raw,)))
    machine.replica.receive(net.machines[1].key.public, frame, machine.wall_ms)
    net.decide(0)
    assert not net.judged(operation, [0])
    net.assert_sound()


@pytest.mark.parametrize("is_proposed", [False, True])
def test_a_party_that_crafts_its_signature_keeps_no_client_from_acting(shared_solo, is_proposed):
    node, genesis = shared_solo.url, shared_solo.genesis_file
    crafty = Client(node, MixedOrderKey(Key.generate()))
    with crafty, Client(node, Key.generate(), genesis=genesis) as shop:
        offer = crafty.offer(payee=shop.id, amount="5", asset="credit", reference="crafted")
        if is_proposed:
            assert crafty.propose(offer).accepted
            offer = shop.proposed(offer.id).offer
        assert shop.refund(shop.accept(offer), "5", idempotency_key="all").accepted
        assert not shop.dropped
