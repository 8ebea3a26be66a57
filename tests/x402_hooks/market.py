"""x402's own client, server and facilitator on the local chain, with a seller and a buyer hooked in."""

import asyncio
import secrets
from contextlib import closing

import httpx
from fastapi import FastAPI, HTTPException
from x402 import x402ClientSync, x402ResourceServer
from x402.http import FacilitatorConfig, HTTPFacilitatorClient, x402HTTPClientSync
from x402.http.middleware.fastapi import payment_middleware
from x402.http.utils import decode_payment_required_header, encode_payment_signature_header
from x402.mechanisms.evm.exact import ExactEvmClientScheme, ExactEvmServerScheme
from x402.schemas import AssetAmount

from refundnet import AsyncClient
from refundnet.rails import Reconciler
from refundnet.x402 import Buyer, Seller
from tests.fixtures import PATIENCE_S

# The first part of a path is its payment flow, and the second is what its handler does.
FLOWS = ("authorization", "upfront")


class Market:
    def __init__(self, node, chain, folder, stack):
        self.node, self.chain, self.folder, self._stack = node, chain, folder, stack
        self.shop, self.agent, self.sales = node.client(), node.client(), []
        self.till, self.purse = chain.account(), chain.account("20", gas=False)
        self.assets = {(chain.network, chain.token): "usdc"}
        self.run = stack.enter_context(asyncio.Runner()).run
        self.payer = self.plain_payer()
        self.buyer = Buyer(self.agent, self.payer, self.assets, rail=chain.rail(self.purse, "usdc"))
        self.start()

    def plain_payer(self):
        payer = x402ClientSync().register(self.chain.network, ExactEvmClientScheme(self.purse))
        return payer.set_spend_controls(False)

    def start(self, worker=None, **options):
        """A new seller on the same key and journal, as after a restart."""
        chain, client = self.chain, AsyncClient(self.node.url, worker or self.shop.key, agent=self.shop.id)
        self.facilitator = HTTPFacilitatorClient(FacilitatorConfig(url=chain.facilitator_url))
        self._stack.callback(lambda: self.run(client.aclose()))
        self._stack.callback(lambda closed=self.facilitator: self.run(closed.aclose()))
        self.server = x402ResourceServer(self.facilitator).register(chain.network, ExactEvmServerScheme())
        options = {"rail": chain.rail(self.till, "usdc"), "timeout": PATIENCE_S, **options}
        journal = self.folder / "sales.db"
        self.seller = Seller(
            client, self.server, self.assets, journal=journal, on_sale=self.sales.append, **options
        )
        self._stack.enter_context(closing(self.seller))
        price = AssetAmount(amount="4000000", asset=chain.token, extra={"name": "USDC", "version": "2"})
        option = {"scheme": "exact", "network": chain.network, "payTo": self.till.address, "price": price}
        option["maxTimeoutSeconds"] = 100 * 365 * 86_400
        routes = {
            f"GET /{name}/*": {"accepts": {**option, "extra": {"paymentFlow": flow}}, "extensions": terms}
            for name, flow, terms in [
                *((flow, flow, self.seller.terms("Within a week.")) for flow in FLOWS),
                ("final", "upfront", self.seller.terms(refund_failures=False)),
            ]
        }
        self._app = FastAPI()
        self._app.middleware("http")(payment_middleware(routes, self.server))
        self._app.get("/{flow}/{outcome}")(_handle)

    def get(self, path, payload=None):
        async def request():
            headers = {"PAYMENT-SIGNATURE": encode_payment_signature_header(payload)} if payload else {}
            transport = httpx.ASGITransport(self._app, raise_app_exceptions=False)
            async with httpx.AsyncClient(transport=transport) as http:
                return await http.get(f"http://127.0.0.1{path}", headers=headers)

        return self.run(request())

    def asked(self, path):
        return decode_payment_required_header(self.get(path).headers["PAYMENT-REQUIRED"])

    def buy(self, path, order=None):
        """Gives the answer's status, and keeps `order`, `paying` and `payload`."""
        self.order = order or self.agent.declare_purchase(
            reference=secrets.token_hex(), amount="5", asset="usdc"
        )
        with self.buyer.paying(self.order) as self.paying:
            self.payload = self.payer.create_payment_payload(self.asked(path))
            answer = self.get(path, self.payload)
            x402HTTPClientSync(self.payer).process_payment_result(
                self.payload, answer.headers.get, answer.status_code
            )
        return answer.status_code

    def catch_up(self):
        return self.run(self.seller.catch_up())

    def reconcile(self, client, account, **options):
        rail = self.chain.rail(account, "usdc", start_block=0)
        with Reconciler(
            client, rail, self.folder / f"{account.address}.db", patience="0", **options
        ) as reconciler:
            assert reconciler.run_once().problems == []

    def balances(self):
        """The buyer's and the seller's."""
        return self.chain.balance(self.purse.address), self.chain.balance(self.till.address)

    def returned(self):
        return [trade.returned for trade in self.shop.trades()]


async def _handle(flow: str, outcome: str):
    if outcome == "raises":
        raise RuntimeError("a bug in the handler")
    if outcome == "fails":
        raise HTTPException(503)
    return "sunny"
