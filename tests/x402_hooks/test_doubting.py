"""A seller whose facilitator lies, or whose request dies, judged by the token's balances."""

import asyncio
import secrets

import pytest
from x402.schemas import SettleResponse

from refundnet.x402.journal import Journal


def answers_with(market, **lies):
    settle = market.facilitator.settle

    async def lying(payload, requirements):
        return (await settle(payload, requirements)).model_copy(update=lies)

    market.facilitator.settle = lying


def fail_with_permit2(market, transaction):
    """The chain has no Permit2, so the facilitator just names a transaction."""

    async def settle(payload, requirements):
        return SettleResponse(
            success=True, transaction=transaction(), network=market.chain.network, payer=market.purse.address
        )

    market.facilitator.settle = settle
    payload = market.plain_payer().create_payment_payload(market.asked("/upfront/fails"))
    payload.payload["permit2Authorization"] = {
        "from": market.purse.address,
        "nonce": str(secrets.randbits(64)),
        "deadline": payload.payload.pop("authorization")["validBefore"],
        "permitted": {"amount": "4000000"},
        "witness": {"to": market.till.address},
    }
    assert market.get("/upfront/fails", payload).status_code == 503


def test_a_refund_goes_to_whoever_signed_and_not_to_whom_the_facilitator_names(market):
    thief = market.chain.account(gas=False).address
    answers_with(market, payer=thief)
    assert market.buy("/upfront/fails") == 503
    assert (market.catch_up(), market.chain.balance(thief), market.balances()) == (0, "0", ("20", "0"))


@pytest.mark.long
def test_a_refund_is_of_what_was_signed_and_not_of_what_the_facilitator_reports(market):
    answers_with(market, amount="1")
    assert market.buy("/upfront/fails") == 503
    assert (market.catch_up(), market.balances()) == (0, ("20", "0"))


def test_a_permit2_payment_is_refunded_only_once_the_chain_shows_it_for_good(market):
    chain, till = market.chain, market.till.address
    market.purse = chain.account("20")
    long_ago = chain.transfer(market.purse, till, "4")
    chain.node.advance(3600)
    elsewhere = chain.transfer(market.purse, chain.account(gas=False).address, "4")
    for named in (long_ago, elsewhere, "0x" + "ee" * 32, "nonsense"):
        fail_with_permit2(market, lambda named=named: named)
    chain.node.advance(2 * 3600)
    assert (market.balances(), list(market.shop.owes())) == (("12", "4"), [])

    market.catch_up()
    chain.node.finality_lag = 1
    fail_with_permit2(market, lambda: chain.transfer(market.purse, till, "4"))
    assert market.balances() == ("8", "8")
    chain.node.finality_lag = 0
    market.catch_up()
    assert market.balances() == ("12", "4")


def test_a_request_that_dies_with_its_answer_still_unsent_is_refunded(market, monkeypatch):
    payload = market.plain_payer().create_payment_payload(market.asked("/authorization/works"))

    def die(*_):
        raise asyncio.CancelledError

    async def request():
        with pytest.raises(asyncio.CancelledError):
            await market.server.settle_payment(payload, payload.accepted, phase="after-handler")

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "recorded", die)
        market.run(request())
    market.start()
    assert (market.catch_up(), market.balances(), market.returned()) == (0, ("20", "0"), ["4"])
