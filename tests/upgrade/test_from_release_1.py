"""A network of release 1 goes to protocol version 2 as the runbook says, on real processes and under load."""

import json
import time
from contextlib import ExitStack

import pytest

from refundnet import Client, Key
from tests.fixtures import PATIENCE_S, make_trade, wait_until
from tests.formats.test_released import kept_fields
from tests.upgrade.market import ARBITERS

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

TO_VERSION_2 = ("--protocol-version", "2")


def vote(voters, *change, key):
    """Returns the height of the deciding vote."""
    votes = [node.propose(*change, key=key) for node in voters]
    assert [each.returncode for each in votes] == [0, 0, 0], [each.stderr for each in votes]
    receipts = [json.loads(each.stdout) for each in votes]
    assert [each["verdict"] for each in receipts] == ["VOTE_RECORDED", "VOTE_RECORDED", "CHANGE_ENACTED"]
    return receipts[-1]["height"]


def wait_for_version_2(nodes):
    wait_until(lambda: all(node.status()["protocol_version"] == 2 and node.is_ready() for node in nodes))
    assert {node.get("/v1/network")["protocol_version"] for node in nodes} == {2}


def hashed(log):
    return [(entry["digest"], entry["encoded"]) for entry in log]


def assert_same_log(nodes):
    """Nobody may be sending. Returns the log."""
    wait_until(lambda: len({node.status()["entry_count"] for node in nodes}) == 1)
    first, *others = (node.log() for node in nodes)
    assert all(hashed(log) == hashed(first) for log in others)
    return first


def assert_shown_as_before(before, log):
    """A release may add fields and reword. A held refund's `outcome` is read from the present state."""
    for old in before:
        old = {name: value for name, value in old.items() if name != "outcome"}
        assert kept_fields(old, log[old["sequence"]]) == old


def export_packs(release, node, stories, height, folder):
    folder.mkdir()
    wanted = {"held": (), "case": ("--height", height), "purchase": ("--height", height)}
    for name, flags in wanted.items():
        release.run("export", stories[name], *flags, "--node", node.api, "--out", folder / f"{name}.zip")
    return [folder / f"{name}.zip" for name in wanted]


def finish_stories(market, stories):
    apis = [node.api for node in market.validators]
    with ExitStack() as closing:
        shop, halted, buyer, *arbiters = (
            closing.enter_context(Client(apis, Key.load(market.key_file(name)), timeout=PATIENCE_S))
            for name in ("shop", "halted", "buyer", *ARBITERS)
        )
        small = make_trade(shop, halted, "1")
        assert halted.refund(small, "1", idempotency_key="early").verdict == "SUBGRAPH_HALTED"
        rulings = [each.vote(stories["case"], "release", idempotency_key="free") for each in arbiters[:2]]
        assert [each.verdict for each in rulings] == ["VOTE_RECORDED", "CASE_DECIDED"]
        assert halted.refund(small, "1", idempotency_key="free").verdict == "REFUND_APPROVED"
        assert buyer.claim(stories["large"], idempotency_key="large").detail["amount"] == "1500"
        assert halted.refund(stories["large"], "1500", idempotency_key="large").id == stories["held"]

        assert buyer.confirm(stories["escrow"], idempotency_key="got-it").verdict == "ESCROW_FINALIZED"
        assert shop.claim(stories["escrow"], idempotency_key="paid").verdict == "CLAIMED"
        assert (shop.balances(), buyer.balances()) == ({"credit": "80"}, {"credit": "920"})

        assert shop.take_turn(stories["request"], "ask", "How late?", idempotency_key="ask").accepted
        assert shop.refund(stories["late"], "10", idempotency_key="late").verdict == "REFUND_APPROVED"
        assert shop.thread(stories["request"]).state == "REFUNDED"

        assert buyer.open_attempt(stories["purchase"]).decision == "RECONCILE"
        assert buyer.observe(stories["purchase"], 1, "paid").accepted
        assert buyer.report_fulfillment(stories["purchase"], "delivered").accepted
        last = buyer.open_attempt(stories["purchase"])
        assert (last.decision, last.paid) == ("STOP", True)


