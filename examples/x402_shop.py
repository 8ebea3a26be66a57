"""An x402 seller and buyer, with a local facilitator. It needs the extra `refundnet[x402]`.

Run it as: python examples/x402_shop.py NODE_URL GENESIS_FILE
"""

import asyncio
import sys
from decimal import Decimal

import httpx
from fastapi import FastAPI
from local_chain import NETWORK, TOKEN, Facilitator, Scheme
from x402 import x402Client, x402ResourceServer
from x402.http.clients.httpx import PaymentError, x402AsyncTransport
from x402.http.middleware.fastapi import payment_middleware

from refundnet import AsyncClient, AsyncWallet, Attempt, Key, RailReport, Trade
from refundnet.x402 import Buyer, Seller

# The token has 2 decimals, as `credit` has.
ASSETS = {(NETWORK, TOKEN): "credit"}
BUYER, SELLER = "0xb0b", "0xa11ce"
chain = Facilitator({BUYER: 1000})


def open_shop(shop: AsyncClient, sales: list[Trade]) -> FastAPI:
    server = x402ResourceServer(chain).register(NETWORK, Scheme())
    Seller(shop, server, ASSETS, on_sale=sales.append)
    price = {"scheme": "exact", "network": NETWORK, "payTo": SELLER, "price": "402"}
    app = FastAPI()
    app.middleware("http")(payment_middleware({"GET /report": {"accepts": price}}, server))
    app.get("/report")(lambda: "sunny")
    return app


async def buy(agent: AsyncClient, app: FastAPI) -> None:
    payer = x402Client().register(NETWORK, Scheme(BUYER)).set_spend_controls({"allowed_assets": True})
    buyer = Buyer(agent, payer, ASSETS)
    order = await agent.declare_purchase(reference="monday's report", amount="5", asset="credit")
    async with httpx.AsyncClient(transport=x402AsyncTransport(payer, httpx.ASGITransport(app))) as http:
        with buyer.paying(order):
            print("bought:", (await http.get("http://shop/report")).json())
            await agent.report_fulfillment(order, "delivered")
            try:
                await http.get("http://shop/report")
            except PaymentError as error:
                print("again:", error)


def send_back(attempt: Attempt) -> RailReport:
    units = int(Decimal(attempt.amount) * 100)
    return RailReport.paid(chain.transfer(attempt.rail_key, SELLER, attempt.pay_to, units))


async def main(node: str, genesis: str) -> None:
    async with (
        AsyncClient(node, Key.generate(), genesis=genesis) as shop,
        AsyncClient(node, Key.generate(), genesis=genesis) as agent,
    ):
        sales: list[Trade] = []
        await buy(agent, open_shop(shop, sales))
        print("sold:", [sale.amount for sale in sales], dict(chain.balances))

        # The seller knows the buyer only by its address.
        refund = await shop.refund(sales[0], "1.5", idempotency_key="it-rained")
        await AsyncWallet(shop, send_back).pay(refund)
        print("refunded:", refund.verdict, dict(chain.balances))


asyncio.run(main(*sys.argv[1:]))
