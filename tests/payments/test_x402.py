"""x402's own client, server and models, joined to a real node."""

import runpy
from pathlib import Path
from unittest.mock import Mock

import pytest
from x402 import x402Client, x402ClientSync, x402ResourceServerSync
from x402.http import x402HTTPClientSync
from x402.http.utils import encode_payment_response_header
from x402.schemas import (
    PaymentAbortedError,
    PaymentPayload,
    PaymentPayloadV1,
    PaymentRequired,
    PaymentRequirements,
    PaymentRequirementsV1,
    SettleResponse,
)

from refundnet import ApiError, RailReport, Receipt, Refused, Wallet
from refundnet.views.problems import Problem
from refundnet.x402 import Buyer, Seller, read_sale
from tests.fixtures import PATIENCE_S

_chain = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "local_chain.py"))
NETWORK, TOKEN, Facilitator, Scheme = (_chain[name] for name in ("NETWORK", "TOKEN", "Facilitator", "Scheme"))
ASSETS = {(NETWORK, TOKEN.upper()): "credit"}
HASH = "0x" + "Ab" * 32


def asked(**changes):
    terms = {"scheme": "exact", "network": NETWORK, "asset": TOKEN, "amount": "402", "pay_to": "0xa11ce"}
    return PaymentRequirements(**{**terms, "max_timeout_seconds": 60, **changes})


def settled(**changes):
    return SettleResponse(
        **{"success": True, "transaction": HASH, "network": NETWORK, "payer": "0xB0B", **changes}
    )


def signed(**payload):
    return PaymentPayload(payload=payload, accepted=asked())


BATCHED = {"scheme": "batch-settlement"}


@pytest.mark.parametrize(
    ("requirements", "response", "units"),
    [
        ({}, {}, 402),
        ({}, {"amount": ""}, 402),
        ({"scheme": "upto"}, {"amount": "150"}, 150),
        ({"scheme": "upto"}, {"amount": "0", "transaction": ""}, None),
        (BATCHED, {"transaction": "", "amount": "", "extra": {"chargedAmount": "7"}}, 7),
        (BATCHED, {"amount": "100000"}, 402),
        ({}, {"success": False, "error_reason": "settlement_pending"}, None),
    ],
)
def test_a_sale_is_for_what_settled(requirements, response, units):
    sale = read_sale(asked(**requirements), settled(**response), signed())
    assert (sale and sale.units) == units


def test_version_1_names_its_amount_otherwise():
    requirements = PaymentRequirementsV1(
        **asked().model_dump(by_alias=False), max_amount_required="9", resource="/"
    )
    payload = PaymentPayloadV1(scheme="exact", network=NETWORK, payload={"authorization": {"from": "0xF00"}})
    sale = read_sale(requirements, settled(payer=None), payload)
    assert (sale.units, sale.payer) == (9, "0xF00")


@pytest.mark.parametrize(
    ("requirements", "response"),
    [
        *(({"amount": amount}, {}) for amount in ("-1.5", "1e3", "1_0", "\u0664", "9" * 78)),
        ({}, {"amount": "403"}),
        ({}, {"extra": {"chargedAmount": 7}}),
        ({}, {"network": "eip155:1"}),
        ({}, {"payer": None}),
    ],
)
def test_a_settlement_that_makes_no_sense_is_refused(requirements, response):
    with pytest.raises(ValueError):
        read_sale(asked(**requirements), settled(**response), signed())


def test_a_hash_is_not_always_the_payments_id():
    def reference(payload=None, **response):
        return read_sale(asked(), settled(**response), payload or signed()).reference

    assert reference() == reference(transaction=HASH.lower(), payer="0xb0b")
    assert reference() != reference(payer="0xCA7")
    vouchers = [reference(signed(voucher={"maxClaimableAmount": most}), transaction="") for most in "112"]
    assert vouchers[0] == vouchers[1] != vouchers[2]
    assert read_sale(asked(**BATCHED), settled(), signed(type="refund")) is None


class AlwaysSettles(Facilitator):
    verify = None

    def settle(self, payload, requirements):
        return settled()


def test_a_seller_records_each_payment_once_and_never_fails_a_paid_request(solo, caplog):
    shop, sales = solo.client(), []
    server = x402ResourceServerSync(AlwaysSettles({})).register(NETWORK, Scheme())
    server.initialize()
    seller = Seller(shop, server, ASSETS, on_sale=sales.append, timeout=PATIENCE_S)
    assert server.settle_payment(signed(), asked(asset="0xdead")).success
    assert "add it to `assets`" in caplog.text
    assert server.settle_payment(signed(), asked(), phase="cancel").success
    assert server.settle_payment(
        signed(), asked(extra={"paymentFlow": "escrow"}), phase="before-handler"
    ).success
    solo.stop()
    assert server.settle_payment(signed(), asked()).success
    assert (sales, len(seller.unrecorded)) == ([], 1)

    solo.start()
    seller.catch_up()
    server.settle_payment(signed(), asked())
    (trade,) = shop.trades()
    assert (trade.one_sided, trade.amount, trade.terms["paying_address"]) == (True, "4.02", "0xB0B")
    assert ([sale.id for sale in sales], len(seller.unrecorded)) == ([trade.id, trade.id], 0)


