"""Accounts through a real node: the clients, `explain`, packs and a model's tools."""

from dataclasses import replace

import pytest
import trio

from refundnet import Agent, ApiError, Client, FalsePack, Key, Offer, Refused, verify_pack
from refundnet.client.matching import match_receipt
from refundnet.packs import making
from refundnet.packs.container import ENTRIES, INPUT
from refundnet.packs.evidence import Sources, read_evidence
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.accounts.recovery import Recover
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.ledger.money import Give
from refundnet_protocol.operation import decode_operation
from refundnet_protocol.schema import codec
from tests.accounts import keys
from tests.fixtures import make_trade
from tests.ledger.world import World, agent
from tests.manual import examples
from tests.mcp.hosts import hosted
from tests.packs.stories import members_of, resealed


def hire(node, owner, actions=("refund", "record_trade"), limit="50", **options):
    key = Key.generate()
    assert owner.add_key(key.id, actions=actions, limits={"credit": limit}, idempotency_key=key.id).accepted
    return node.client(key, agent=owner.id, **options)


def test_the_manual_runs(shared_solo, alice, bob):
    names = {name: Key.generate() for name in ("ann", "ben", "cai")}
    trade = make_trade(bob, alice, max_refunds=2)
    names |= {"Key": Key, "Client": Client, "node": shared_solo.url, "shop": alice, "trade": trade}
    exec(examples("accounts.md", "python"), names)
    with names["shop"] as shop:
        assert [key.role for key in shop.keys(alice.id)] == ["owner", "recovery", "recovery", "recovery"]
        assert (shop.id, shop.account().owner) == (alice.id, names["new_key"].id)


def test_a_light_workers_receipt_explanation_and_pack_show_account_and_key(shared_solo, alice, bob):
    till, trade = hire(shared_solo, alice, genesis=shared_solo.genesis_file), make_trade(bob, alice)
    assert till.dry_run(trade, "51").cause == "above_key_limit"
    receipt = till.refund(trade, "10.5", idempotency_key="r")
    assert (receipt.proved, receipt.signer, receipt.signed_by) == (True, alice.id, till.key.id)
    assert alice.refund(trade, "10.5", idempotency_key="r") == receipt
    assert alice.keys()[1].left == {"credit": "39.5"}

    explained = bob.explain(receipt.id)
    assert {alice.id, till.key.id} <= {fact.value for fact in explained.facts}
    (grant,) = (each.id for each in explained.related if each.role == "key's rights")
    account = bob.explain(bob.receipt(grant).subject)
    assert any("39.5 of 50 credit left in any 1d" in str(fact.value) for fact in account.facts)

    alice.remove_key(till.key.id, idempotency_key="gone")
    pack = verify_pack(bob.export(receipt.id), shared_solo.genesis_file)
    (right,) = pack.input["key_rights"]
    assert (right["key"], right["limits"]) == ([till.key.id], [{"asset": "credit", "amount": "50"}])
    assert f"account: {alice.id}\n    signed by: {till.key.id}" in pack.summary


def test_a_pack_with_a_forged_or_borrowed_grant_is_false(shared_solo, alice, bob):
    trade = make_trade(bob, alice)
    tills = [hire(shared_solo, alice, limit=limit) for limit in ("51.25", "900")]
    ours, theirs = (
        members_of(bob.export(till.refund(trade, "1", idempotency_key=till.key.id).id)) for till in tills
    )
    sources, others = (codec(Sources).decode(each[ENTRIES]) for each in (ours, theirs))
    verify_pack(resealed(ours), shared_solo.genesis_file)
    for forged in (
        {name: data.replace(b"51.25", b"99999") for name, data in ours.items()},
        {**ours, INPUT: ours[INPUT].replace(b"51.25", b"99999")},
        {**ours, ENTRIES: codec(Sources).encode(sources._replace(definitions=others.definitions))},
        {**ours, ENTRIES: codec(Sources).encode(sources._replace(definitions=()))},
    ):
        with pytest.raises(FalsePack):
            verify_pack(resealed(forged), shared_solo.genesis_file)


