"""A seller with a journal, judged by the token's balances."""

import asyncio
import threading
from contextlib import closing

import pytest
from x402 import x402ResourceServerSync
from x402.http import FacilitatorConfig, HTTPFacilitatorClientSync
from x402.mechanisms.evm.exact import ExactEvmClientScheme, ExactEvmServerScheme
from x402.schemas import (
    PaymentAbortedError,
    PaymentPayload,
    PaymentRequired,
    SettleResponse,
    SupportedKind,
    SupportedResponse,
    VerifiedPaymentCancelOptions,
)

from refundnet import Key
from refundnet.files.documents import FileError
from refundnet.x402 import RefundTerms, Seller, journal
from refundnet.x402.payloads import read_signed
from tests.fixtures import PATIENCE_S, wait_until
from tests.x402_hooks.schemes import ASSETS, OPTIONS, SAMPLES, new_payer


def test_a_paid_request_whose_handler_fails_is_refunded_once(market):
    assert market.buy("/upfront/works") == 200
    assert market.paying.terms == RefundTerms(market.shop.id, True, 1, "Within a week.")
    assert market.sales[0].terms["note"].endswith("\nWithin a week.")
    assert market.buy("/authorization/fails") == 503
    assert (market.balances(), market.returned()) == (("16", "4"), ["0"])

    # A payment that cannot be noted is not taken.
    payload = market.plain_payer().create_payment_payload(market.asked("/upfront/works"))
    market.chain.server.lose_reply("eth_call")
    assert (market.get("/upfront/works", payload).status_code, market.balances()) == (402, ("16", "4"))

    market.server.on_after_settle(lambda _: market.chain.server.lose_reply("eth_sendRawTransaction"))
    assert market.buy("/upfront/raises") == 500
    assert (market.catch_up(), market.balances(), market.returned()) == (0, ("16", "4"), ["0", "4"])
    assert [payout.gate.findings.finality for payout in market.shop.payments()] == ["committed"]
    assert market.get("/upfront/works", market.payload).status_code == 402


def test_a_seller_needs_only_a_worker_key(market):
    key, actions = Key.generate(), ["record_trade", "refund", "open_attempt", "observe", "decide_retry"]
    assert market.shop.add_key(key.id, actions=actions, limits={"usdc": "12"}, idempotency_key="web").accepted
    market.seller.close()
    market.start(key)
    assert market.buy("/upfront/fails") == 503
    assert (market.catch_up(), market.balances(), market.returned()) == (0, ("20", "0"), ["4"])
    assert market.shop.keys()[1].left == {"usdc": "0"}


@pytest.mark.long
def test_a_route_or_a_seller_can_keep_the_money(market):
    assert (market.buy("/final/fails"), market.paying.terms.refunds_failures) == (503, False)
    market.start(refund_failures=False)
    assert (market.buy("/upfront/fails"), market.paying.terms.refunds_failures) == (503, False)
    assert (market.catch_up(), market.balances()) == (0, ("12", "8"))


@pytest.mark.parametrize("version", [2, pytest.param(1, marks=pytest.mark.long)])
def test_a_buyer_cannot_halt_a_seller_and_is_refunded_after_a_restart(start_solo, open_market, version):
    policy = {"assets": {"usdc": {"decimals": 6, "bound": "5"}}}
    market = open_market(start_solo(policy=policy, protocol_version=version))
    market.chain.node.finality_lag = 2
    assert [market.buy("/upfront/fails") for _ in range(2)] == [503, 503]
    # Money that is not final is not sent back.
    assert (market.catch_up(), market.balances()) == (2, ("12", "8"))
    market.chain.node.finality_lag = 0
    assert (market.catch_up(), market.balances()) == (1, ("16", "4"))
    assert [trade.held for trade in market.shop.trades()] == [None, None]

    market.seller.close()
    market.start()
    validator, roomier = market.node.client(market.node.key), {"assets": {"usdc": {"bound": "10"}}}
    assert validator.propose_change(policy=roomier, idempotency_key="raise").accepted
    wait_until(lambda: market.catch_up() == 0)
    assert (market.balances(), market.returned()) == (("20", "0"), ["4", "4"])


@pytest.mark.parametrize("fault", ["lost", pytest.param("pending", marks=pytest.mark.long)])
def test_a_settlement_with_no_answer_is_found_on_the_chain_and_refunded(market, fault):
    if fault == "lost":
        market.chain.server.lose_reply("settle")
    else:
        market.chain.node.hold()
    assert market.buy("/authorization/works") == 402
    market.seller.close()
    market.start()
    assert [note.nonce for note in market.seller.in_doubt()] == [market.paying.nonce]
    market.chain.node.release()
    assert market.balances() == ("16", "4")

    market.reconcile(market.shop, market.till)
    assert (market.catch_up(), market.balances(), market.returned()) == (0, ("20", "0"), ["4"])
    assert (len(market.sales), market.seller.in_doubt()) == (1, [])
    market.reconcile(market.agent, market.purse, on_incoming=lambda _: None)
    assert market.agent.gate(market.order).findings.finality == "committed"


