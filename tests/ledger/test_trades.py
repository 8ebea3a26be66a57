import pytest

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.trades import canonical_reference
from tests.ledger.world import World, key_of

EVM = "0x" + "ab12CD" * 10 + "beef"


def record(world, signer, *parties, **options):
    return world.do(signer, RecordTrade(world.signed_trade(*parties, **options)))


def test_either_party_records_a_trade_once():
    world = World()
    action = RecordTrade(world.signed_trade("B", "A", 10))
    assert [world.do(name, action).cause for name in "CBA"] == [
        "stranger_to_trade",
        "recorded",
        "already_recorded",
    ]


@pytest.mark.parametrize("spelling", [EVM.lower(), EVM.upper(), EVM[2:], f" {EVM}\n"])
def test_one_evm_payment_in_any_spelling_is_one_trade(spelling):
    world = World()
    first = world.trade("B", "A", 10, reference=EVM)
    second = record(world, "A", "B", "A", 10, reference=spelling)
    assert (second.verdict, second.detail.trade) == ("DUPLICATE_REFERENCE", first)


def test_base58_keeps_its_case():
    signature = "5VERv8NMvzbJMEkV8xnrLkEaWRtSz9CosKDYjCJjBRnb"
    assert canonical_reference(signature) == signature
    assert canonical_reference("eip155:1:0xAB/Order") == "eip155:1:0xab/Order"


def test_a_reference_is_used_up_for_a_pair_in_either_role_and_for_nobody_else():
    world = World()
    world.trade("B", "A", 10, reference="r")
    assert record(world, "A", "A", "B", 10, reference="r").verdict == "DUPLICATE_REFERENCE"
    assert record(world, "A", "C", "A", 10, reference="r").verdict == "TRADE_RECORDED"


def test_a_trade_can_be_recorded_up_to_its_deadline():
    world = World()
    world.wait(5000)
    assert record(world, "A", "B", "A", 10, record_by_ms=5000).verdict == "TRADE_RECORDED"
    assert record(world, "A", "B", "A", 10, record_by_ms=4999).verdict == "TRADE_EXPIRED"


def test_an_unknown_asset_is_refused():
    assert record(World(), "A", "B", "A", 10, asset="gold").verdict == "UNKNOWN_ASSET"


@pytest.mark.parametrize(
    ("forge", "problem"),
    [
        (lambda signed: signed._replace(payer_signature=None), "not signed by its payer"),
        (lambda signed: signed._replace(payer_signature=signed.payee_signature), "not signed by its payer"),
        (lambda signed: signed._replace(trade=signed.trade._replace(amount=11)), "not signed by its payee"),
        (lambda signed: signed._replace(trade=signed.trade._replace(network=bytes(32))), "for network"),
        (lambda signed: signed._replace(trade=signed.trade._replace(payer=key_of("A").public)), "differ"),
        (lambda signed: signed._replace(trade=signed.trade._replace(reference=" ")), "blank"),
    ],
)
def test_a_trade_that_both_did_not_sign_never_reaches_the_ledger(forge, problem):
    world = World()
    with pytest.raises(Malformed, match=problem):
        world.sign("A", RecordTrade(forge(world.signed_trade("B", "A", 10))))
