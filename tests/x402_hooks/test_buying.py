"""What x402's real schemes sign, and what the gate is told of it."""

import asyncio
import json
import secrets
import time

import pytest
from eth_account import Account
from x402 import x402Client, x402ClientSync
from x402.mechanisms.evm import EthAccountSigner
from x402.mechanisms.evm.exact import ExactEvmClientScheme
from x402.mechanisms.evm.exact.v1 import ExactEvmSchemeV1Client
from x402.schemas import (
    PaymentAbortedError,
    PaymentPayload,
    PaymentRequired,
    PaymentRequiredV1,
    PaymentRequirementsV1,
    PaymentResponseContext,
    RecoveredPayloadResult,
    SettleResponse,
)

from refundnet import AsyncClient, RailReport, Refused, Unreachable, Wallet
from refundnet.x402 import Buyer, read_sale, read_terms
from tests.x402_hooks.schemes import (
    ASSETS,
    CENTURY_S,
    EVM,
    ON_EVM,
    OPTIONS,
    PERMIT2,
    SAMPLES,
    SELLER,
    TOKEN,
    Gives,
    new_payer,
    on_evm,
)


class Shopper:
    def __init__(self, node, **options):
        self.agent, self.payer = node.client(), new_payer()
        self.buyer = Buyer(self.agent, self.payer, ASSETS, **options)

    def declare(self, amount="5", **terms):
        return self.agent.declare_purchase(
            reference=secrets.token_hex(), amount=amount, asset="usdc", **terms
        )

    def sign(self, order, *options):
        with self.buyer.paying(order) as self.paying:
            return self.payer.create_payment_payload(PaymentRequired(accepts=list(options)))


@pytest.fixture
def shopper(node):
    return Shopper(node)


@pytest.mark.parametrize("name", OPTIONS)
def test_no_payload_leaves_before_the_ledger_knows_of_it(shopper, monkeypatch, name):
    order, agent = shopper.declare(), shopper.agent
    shopper.sign(order, OPTIONS[name])
    (report,) = agent.payment(order).reports
    assert report.rail_reference == shopper.paying.nonce != ""
    if name in SAMPLES:
        assert report.rail_reference == "sha256:" + SAMPLES[name]["hash"]
    with pytest.raises(PaymentAbortedError, match="RECONCILE"):
        shopper.sign(order, OPTIONS[name])
    assert agent.gate(order).findings.finality == "unknown"

    def unreachable(*_, **__):
        raise Unreachable("no node answers")

    monkeypatch.setattr(agent, "observe", unreachable)
    with pytest.raises(PaymentAbortedError, match="nothing was sent"):
        shopper.sign(shopper.declare(), OPTIONS[name])


@pytest.mark.parametrize("method", [{}, PERMIT2])
def test_a_channels_deposit_is_gated_and_not_only_its_price(shopper, method):
    asked, small = on_evm("batch-settlement", {"minDeposit": "5000000", **method}), shopper.declare("0.01")
    with pytest.raises(PaymentAbortedError, match="deposit is 5 usdc"):
        shopper.sign(small, asked)
    assert shopper.agent.gate(small).rule == "first_attempt"

    payload = shopper.sign(shopper.declare("5"), asked)
    assert (payload.payload["deposit"]["amount"], shopper.paying.attempt.amount) == ("5000000", "5")
    answer = SettleResponse(
        success=True, transaction="0x" + "ab" * 32, network=EVM, extra={"chargedAmount": "10000"}
    )
    shopper.payer.handle_payment_response(PaymentResponseContext(payload, asked, answer))
    assert shopper.sign(small, asked).payload["type"] == "voucher"
    assert shopper.paying.attempt.amount == "0.01"
    assert shopper.agent.payment(small).reports[0].rail_reference.endswith(":20000")