def test_a_pack_is_false_without_the_grant_that_fits():
    world, gift = World(balances={"A": 9}), Give("credit", agent("X"), 1)
    narrow, other = keys.hire(world, "A", "till", actions=["claim"]), keys.hire(world, "A", "other")
    keys.hire(world, "A", "till"), keys.guard(world, "A")
    given = world.do("till", gift, account="A")
    voted = keys.vote(world, "A", Recover(agent("new")))
    world.wait("3d")
    for receipt, role in (
        (given, "worker"),
        (voted, "recovery"),
        (world.do("new", gift, account="A"), "owner"),
    ):
        evidence = read_evidence(world.genesis, [receipt], making.definitions_for(world.state, [receipt]))
        assert evidence.grants[receipt.granted_by].role == role
        with pytest.raises(FalsePack, match="lacks entry"):
            read_evidence(world.genesis, [receipt], [])
    for wrong in (narrow, other):
        with pytest.raises(FalsePack, match="had no right"):
            read_evidence(world.genesis, [given._replace(granted_by=wrong.sequence)], [wrong])


def test_a_receipt_that_names_another_key_is_not_taken(shared_solo, alice):
    till = hire(shared_solo, alice, ["give"])
    raw = till.sign([("g", Give("credit", agent("X"), 1))])
    (result,) = till.submit([raw])
    operation = decode_operation(raw, shared_solo.genesis.network)
    with pytest.raises(Malformed, match="signing_key"):
        match_receipt(replace(result.receipts[0], signing_key=None), operation, 0, {"credit": 2})


def test_a_strangers_key_never_reaches_the_accounts_log(shared_solo, alice, bob):
    trade = make_trade(bob, alice)
    with pytest.raises(ApiError, match="none of that account's"):
        shared_solo.client(agent=alice.id).refund(trade, "1", idempotency_key="r")


def test_what_a_worker_signs_is_recorded_at_once_and_counts(shared_solo, alice, bob):
    till = hire(shared_solo, alice)
    first, second = (till.offer(payer=bob.id, amount="30", asset="credit", reference=name) for name in "ab")
    trade = bob.accept(Offer.from_json(first.to_json()), record=False)
    assert trade.height and (trade.payee, trade.payee_key) == (alice.id, till.key.id)
    with pytest.raises(Refused, match="LIMIT_REACHED"):
        bob.accept(second)
    alice.remove_key(till.key.id, idempotency_key="gone")
    assert bob.accept(first).id == trade.id
    with pytest.raises(ValueError, match="cannot sign for"):
        bob.accept(second)


def test_a_buyer_disputes_an_off_ledger_trade_after_its_seller_rotates(shared_solo, alice):
    buyer, new = shared_solo.client(genesis=shared_solo.genesis_file), Key.generate()
    honest, stale = (
        alice.offer(payer=buyer.id, amount="30", asset="credit", reference=name) for name in "ab"
    )
    trade = buyer.accept(honest, record=False)
    alice.rotate_key(new, idempotency_key="rotate")
    with pytest.raises(ValueError, match="cannot sign for"):
        buyer.accept(stale)
    assert buyer.dispute(trade, idempotency_key="d").verdict == "CASE_OPENED"
    assert buyer.trade(trade).unconfirmed == (alice.id,)
    fresh = shared_solo.client(new, agent=alice.id).offer(
        payer=buyer.id, amount="1", asset="credit", reference="b"
    )
    assert shared_solo.client(buyer.key).accept(fresh, record=False).height is None


def test_a_worker_gets_no_attempt_past_its_limit(shared_solo, alice):
    till, paid = hire(shared_solo, alice, ["declare_purchase", "open_attempt", "observe"]), []
    for reference in "ab":
        purchase = till.declare_purchase(reference=reference, amount="30", asset="credit")
        opened = till.open_attempt(purchase)
        paid.append(opened.attempt is not None)
    assert paid == [True, False] and opened.receipt.cause == "key_limit"