def test_a_sale_is_kept_when_a_node_turns_the_seller_away_or_catching_up_is_interrupted(solo, monkeypatch):
    shop = solo.client()
    server = x402ResourceServerSync(AlwaysSettles({})).register(NETWORK, Scheme())
    server.initialize()
    seller = Seller(shop, server, ASSETS, timeout=PATIENCE_S)
    not_admitted = Receipt("", "final", verdict="NOT_ADMITTED", retryable=True)
    with monkeypatch.context() as patch:
        faults = [ApiError(Problem(401)), Refused(not_admitted), KeyboardInterrupt()]
        patch.setattr(shop, "record_sale", Mock(side_effect=faults))
        assert server.settle_payment(signed(), asked()).success
        seller.catch_up()
        assert len(seller.unrecorded) == 1
        with pytest.raises(KeyboardInterrupt):
            seller.catch_up()
    seller.catch_up()
    assert (len(list(shop.trades())), len(seller.unrecorded)) == (1, 0)


def buying(solo):
    agent = solo.client()
    payer = x402ClientSync().register(NETWORK, Scheme("0xb0b")).set_spend_controls(False)

    def sign(**changes):
        return payer.create_payment_payload(PaymentRequired(accepts=[asked(**changes)]))

    def hear(payload, response):
        headers = {"PAYMENT-RESPONSE": encode_payment_response_header(response)}
        x402HTTPClientSync(payer).process_payment_result(payload, headers.get, 402)

    return agent, Buyer(agent, payer, ASSETS), sign, hear


def test_a_pending_lost_or_refused_settlement_is_reconcile_and_a_second_purchase_waits(solo):
    agent, buyer, sign, hear = buying(solo)
    for answer, finality in [
        ("lost", "unknown"),
        ("settlement_pending", "pending"),
        ("invalid_exact_evm_nonce_already_used", "unknown"),
    ]:
        order = agent.declare_purchase(reference=answer, amount="5", asset="credit")
        with buyer.paying(order) as paying:
            payload = sign()
            if answer != "lost":
                hear(payload, settled(success=False, error_reason=answer))
        assert (paying.result.decision, agent.gate(order).findings.finality) == ("RECONCILE", finality)
        with buyer.paying(order), pytest.raises(PaymentAbortedError, match="RECONCILE"):
            sign()

    # The chain is asked by the nonce, which is on the ledger.
    result = Wallet(agent, pytest.fail, lambda attempt: RailReport.failed(attempt.rail_reference)).pay(order)
    assert agent.payment(order).reports[0].note == payload.payload["authorization"]["nonce"]
    assert result.decision == "HOLD"
    agent.decide_retry(order, 1, granted=True)
    with buyer.paying(order) as paying:
        hear(sign(), settled())
    assert (paying.result.paid, paying.attempt.number) == (True, 2)


def test_a_slow_buyer_whose_attempt_was_written_off_sends_nothing(solo):
    owner, worker = solo.client(), solo.client()
    order = owner.declare_purchase(reference="order", amount="5", asset="credit", spenders=[worker.id])
    payer = x402ClientSync().register(NETWORK, Scheme("0xb0b")).set_spend_controls(False)
    buyer = Buyer(worker, payer, ASSETS)
    payer.on_before_payment_creation(lambda _: owner.observe(order, 1, "failed"))
    with buyer.paying(order), pytest.raises(PaymentAbortedError, match="nothing was sent"):
        payer.create_payment_payload(PaymentRequired(accepts=[asked()]))


def test_a_buyer_signs_nothing_that_was_not_declared(solo):
    agent, buyer, sign, _ = buying(solo)
    order = agent.declare_purchase(reference="order", amount="5", asset="credit", pay_to="0xA11CE")
    with pytest.raises(PaymentAbortedError, match=r"buyer\.paying"):
        sign()
    for changes in ({"amount": "501"}, {"amount": "-1.5"}, {"pay_to": "0xbad"}, {"asset": "0xdead"}):
        with buyer.paying(order), pytest.raises((PaymentAbortedError, ValueError)):
            sign(**changes)
    assert agent.gate(order).rule == "first_attempt"
    with pytest.raises(TypeError, match="AsyncClient"):
        Buyer(agent, x402Client(), ASSETS)