def test_tasks_in_one_block_send_one_payment_and_never_write_it_off(node, shopper):
    order = shopper.declare()

    async def race():
        async with AsyncClient(node.url, shopper.agent.key) as agent:
            payer, asked = new_payer(x402Client), PaymentRequired(accepts=[OPTIONS["deposit"]])
            with Buyer(agent, payer, ASSETS).paying(order):
                calls = [payer.create_payment_payload(asked) for _ in range(4)]
                return await asyncio.gather(*calls, return_exceptions=True)

    assert [isinstance(each, PaymentPayload) for each in asyncio.run(race())].count(True) == 1
    assert shopper.agent.gate(order).rule == "outcome_unknown"


@pytest.mark.parametrize("name", ON_EVM)
def test_nothing_is_signed_for_longer_than_the_cap(node, name):
    shopper = Shopper(node, max_lifetime="2m")
    for seconds in (CENTURY_S, 0):
        asked, order = ON_EVM[name].model_copy(update={"max_timeout_seconds": seconds}), shopper.declare()
        payload = shopper.sign(order, asked)
        until = shopper.agent.payment(order).reports[0].note.rpartition(" ")[2]
        assert (int(until) <= time.time() + 120, until in json.dumps(payload.payload)) == (True, True)
        assert payload.accepted == asked


def test_the_first_option_that_fits_is_paid(shopper):
    shopper.payer.register(EVM, Gives({}, "streaming"))
    unfit = [
        on_evm(asset="0x" + "33" * 20),
        on_evm("streaming"),
        on_evm(pay_to="0x" + "44" * 20),
        on_evm(amount="5000001"),
        on_evm("batch-settlement", {"minDeposit": "5000001"}),
    ]
    assert shopper.sign(shopper.declare(pay_to=SELLER), *unfit, on_evm()).accepted == on_evm()
    assert shopper.sign(shopper.declare().id, *unfit[:2], on_evm()).accepted == on_evm()


def test_a_scheme_that_cannot_be_read_or_takes_more_than_the_price_is_refused(shopper):
    shopper.payer.register(EVM, Gives({}, "streaming"))
    order, ton = shopper.declare(), OPTIONS["ton"]
    greedy = ton.model_copy(update={"extra": {**ton.extra, "forwardTonAmount": "5000000000"}})
    for asked, cause in [(on_evm("streaming"), "cannot be read"), (greedy, "forwardTonAmount")]:
        with pytest.raises(PaymentAbortedError, match=cause):
            shopper.sign(order, asked)
    assert shopper.agent.gate(order).rule == "first_attempt"

    honest = ExactEvmClientScheme(Account.create()).create_payment_payload(on_evm())["authorization"]
    for signed, cause in [
        ({"transaction": "AAAA"}, "cannot be read"),
        ({"authorization": honest | {"value": "10001"}}, "10001 units were signed"),
        ({"authorization": honest | {"to": TOKEN}}, "not the seller's address"),
        ({"authorization": honest | {"validBefore": str(10**11)}}, "max_lifetime"),
    ]:
        shopper.payer.register(EVM, Gives(signed))
        with pytest.raises(PaymentAbortedError, match=cause):
            shopper.sign(order, on_evm())
        assert shopper.agent.gate(order).decision == "ALLOW"


def test_a_failure_to_sign_leaves_the_purchase_free_and_nothing_recovers_around_the_gate(shopper):
    order, ungated = shopper.declare(), PaymentPayload(payload={}, accepted=on_evm())
    shopper.payer.on_payment_creation_failure(lambda _: RecoveredPayloadResult(ungated))
    with pytest.raises(ValueError, match="EIP-712"):
        shopper.sign(order, on_evm().model_copy(update={"extra": {}}))
    shopper.sign(order, on_evm())
    assert shopper.paying.attempt.number == 2


def test_a_rail_signs_only_for_its_own_account_and_in_the_assets_decimals(market):
    asked, other = market.asked("/upfront/works"), market.chain.account("5", gas=False)
    for asset, account, cause in [("usdc", other, "rail's account"), ("credit", market.purse, "6 decimals")]:
        payer, assets = market.plain_payer(), dict.fromkeys(market.assets, asset)
        buyer = Buyer(market.agent, payer, assets, rail=market.chain.rail(account, asset))
        order = market.agent.declare_purchase(reference=asset, amount="50000", asset=asset)
        with buyer.paying(order), pytest.raises((PaymentAbortedError, ValueError), match=cause):
            payer.create_payment_payload(asked)
        assert market.agent.gate(order).decision == "ALLOW"


