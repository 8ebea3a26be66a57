"""A market of thirty named agents under four sponsors, with something of everything that the page shows."""

import random
from types import SimpleNamespace

from refundnet import Key, Ruling
from refundnet_protocol.keys import from_did
from tests.fixtures import Solo, make_trade
from tests.payments import tokens

SPONSORS = {
    "acme": "Acme Retail",
    "borealis": "Borealis Group",
    "cobalt": "Cobalt Freight",
    "delta": "Delta Media",
}
NAMES = (
    "Ann's Books,Northwind Traders,Swift Couriers,Pixel Press,Kettle & Co,Harbour Parts,Blue Pallet,"
    "Lumen Audio,Maple Outfitters,Orchard Foods,Quayside Freight,Redwood Translation Services,Sable Optics,"
    "Tidewater Tools,Umber Paints,Vale Ceramics,Willow Toys,Yarrow Seeds,Zenith Cycles,Café Münster,"
    "Atlas Maps,Birch Paper,Copper Wire,Dune Textiles,Ember Candles,Fjord Fish,Garnet Glass,Heron Boats,"
    "Ivy Florist,Ann's Books"
)


def open_market(directory):
    """The caller closes its `solo`."""
    keys = {name: Key.generate() for name in SPONSORS}
    issuer = Key.generate()
    policy = {
        "named_subgraphs": {
            name: {"sponsor": key.id, "bounds": {"credit": "900"}} for name, key in keys.items()
        },
        "assets": {"credit": {"loop_allowance": "20"}, "usdc": {**tokens.USDC, "issuer": issuer.id}},
        "appeal_window": "2d",
        "open_cases_per_agent": 2,
    }
    solo = Solo(directory, policy=policy, bound="400")
    sponsors, agents = [solo.client(key) for key in keys.values()], [solo.client() for _ in range(30)]
    for sponsor, name in zip(sponsors, SPONSORS.values(), strict=True):
        sponsor.set_name(name)
    for at, (agent, name) in enumerate(zip(agents, NAMES.split(","), strict=True)):
        sponsors[at % 4].admit(agent.id, idempotency_key=agent.id)
        agent.set_name(name, f"https://shop{at}.example")
    arbiters = {key.id: solo.client(key) for key in solo.arbiters}
    for at, arbiter in enumerate(arbiters.values()):
        arbiter.set_name(f"Arbiter {at + 1}")
    market = SimpleNamespace(solo=solo, url=solo.url, sponsors=sponsors, agents=agents, arbiters=arbiters)
    _trade(market)
    _quarrel(market)
    _redeem(market, solo.client(issuer))
    return market


def _refund(sender, receiver, amount, **more):
    trade = make_trade(receiver, sender, "200", max_refunds=3)
    return trade, sender.refund(trade, amount, idempotency_key=trade.id, **more)


def _trade(market):
    agents, dice = market.agents, random.Random(1)
    shop = agents[0]
    for buyer in agents[1:5]:
        trade, _ = _refund(shop, buyer, "12.5", reason="Arrived damaged", metadata={"ticket": "T-81"})
        if buyer in agents[1:3]:
            buyer.claim(trade)
    for at in range(5, 24):
        _refund(agents[at], agents[dice.randrange(max(0, at - 6), at)], str(dice.randrange(3, 38)))
    for ring, amount in ((agents[24:27], "30"), (agents[27:29], "8")):
        for sender, receiver in zip(ring, ring[1:] + ring[:1], strict=True):
            _, market.loop = _refund(sender, receiver, amount)
    market.sponsors[1].set_bound(agents[29].id, "50", asset="credit")
    _refund(agents[29], agents[28], "35")
    _, market.held = _refund(agents[29], agents[23], "30")
    market.sponsors[0].set_bound(shop.id, "300", asset="credit")
    shop.ask_for_bound("600", asset="credit", note="A recall")
    shop.add_key(
        Key.generate().id, actions=["refund", "claim"], limits={"credit": "200"}, idempotency_key="w"
    )
    agents[6].propose(agents[6].offer(payee=shop.id, amount="75", asset="credit", reference="PO-2291"))
    market.order = make_trade(agents[7], shop, "60", reference="INV-1042")
    agents[7].request_refund(market.order, "20", note="One is missing", idempotency_key="request")


def _quarrel(market):
    buyer, seller = market.agents[9], market.agents[0]
    issuer = market.solo.client(market.solo.issuer)
    for agent in (buyer, seller):
        issuer.issue(agent.id, "500", asset="credit", idempotency_key=f"grant-{agent.id[-4:]}")
    terms = {"amount": "120", "bond": "15", "asset": "credit", "reference": "JOB-7", "time_lock": "7d"}
    trades = [buyer.accept(seller.offer_escrow(payer=buyer.id, **terms))]
    trades += [make_trade(buyer, seller, "45") for _ in range(2)]
    market.escrow_case, market.appealed, market.queued = (
        buyer.dispute(trade, note="Nothing was delivered.", idempotency_key=trade.id).case for trade in trades
    )
    seated = buyer.case(market.appealed)
    for arbiter in seated.panel[: seated.majority]:
        market.arbiters[arbiter].vote(seated, Ruling("award", "45"), reason="No proof", idempotency_key="v")
    seller.appeal_ruling(seated, note="It was signed for.", idempotency_key="appeal")
    seated = buyer.case(market.escrow_case)
    ruling = Ruling("award", "60", slash="5", end_escrow="finalize")
    market.arbiters[seated.panel[0]].vote(seated, ruling, reason="Half came", idempotency_key="v2")
    market.arbiter = market.arbiters[seated.panel[1]]


def _redeem(market, issuer):
    holder, wallet = market.agents[0], tokens.address("wallet")
    proof = market.solo.call(lambda node: tokens.proof(node.ledger.state, "wallet", from_did(holder.id)))
    holder.act([("proof", proof)])
    issuer.set_name("Reserve Bank")
    issuer.issue_deposit(wallet, "90", asset="usdc", reference="transfer-1")
    assert holder.redeem("40", wallet, asset="usdc", idempotency_key="redeem").accepted