def test_a_payment_that_never_reached_the_chain_ends_on_both_sides_and_can_be_made_again(market):
    market.chain.server.delay_request("settle")
    assert market.buy("/upfront/works") == 402
    market.reconcile(market.agent, market.purse, on_incoming=lambda _: None)
    assert (market.catch_up(), market.agent.gate(market.order).decision) == (1, "RECONCILE")

    market.chain.node.advance(601)
    market.reconcile(market.agent, market.purse, on_incoming=lambda _: None)
    assert (market.catch_up(), market.agent.gate(market.order).rule) == (0, "retry_unresolved")
    market.chain.server.deliver_delayed()
    market.agent.decide_retry(market.order, 1, granted=True)
    assert (market.buy("/upfront/works", market.order), market.balances()) == (200, ("16", "4"))


def test_a_noted_nonce_that_paid_less_or_paid_another_is_refunded_only_what_came(market):
    for receiver, units in [(market.chain.account(gas=False).address, "4000000"), (market.till.address, "1")]:
        payload = market.plain_payer().create_payment_payload(market.asked("/upfront/works"))
        market.chain.server.delay_request("settle")
        assert market.get("/upfront/works", payload).status_code == 402
        other = payload.accepted.model_copy(update={"pay_to": receiver, "amount": units})
        with pytest.MonkeyPatch.context() as patch:
            nonce = payload.payload["authorization"]["nonce"]
            patch.setattr("x402.mechanisms.evm.exact.client.create_nonce", lambda same=nonce: same)
            second = ExactEvmClientScheme(market.purse).create_payment_payload(other)
        assert market.run(
            market.facilitator.settle(PaymentPayload(payload=second, accepted=other), other)
        ).success
    assert (market.catch_up(), market.balances(), market.returned()) == (0, ("16", "0"), ["0.000001"])


def test_an_old_payment_that_is_shown_again_is_neither_served_nor_refunded(market):
    payload = market.plain_payer().create_payment_payload(market.asked("/upfront/works"))
    assert market.run(market.facilitator.settle(payload, payload.accepted)).success
    assert market.get("/upfront/works", payload).status_code == 402
    payload.payload["authorization"]["nonce"] = "nonsense"
    assert market.get("/upfront/works", payload).status_code == 402
    assert (market.catch_up(), market.seller.in_doubt(), market.balances()) == (0, [], ("16", "4"))


def test_a_slow_settlement_that_has_been_refunded_is_not_served_too(market):
    settle = market.facilitator.settle

    async def slowly(payload, requirements):
        answer = await settle(payload, requirements)
        await market.seller.catch_up()
        return answer

    market.facilitator.settle = slowly
    assert (market.buy("/upfront/works"), market.balances()) == (402, ("20", "0"))


@pytest.mark.parametrize("ledger", ["up", pytest.param("down", marks=pytest.mark.long)])
def test_a_sale_under_another_transaction_than_the_chains_is_recorded_once(start_solo, open_market, ledger):
    market = open_market(start_solo(policy={"assets": {"usdc": {"decimals": 6}}}))
    settle = market.facilitator.settle

    async def replaced(payload, requirements):
        return (await settle(payload, requirements)).model_copy(update={"transaction": "0x" + "ee" * 32})

    if ledger == "down":
        market.start(timeout=0.2)
        market.node.stop()
    market.facilitator.settle = replaced
    payload = market.plain_payer().create_payment_payload(market.asked("/upfront/works"))
    assert market.get("/upfront/works", payload).status_code == 200
    if ledger == "down":
        market.node.start()
        market.start()
    market.reconcile(market.shop, market.till)
    assert (market.catch_up(), market.returned(), len(market.sales)) == (0, ["0"], 1)


def test_a_reconciler_knows_a_payment_by_its_hash_in_any_reference_or_note(market):
    chain, shop, customer = market.chain, market.shop, market.chain.account("10")
    first, second, third = (chain.transfer(customer, market.till.address, "1") for _ in range(3))
    sale = {"amount": "1", "asset": "usdc", "paying_address": customer.address}
    shop.record_sale(reference=first[2:].upper(), **sale)
    offer = shop.offer(
        payer=market.agent.id, amount="1", asset="usdc", reference="7", note=f"{second}, {third}"
    )
    market.agent.accept(offer)
    market.reconcile(shop, market.till)
    # One trade stands for one payment, however many it names.
    assert [third in trade.reference for trade in shop.trades()] == [False, False, True]