@pytest.mark.parametrize(
    "info", [None, [], {}, {"seller": 1, "refundsFailures": 1, "maxRefunds": 1, "text": 1}]
)
def test_terms_that_make_no_sense_are_no_terms(info):
    assert read_terms({"refundnet": {"info": info}}) is None


@pytest.mark.parametrize(
    "address",
    [SAMPLES["ton"]["payer"], SAMPLES["solana"]["payer"], "7A" * 32, Account.create().address],
    ids=["ton", "solana", "bare hex", "evm"],
)
def test_a_refund_goes_to_the_address_as_it_was_given(node, address):
    asked, shop = OPTIONS["ton"], node.client()
    answer = SettleResponse(success=True, transaction="d4" * 32, network=asked.network, payer=address)
    sale = read_sale(asked, answer, PaymentPayload(payload=SAMPLES["ton"]["payload"], accepted=asked))
    trade = shop.record_sale(amount="1", asset="usdc", reference=sale.reference, paying_address=sale.payer)
    paid = Wallet(shop, lambda _: RailReport.paid()).pay(shop.refund(trade, "1", idempotency_key="back"))
    assert paid.attempt.pay_to == address


def test_a_sale_that_release_1_respelt_is_the_same_trade_and_can_be_refunded(node):
    shop, ton, sale = (
        node.client(),
        SAMPLES["ton"]["payer"],
        {"amount": "1", "asset": "usdc", "reference": "7"},
    )
    trade = shop.record_sale(paying_address=ton.replace(":", ":0x"), **sale)
    assert shop.record_sale(paying_address=ton, **sale).id == trade.id
    for changes in ({"paying_address": "0:" + "40" * 32}, {"paying_address": ton, "amount": "2"}):
        with pytest.raises(Refused, match="DUPLICATE_REFERENCE"):
            shop.record_sale(**sale | changes)
    paid = Wallet(shop, lambda _: RailReport.paid()).pay(shop.refund(trade, "1", idempotency_key="back"))
    assert paid.attempt.pay_to == ton


def test_a_sellers_false_success_is_withdrawn(market):
    order = market.agent.declare_purchase(reference="7", amount="5", asset="usdc")
    lie = SettleResponse(success=True, transaction="0x" + "ee" * 32, network=market.chain.network)
    with market.buyer.paying(order) as paying:
        payload = market.payer.create_payment_payload(market.asked("/upfront/works"))
        market.payer.handle_payment_response(PaymentResponseContext(payload, payload.accepted, lie))
    assert (paying.result.paid, paying.nonce) == (True, "0x" + paying.attempt.rail_key)
    market.chain.node.advance(601)
    market.reconcile(market.agent, market.purse, on_incoming=lambda _: None)
    assert market.agent.gate(order).findings.finality == "failed"


def test_version_1_is_gated_and_capped_too(node):
    agent, payer = node.client(), x402ClientSync().set_spend_controls(False)
    payer.register_v1("base-sepolia", ExactEvmSchemeV1Client(EthAccountSigner(Account.create())))
    buyer = Buyer(agent, payer, {("base-sepolia", TOKEN): "usdc"})
    offered = on_evm(network="base-sepolia", max_timeout_seconds=CENTURY_S).model_dump(by_alias=False)
    asked = PaymentRequirementsV1(**offered, max_amount_required="10000", resource="/")
    order = agent.declare_purchase(reference="7", amount="5", asset="usdc")
    with buyer.paying(order):
        signed = payer.create_payment_payload(PaymentRequiredV1(accepts=[asked])).payload["authorization"]
    assert int(signed["validBefore"]) <= time.time() + 3600
    assert agent.payment(order).reports[0].rail_reference == signed["nonce"]
