"""Each rail with its local counterpart, behind the few calls that the contract's tests need."""

import os
import signal
from itertools import count

import httpx
import requests
from eth_account import Account
from x402.http import FacilitatorConfig, HTTPFacilitatorClientSync

from refundnet import Client, Key, Wallet
from refundnet.rails import stamp
from refundnet.rails.evm import EvmRail
from refundnet.rails.evm.rail import LIFETIME_S
from refundnet.rails.stripe import StripeRail
from refundnet_testnet.rails.stripe_api import CREATE_REFUND, local_client
from tests.fixtures import PATIENCE_S

ASSET, PRICE, REFUND = "credit", "10", "4.02"
_references = count()


def payout_to(shop, address, amount=REFUND, asset=ASSET):
    reference = f"sale-{next(_references)}"
    sale = shop.record_sale(amount="5000", asset=asset, reference=reference, paying_address=address)
    return shop.payment(shop.refund(sale, amount, idempotency_key=reference))


def open_on(rail, client, payment):
    """The attempt of a wallet that died as soon as it had opened it."""
    return client.open_attempt(payment, stamp=stamp(rail)).attempt


class OnChain:
    def __init__(self, chain, gasless):
        self.chain, self.server, self.account = chain, chain.server, chain.account("1000", gas=not gasless)
        self.sending = "settle" if gasless else "eth_sendRawTransaction"
        facilitator = chain.facilitator_url if gasless else None
        self.recipe = (evm_rail, chain.url, bytes(self.account.key), chain.network, chain.token, facilitator)
        self.rail = rail_from(self.recipe)

    def payout(self, shop):
        return payout_to(shop, Account.create().address)

    def received(self, payout):
        return self.chain.balance(payout.pay_to)

    def customer_pays(self):
        customer = self.chain.account(PRICE)
        self.chain.transfer(customer, self.account.address, PRICE)
        return customer.address

    def let_time_pass(self):
        self.chain.node.advance(LIFETIME_S)

    def let_a_month_pass(self):
        self.chain.node.advance(31 * 24 * 3600)


class OnStripe:
    sending = CREATE_REFUND

    def __init__(self, stripe):
        self.stripe, self.server = stripe, stripe.server
        self.recipe = (stripe_rail, stripe.url, stripe.api_key)
        self.rail = rail_from(self.recipe)

    def payout(self, shop):
        # Large enough that Stripe would allow the refund many times over.
        return payout_to(shop, self.stripe.account.pay(100_000))

    def received(self, payout):
        return f"{self.stripe.account.refunded(payout.pay_to) / 100:g}"

    def customer_pays(self):
        return self.stripe.account.pay(1000)

    def let_time_pass(self):
        self.stripe.account.advance(600)

    def let_a_month_pass(self):
        self.stripe.account.advance(31 * 24 * 3600)


def evm_rail(url, key, network, token, facilitator_url):
    facilitator = facilitator_url and HTTPFacilitatorClientSync(FacilitatorConfig(url=facilitator_url))
    return EvmRail(
        url, Account.from_key(key), network=network, token=token, asset=ASSET, facilitator=facilitator
    )


def stripe_rail(url, api_key):
    return StripeRail(local_client(url, api_key), {"usd": ASSET})


def rail_from(recipe):
    make, *arguments = recipe
    return make(*arguments)


def is_write(request):
    body = request.content if isinstance(request, httpx.Request) else request.body
    is_rpc = isinstance(body, bytes) and b'"jsonrpc"' in body
    return request.method == "POST" and (not is_rpc or b"eth_sendRawTransaction" in body)


def around_requests(set_attribute, before, after):
    """Call these around each request, to a node or a rail, by either HTTP library."""

    def wrapped(real):
        def send(http, request, **options):
            before(request)
            try:
                return real(http, request, **options)
            finally:
                after(request)

        return send

    for client in (httpx.Client, requests.Session):
        set_attribute(client, "send", wrapped(client.send))


def die_at(step):
    """A step is the moment before, or after, a write to a node or a rail."""
    steps = count()

    def take_step(request):
        if is_write(request) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    around_requests(setattr, take_step, take_step)


def pay_and_die(node_url, key_file, recipe, payment, step):
    die_at(step)
    client = Client(node_url, Key.load(key_file), timeout=PATIENCE_S)
    Wallet(client, rail=rail_from(recipe), max_attempts=5).pay(payment, idempotency_key=payment)


def reconcile_and_die(node_url, key_file, recipe, journal, step):
    from refundnet.rails import Reconciler

    die_at(step)
    client = Client(node_url, Key.load(key_file), timeout=PATIENCE_S)
    assert not Reconciler(client, rail_from(recipe), journal, patience="0").run_once().problems
