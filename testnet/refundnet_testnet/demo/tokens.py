"""The demo on a local chain: an x402 purchase that is refunded, and tokens through an escrow.

It needs the extra `chain`. Every balance shown is read from the token's contract.
"""

import asyncio
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from eth_account.signers.local import LocalAccount
from fastapi import FastAPI, HTTPException
from x402 import x402Client, x402ResourceServer
from x402.http import FacilitatorConfig, HTTPFacilitatorClient
from x402.http.clients.httpx import x402AsyncTransport
from x402.http.middleware.fastapi import payment_middleware
from x402.mechanisms.evm import EthAccountSigner
from x402.mechanisms.evm.exact import ExactEvmClientScheme, ExactEvmServerScheme
from x402.schemas import AssetAmount

from refundnet import AsyncClient, Client, Key, Wallet
from refundnet.rails.evm import Issuer, deposit
from refundnet.views.facts import judge_detail
from refundnet.views.payments import Payment
from refundnet.x402 import Buyer, Seller
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.demo.stage import PATIENCE_S, Stage
from refundnet_testnet.rails.chain import DECIMALS, LocalChain

_ASSET = "usdc"
_PRICE = 4
# The one request that carries a transaction.
_BROADCAST = "eth_sendRawTransaction"


class TokenStory:
    """Starts a chain, on which Vic has 50 tokens, and Uma's shop and the issuer's reserve have none."""

    def __init__(self, closing: ExitStack) -> None:
        self._closing, self._chain = closing, closing.enter_context(LocalChain())
        self._folder = Path(closing.enter_context(TemporaryDirectory(prefix="refundnet-journals-")))
        self._purse, self._till = self._chain.account("50"), self._chain.account()
        self._reserve, self._issuer_key = self._chain.account(), Key.generate()

    @property
    def policy(self) -> dict[str, Any]:
        backing = {
            "network": self._chain.network,
            "token": self._chain.token,
            "reserve": self._reserve.address,
        }
        return {"assets": {_ASSET: {"decimals": DECIMALS, "issuer": self._issuer_key.id, "backing": backing}}}

    def refund(self, stage: Stage) -> None:
        stage.chapter("A paid request fails, and the money comes back once")
        uma, vic = stage.agent("Uma", 0), stage.agent("Vic", 1)
        self._show_tokens(stage, "A local chain holds a test USDC.", vic="50", uma="0")
        order = vic.declare_purchase(reference="forecast", amount="5", asset=_ASSET)
        status = asyncio.run(self._buy(stage, uma, vic, order))
        (payout,) = uma.payments()
        steps = [each.receipt for each in uma.payment_history(payout) if each.receipt]
        stage.show(
            f"Her handler answers {status}, so her x402 hooks refund him.", steps[0], Verdict.REFUND_APPROVED
        )

        said = [each.action["status"] for each in steps if each.kind == "observe"]
        stage.expect(said == ["unknown", "paid"], f"the wallet reported {said}")
        stage.tell(
            "Her wallet sends the tokens, and the chain's reply is lost. It reports the outcome unknown."
        )
        doubt = judge_detail(next(each for each in steps if each.kind == "observe").detail)
        stage.answer(doubt.decision, doubt.directive, "yellow")
        stage.tell(
            "It asks the chain about the attempt's nonce, and finds it used. A second wallet tries too."
        )
        again = Wallet(stage.agent("Uma", 2), rail=self._chain.rail(self._till, _ASSET)).pay(payout)
        stage.answer(again.decision, again.directive, "green")
        stage.expect(again.paid and again.attempt is None, "the second wallet should have sent nothing")
        self._show_tokens(stage, f"Vic has his {_PRICE} back, once.", vic="50", uma="0")

    def escrow(self, stage: Stage) -> None:
        stage.chapter("Tokens go into an escrow, and out again")
        # They share a node with the issuer, so that each reads what the last one did.
        uma, vic, issuer = stage.agent("Uma", 3), stage.agent("Vic", 3), self._start_issuer(stage)
        deposit(vic, self._chain.rail(self._purse, _ASSET), "30", reference="top-up")
        self._run(stage, issuer)
        stage.expect(vic.balances()[_ASSET] == "30", "the deposit should have been issued")
        deed = "Vic proves his address and sends 30 to the reserve. Its issuer gives him 30 on the ledger."
        self._show_tokens(stage, deed, vic="20", uma="0", reserve="30")

        offer = uma.offer_escrow(payer=vic.id, amount="30", asset=_ASSET, reference="job", time_lock="7d")
        job = vic.accept(offer)
        deed = "He hires Uma, and the escrow locks all 30. She is late, and refunds 5."
        stage.show(deed, uma.refund(job, "5", idempotency_key="late"), Verdict.REFUND_APPROVED)
        stage.show(
            "He confirms the rest.", vic.confirm(job, idempotency_key="done"), Verdict.ESCROW_FINALIZED
        )
        for agent, account in ((uma, self._till), (vic, self._purse)):
            self._cash_out(stage, agent, job.id, account)
        self._run(stage, issuer)
        supply = vic.supply(_ASSET).supply
        stage.expect(supply == "0", "no ledger money should be left")
        deed = f"The issuer pays both. The ledger's supply is {supply}."
        self._show_tokens(stage, deed, vic="25", uma="25")

    async def _buy(self, stage: Stage, uma: Client, vic: Client, order: Payment) -> int:
        """Runs x402's own middleware, client and facilitator. Gives the answer's status."""
        chain = self._chain
        assets = {(chain.network, chain.token): _ASSET}
        async with (
            AsyncClient(uma.url, uma.key, timeout=PATIENCE_S) as shop,
            AsyncClient(vic.url, vic.key, timeout=PATIENCE_S) as agent,
            HTTPFacilitatorClient(FacilitatorConfig(url=chain.facilitator_url)) as facilitator,
        ):
            # x402's annotations do not let its own scheme pass for one.
            scheme: Any = ExactEvmServerScheme()  # type: ignore[no-untyped-call]
            server = x402ResourceServer(facilitator).register(chain.network, scheme)
            rail, journal = chain.rail(self._till, _ASSET), self._folder / "sales.db"
            with closing(
                Seller(shop, server, assets, journal=journal, rail=rail, timeout=PATIENCE_S)
            ) as seller:
                transport = httpx.ASGITransport(self._shop(stage, server, seller))
                payer = x402Client().register(
                    chain.network, ExactEvmClientScheme(EthAccountSigner(self._purse))
                )
                payer.set_spend_controls({"allowed_assets": True})
                buyer = Buyer(agent, payer, assets, rail=chain.rail(self._purse, _ASSET))
                async with httpx.AsyncClient(transport=x402AsyncTransport(payer, transport)) as http:
                    with buyer.paying(order):
                        return (await http.get("http://127.0.0.1/forecast")).status_code

    def _shop(self, stage: Stage, server: x402ResourceServer, seller: Seller) -> FastAPI:
        chain, units = self._chain, str(_PRICE * 10**DECIMALS)
        option = {
            "scheme": "exact",
            "network": chain.network,
            "payTo": self._till.address,
            "price": AssetAmount(amount=units, asset=chain.token, extra={"name": "USDC", "version": "2"}),
            "extra": {"paymentFlow": "upfront"},
        }
        routes: Any = {
            "GET /forecast": {"accepts": option, "extensions": seller.terms("No forecast, no charge.")}
        }
        app = FastAPI()
        app.middleware("http")(payment_middleware(routes, server))

        @app.get("/forecast")
        def forecast() -> str:
            self._show_tokens(stage, f"Vic pays Uma {_PRICE} over x402, for a forecast.", vic="46", uma="4")
            # The purchase is settled, so the next transaction is the refund.
            chain.server.lose_reply(_BROADCAST)
            raise HTTPException(503, "no forecast")

        return app

    def _start_issuer(self, stage: Stage) -> Issuer:
        genesis = stage.network.genesis_file
        client = self._closing.enter_context(
            Client(stage.network.apis[3], self._issuer_key, genesis=genesis, timeout=PATIENCE_S)
        )
        rail = self._chain.rail(self._reserve, _ASSET, start_block=0)
        return self._closing.enter_context(Issuer(client, rail, self._folder / "reserve.db"))

    def _run(self, stage: Stage, issuer: Issuer) -> None:
        progress = issuer.run_once()
        stage.expect(not progress.problems, "; ".join(progress.problems))

    def _cash_out(self, stage: Stage, agent: Client, job: str, account: LocalAccount) -> None:
        share = agent.claim(job, idempotency_key="share").detail["amount"]
        redeemed = agent.redeem(share, account.address, asset=_ASSET, idempotency_key="out")
        stage.show(f"{stage.name(agent.id)} claims {share}, and redeems it.", redeemed, Verdict.REDEEMED)

    def _show_tokens(self, stage: Stage, deed: str, *, vic: str, uma: str, reserve: str = "0") -> None:
        held = [self._chain.balance(each.address) for each in (self._purse, self._till, self._reserve)]
        stage.tell(deed)
        stage.answer("TOKENS", f"Vic {held[0]}, Uma {held[1]}, the reserve {held[2]}", "cyan")
        stage.expect(held == [vic, uma, reserve], f"the balances should have been {vic}, {uma} and {reserve}")