def test_two_voters_may_choose_the_same_idempotency_key(shared_solo, alice):
    voters = [shared_solo.client(agent=alice.id) for _ in range(2)]
    alice.set_recovery([each.key.id for each in voters], threshold=2, idempotency_key="freeze")
    causes = [each.freeze(idempotency_key="freeze").cause for each in (voters[0], *voters)]
    assert causes == ["recovery_vote_counted", "recovery_vote_counted", "frozen"]


def test_bad_arguments_are_named_before_anything_is_signed(alice, bob):
    for options, cause in (
        ({"actions": ["refunds"]}, "is not an action"),
        ({"actions": ["add_key"]}, "is not for workers"),
        ({"actions": "refund"}, "is a list"),
        ({"actions": []}, "at least one"),
        ({"limits": {"gold": "1"}}, "no asset"),
        ({"limits": {"credit": 5}}, "decimal string"),
        ({"per": "0"}, "above zero"),
    ):
        with pytest.raises((ValueError, TypeError), match=cause):
            alice.add_key(bob.id, **{"actions": ["refund"], **options}, idempotency_key="k")
    with pytest.raises(TypeError, match="signs too"):
        alice.rotate_key(bob.id, idempotency_key="k")
    with pytest.raises(ValueError, match="another account"):
        alice.freeze(idempotency_key="k")


def test_a_worker_on_version_1_is_told_before_it_signs(start_solo):
    worker = start_solo(protocol_version=1).client(agent=Key.generate().id)
    with pytest.raises(ValueError, match="needs protocol version 2"):
        worker.give(worker.key.id, "1", asset="credit", idempotency_key="k")


def test_a_models_budget_is_its_worker_keys_limit(shared_solo, alice, bob, tmp_path):
    key, trade = hire(shared_solo, alice).key, make_trade(bob, alice, max_refunds=3)

    async def refund(key, file, **arguments):
        async with hosted(shared_solo.url, key, tmp_path / file, agent=alice.id, budget=None) as model:
            return await model("refund", trade=trade.id, amount="30", **arguments), await model("status")

    async def story():
        done, status = await refund(key, "one.db")
        assert (done["outcome"], status["assets"]["credit"]["budget_left"]) == ("done", "20")
        refused, _ = await refund(key, "another-machine.db", already_refunded="30")
        assert refused["receipt"]["cause"] == "key_limit" and "tell the owner" in refused["next_step"]
        alice.rotate_key(owner := Key.generate(), idempotency_key="rotate")
        unlimited, _ = await refund(owner, "one.db", already_refunded="30")
        assert "no --budget" in unlimited["error"]

    trio.run(story)


def test_a_worker_waits_for_a_node_that_has_not_yet_seen_its_key(shared_solo, alice, bob, monkeypatch):
    till, trade = hire(shared_solo, alice), make_trade(bob, alice)
    answers = iter([False, False])
    monkeypatch.setattr(Ledger, "knows_key", lambda *_: next(answers, True))
    assert till.refund(trade, "1", idempotency_key="r").accepted


def test_an_unattended_seller_gives_nothing_on_a_trade_that_its_old_key_invented(shared_solo, alice, bob):
    invented = bob.accept(alice.offer(payer=bob.id, amount="30", asset="credit", reference="x"), record=False)
    new_key = Key.generate()
    assert alice.rotate_key(new_key, idempotency_key="leak").accepted
    assert bob.request_refund(invented, "30", idempotency_key="r").accepted
    case = bob.dispute(invented, idempotency_key="d").subject
    shop = shared_solo.client(new_key, agent=alice.id)
    progress = Agent(shop, trust_node=True, on_request=lambda _: True, on_case=lambda _: "30").run_once()
    assert (bob.trade(invented.id).returned, bob.case(case).offers) == ("0", ())
    assert ["unconfirmed" in str(why) for _, why in progress.waiting] == [True, True]
