"""An x402 shop that refunds a paid request when its handler fails. It needs the extra `refundnet[chain]`.

Run it as: python examples/x402_shop.py NODE_URL GENESIS_FILE
"""

import asyncio
import sys
from tempfile import TemporaryDirectory

import httpx
from fastapi import FastAPI, HTTPException
from x402 import x402Client, x402ResourceServer
from x402.http import FacilitatorConfig, HTTPFacilitatorClient
from x402.http.clients.httpx import x402AsyncTransport
from x402.http.middleware.fastapi import payment_middleware
from x402.mechanisms.evm.exact import ExactEvmClientScheme, ExactEvmServerScheme
from x402.schemas import AssetAmount

from refundnet import AsyncClient, Key
from refundnet.x402 import Buyer, Seller
from refundnet_testnet.rails.chain import LocalChain


def open_shop(shop: AsyncClient, journal: str) -> tuple[FastAPI, Seller]:
    server = x402ResourceServer(HTTPFacilitatorClient(FacilitatorConfig(url=chain.facilitator_url)))
    server.register(chain.network, ExactEvmServerScheme())
    seller = Seller(shop, server, assets, journal=journal, rail=chain.rail(till, "usdc"))

    price = AssetAmount(amount="4020000", asset=chain.token, extra={"name": "USDC", "version": "2"})
    option = {"scheme": "exact", "network": chain.network, "payTo": till.address, "price": price}
    route = {
        # x402 then takes the money first. By default it does so only after the handler has succeeded.
        "accepts": {**option, "extra": {"paymentFlow": "upfront"}},
        "extensions": seller.terms("No forecast, no charge."),
    }
    app = FastAPI()
    app.middleware("http")(payment_middleware({"GET /forecast/*": route}, server))

    @app.get("/forecast/{city}")
    def forecast(city: str) -> str:
        if city != "lisbon":
            raise HTTPException(503, "no forecast")
        return "sunny"

    return app, seller


async def buy(agent: AsyncClient, app: FastAPI, city: str) -> None:
    payer = x402Client().register(chain.network, ExactEvmClientScheme(purse))
    payer.set_spend_controls({"allowed_assets": True})
    buyer = Buyer(agent, payer, assets, rail=chain.rail(purse, "usdc"))
    order = await agent.declare_purchase(reference=city, amount="5", asset="usdc")
    async with httpx.AsyncClient(transport=x402AsyncTransport(payer, httpx.ASGITransport(app))) as http:
        with buyer.paying(order):
            answer = await http.get(f"http://127.0.0.1/forecast/{city}")
    print(f"{city}: {answer.status_code}, and the buyer holds {chain.balance(purse.address)}")


async def main(node: str, genesis: str, journal: str) -> None:
    async with (
        AsyncClient(node, Key.generate(), genesis=genesis) as shop,
        AsyncClient(node, Key.generate(), genesis=genesis) as agent,
    ):
        app, seller = open_shop(shop, journal)
        # This finishes what a request cannot, such as a refund that must wait, also after a restart.
        worker = asyncio.create_task(seller.run())
        await buy(agent, app, "lisbon")
        await buy(agent, app, "atlantis")
        seller.stop()
        await worker
        print("sold and returned:", [(each.amount, each.returned) async for each in shop.trades()])
        seller.close()


with LocalChain() as chain, TemporaryDirectory() as folder:
    till, purse = chain.account(), chain.account("10", gas=False)
    assets = {(chain.network, chain.token): "usdc"}
    asyncio.run(main(sys.argv[1], sys.argv[2], f"{folder}/sales.db"))