def test_a_network_under_load_upgrades_and_keeps_its_history_and_its_open_business(market, old, new):
    ann, ben, cai, dev = nodes = market.validators
    began_ms = time.time() * 1000
    stories = market.leave_stories()
    old_log = assert_same_log(nodes)
    old_packs = export_packs(old, ann, stories, old_log[-1]["height"], market.folder / "old-packs")
    proved = [old.json("verify", pack, "--genesis", market.genesis) for pack in old_packs]
    network = ann.status()["network"]

    with market.agents("trade", nodes) as traders:
        for node in nodes:
            market.wait_ready()
            node.install(new)
            traders.wait_for_more()
        assert {node.status()["protocol_version"] for node in nodes} == {1}
        # All that the new release has written so far is release 1's, byte for byte.
        assert old.json("audit", "--home", ann.home.path)["valid"]

        processes = [node.process for node in nodes]
        with market.agents("post", nodes) as giver:
            switch_height = vote((ann, ben, cai), *TO_VERSION_2, key="version-2")
            wait_for_version_2(nodes)
            giver.wait_for_more()
        assert [process.poll() for process in processes] == [None] * 4
        checked = old.attempt("node", "check", "--home", ann.home.path)
        assert checked.returncode and "data format 2" in checked.stderr, checked.stdout + checked.stderr
        gifts = [dev.get(f"/v1/operations/{id}", wait=60) for id in giver.lines()]
        assert {(each["status"], *each["verdicts"]) for each in gifts} == {("final", "GIVEN")}
        # Some were signed before the switch and judged after it.
        assert any(
            each["receipts"][0]["seen"] < switch_height < each["receipts"][0]["height"] for each in gifts
        )

        traders.wait_for_more()
        finish_stories(market, stories)

        cai.rejoin_empty("--archive", "--peer", ann.p2p, "--no-discover")
        assert cai.logged("took certified commits") and not cai.logged("took snapshot")
        traders.wait_for_more()
        market.wait_ready()
        wait_until(lambda: ben.status()["pruned_height"] > switch_height)
        dev.rejoin_empty("--peer", ben.p2p, "--no-discover")
        assert dev.logged("took snapshot")[-1]["height"] > switch_height
        traders.wait_for_more()

    log = assert_same_log(nodes)
    assert {node.status()["network"] for node in nodes} == {network}
    told = traders.lines()
    assert min(each["height"] for each in told) < switch_height < max(each["height"] for each in told)
    for shown in (log, ben.log(), dev.log()):
        assert_shown_as_before([*old_log, *told], shown)
    # Ann still has every commit, and so every date. Dev has only those that the entries hold.
    assert all(began_ms - 60_000 < entry["timestamp_ms"] < time.time() * 1000 for entry in log)
    assert [entry["timestamp_ms"] for entry in dev.log()] == [
        entry["timestamp_ms"] if entry["height"] > switch_height else None for entry in log
    ]

    for pack, before in zip(old_packs, proved, strict=True):
        assert kept_fields(before, new.json("verify", pack, "--genesis", market.genesis)) == before
    again = export_packs(new, ann, stories, old_log[-1]["height"], market.folder / "same-packs")
    assert [pack.read_bytes() for pack in again] == [pack.read_bytes() for pack in old_packs]
    # These hold entries from both sides of the switch, and come from a node that has neither's blocks.
    for pack in export_packs(new, dev, stories, log[-1]["height"], market.folder / "new-packs"):
        assert new.json("verify", pack, "--genesis", market.genesis)["valid"]

    for archive in (ann, cai):
        audit = new.json("audit", "--home", archive.home.path, "--genesis", market.genesis)
        assert (audit["valid"], audit["receipts_and_notices"]) == (True, len(log))
        assert audit["certified_height"] > switch_height


def test_a_validator_left_on_release_1_shows_nothing_false_and_goes_on_once_upgraded(market, old, new):
    ann, ben, cai, dev = nodes = market.validators
    with market.agents("trade", nodes) as traders:
        # Until the vote an operator may go back, as Dev does.
        for node, release in ((dev, new), (ann, new), (dev, old), (ben, new)):
            node.install(release)
            market.wait_ready()
        refused = ann.propose(*TO_VERSION_2, key="version-2")
        said = refused.stdout + refused.stderr
        assert refused.returncode != 0 and "cai" in said and "dev" in said, said
        assert ann.get("/v1/charter")["proposals"] == []
        reported = new.json("status", "--node", ann.api)["validators"]
        supported = {each["name"]: each["newest_protocol_version"] for each in reported}
        assert supported == {"ann": 2, "ben": 2, "cai": 1, "dev": 1}

        cai.install(new)
        market.wait_ready()
        # No snapshot is cut from here on, so a newcomer takes one of version 1 and runs the switch.
        wait_until(lambda: ben.status()["pruned_height"] > 0)
        (market.folder / "rare.toml").write_text("snapshot_heights = 1000000\n")
        vote((ann, dev, cai), "--policy", market.folder / "rare.toml", key="rare-snapshots")

        switch_height = vote((ann, ben, cai), *TO_VERSION_2, key="version-2")
        wait_for_version_2((ann, ben, cai))
        wait_until(lambda: "upgrade the older node" in dev.log_file.read_text())
        wait_until(lambda: not dev.is_ready())
        traders.wait_for_more()

        with Client(dev.api, Key.load(market.key_file("giver")), timeout=3) as stranded:
            gift = stranded.give(market.ids["shop"], "1", asset="credit", idempotency_key="stranded")
        assert gift.status == "pending"
        shown = dev.log()
        assert dev.status()["height"] <= switch_height
        assert shown and hashed(shown) == hashed(ann.log())[: len(shown)]

        dev.install(new)
        wait_for_version_2(nodes)
        # Without Cai there is a quorum only if Dev signs.
        cai.stop()
        traders.wait_for_more()
        with Client(dev.api, Key.load(market.key_file("giver")), timeout=PATIENCE_S) as giver:
            assert giver.give(market.ids["shop"], "1", asset="credit", idempotency_key="stranded").accepted
            assert giver.balances() == {"credit": "999"}

    follower = market.follow(new, ben)
    assert follower.logged("took snapshot")[-1]["height"] < switch_height
    assert_same_log((ann, ben, dev, follower))
    for node in (ann, dev):
        assert_shown_as_before(traders.lines(), node.log())
    assert new.json("audit", "--home", ann.home.path)["valid"]

    dev.stop()
    too_new = old.attempt("node", "run", "--home", dev.home.path)
    assert too_new.returncode != 0 and "format" in too_new.stderr, too_new.stderr
    assert "Traceback" not in too_new.stderr
