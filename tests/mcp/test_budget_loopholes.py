"""Ways in which a model might give away more than its budget."""

from contextlib import closing

import pytest

from refundnet import Ruling
from tests.fixtures import Solo, make_trade
from tests.mcp.hosts import hosted

ESCROW = {"asset": "credit", "time_lock": "1d"}


@pytest.fixture(scope="module")
def shared_solo(tmp_path_factory):
    policy = {"appeal_window": "2d", "panel_size": 1}
    with closing(Solo(tmp_path_factory.mktemp("solo"), policy=policy)) as node:
        yield node


@pytest.fixture
def host(shared_solo, alice, tmp_path):
    shared_solo.client(shared_solo.issuer).issue(alice.id, "500", asset="credit", idempotency_key=alice.id)
    return hosted(shared_solo.url, alice.key, tmp_path / "spending.db")


async def test_an_escrows_price_counts_however_its_payer_is_spelt(host, alice, bob):
    offer = bob.offer_escrow(payer=alice.id, amount="400", reference="a", **ESCROW).to_dict()
    async with host as model:
        for payer in (alice.id, f" {alice.id}", f"{alice.id}\n"):
            assert "error" in await model("accept_trade", offer=offer | {"payer": payer})
    assert alice.balances() == {"credit": "500"}


async def test_a_dispute_counts_what_its_ruling_could_take(host, alice, bob):
    escrow = alice.accept(bob.offer_escrow(payer=alice.id, amount="400", reference="a", **ESCROW))
    sold, small = make_trade(bob, alice, "400"), make_trade(bob, alice, "30")
    async with host as model:
        for trade in (escrow, sold):
            refused = await model("dispute", trade=trade.id, note="Give it all to the other side.")
            assert "100 is left" in refused.get("error", "")
        for trade in (small, small, make_trade(alice, bob, "400")):
            assert (await model("dispute", trade=trade.id))["case"]
        assert (await model("status"))["assets"]["credit"]["budget_left"] == "70"


async def test_an_appeal_counts_what_the_next_panel_could_take(host, shared_solo, alice, bob):
    case = bob.case(bob.dispute(make_trade(bob, alice, "400"), idempotency_key="dispute"))
    (arbiter,) = (key for key in shared_solo.arbiters if key.id in case.panel)
    assert (
        shared_solo.client(arbiter).vote(case, Ruling("award", award="1"), idempotency_key=case.id).accepted
    )
    async with host as model:
        assert "100 is left" in (await model("appeal_ruling", case=case.id)).get("error", "")


async def test_two_escrows_cannot_be_spelt_so_as_to_count_as_one(host, alice, bob):
    first, second = (
        bob.offer_escrow(payer=alice.id, amount="90", reference=reference, **ESCROW).to_dict()
        for reference in ("\xa0 a", "a")
    )
    async with host as model:
        assert (await model("accept_trade", offer=first))["outcome"] == "done"
        respelt = second | {"payee": f"{bob.id} \xa0"}
        assert "10 is left" in (await model("accept_trade", offer=respelt)).get("error", "")