@pytest.mark.long
def test_without_a_rail_a_person_resolves_a_doubt_and_the_refund_stays_owed(market, monkeypatch):
    monkeypatch.setattr(journal, "MAX_IN_DOUBT", 2)
    market.start(rail=None)
    market.chain.server.lose_reply("settle")
    assert market.buy("/upfront/works") == 402
    for _ in range(3):
        forged = market.plain_payer().create_payment_payload(market.asked("/upfront/works"))
        forged.payload["signature"] = market.payload.payload["signature"]
        assert market.get("/upfront/works", forged).status_code == 402
    real, forged = market.seller.in_doubt()
    assert real.nonce == market.paying.nonce
    market.seller.resolve(forged, None)
    market.seller.resolve(real, "0x" + "ab" * 32)
    assert (market.catch_up(), market.seller.in_doubt()) == (0, [])
    assert [debt.amount for debt in market.shop.owes()] == ["4"]


def test_a_request_that_dies_while_its_sale_is_recorded_is_refunded(market):
    payload = market.plain_payer().create_payment_payload(market.asked("/upfront/works"))

    async def die_on_sale():
        request = asyncio.create_task(
            market.server.settle_payment(payload, payload.accepted, phase="before-handler")
        )
        while not (market.seller.in_doubt() or request.done()):
            await asyncio.sleep(0)
        while market.seller.in_doubt() and not request.done():
            await asyncio.sleep(0)
        request.cancel()
        await asyncio.wait([request])
        return request.cancelled()

    assert (market.run(die_on_sale()), market.balances()) == (True, ("16", "4"))
    market.start()
    assert (market.catch_up(), market.balances(), market.returned()) == (0, ("20", "0"), ["4"])


def test_a_blocking_seller_finishes_in_its_own_thread(market, tmp_path):
    chain = market.chain
    server = x402ResourceServerSync(HTTPFacilitatorClientSync(FacilitatorConfig(url=chain.facilitator_url)))
    server.register(chain.network, ExactEvmServerScheme()).initialize()
    options = {"journal": tmp_path / "blocking.db", "rail": chain.rail(market.till, "usdc")}
    with closing(Seller(market.shop, server, market.assets, timeout=PATIENCE_S, **options)) as seller:
        payload = market.plain_payer().create_payment_payload(market.asked("/upfront/works"))
        assert server.settle_payment(payload, payload.accepted, phase="before-handler").success
        chain.server.delay_request("eth_getBlockByNumber")
        dispatcher = server.create_payment_cancellation_dispatcher(
            payload, payload.accepted, settled_phases=["before-handler"]
        )
        dispatcher.cancel_sync(VerifiedPaymentCancelOptions(reason="handler_threw"))
        assert market.returned() == ["0"]
        worker = threading.Thread(target=seller.run, args=(0.05,))
        worker.start()
        try:
            wait_until(lambda: market.balances() == ("20", "0"))
        finally:
            seller.stop()
            worker.join()

    with pytest.raises(FileError, match="give each its own file"):
        Seller(market.agent, server, market.assets, **options)
    with pytest.raises(ValueError, match="needs a journal"):
        Seller(market.shop, server, market.assets, rail=options["rail"])


class Settles:
    """A facilitator for the schemes whose contracts and chains are not here."""

    verify = None

    def __init__(self, asked, answer):
        self.asked, self.answer = asked, answer

    def get_supported(self):
        kind = SupportedKind(x402_version=2, scheme=self.asked.scheme, network=self.asked.network)
        return SupportedResponse(kinds=[kind])

    def settle(self, payload, requirements):
        return self.answer


@pytest.mark.parametrize("name", OPTIONS)
def test_each_scheme_is_noted_before_it_is_settled_and_serves_one_request(node, tmp_path, name):
    asked, shop = OPTIONS[name], node.client()
    payload = new_payer().create_payment_payload(PaymentRequired(accepts=[asked]))
    payer = SAMPLES[name]["payer"] if name in SAMPLES else read_signed(asked, payload).payer
    paid = SettleResponse(success=True, transaction="d4" * 32, network=asked.network, payer=payer)
    facilitator = Settles(
        asked, paid.model_copy(update={"success": False, "error_reason": "settlement_pending"})
    )
    server = x402ResourceServerSync(facilitator)
    server.initialize()
    with closing(Seller(shop, server, ASSETS, journal=tmp_path / "sales.db", timeout=PATIENCE_S)) as seller:
        assert not server.settle_payment(payload, asked).success
        assert [note.units for note in seller.in_doubt()] == [10_000]
        facilitator.answer = paid
        assert server.settle_payment(payload, asked).success
        with pytest.raises(PaymentAbortedError, match="already_used"):
            server.settle_payment(payload, asked)
        assert (seller.catch_up(), seller.in_doubt()) == (0, [])
    assert [(each.amount, each.terms["paying_address"]) for each in shop.trades()] == [("0.01", payer)]
