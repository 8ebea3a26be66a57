"""What a node says of its agents, graph and log."""

import base64
import json
from itertools import islice

import pytest

from refundnet import NotFound
from refundnet.api.explanations import commits
from refundnet.api.explanations.receipts import explain_receipt
from refundnet.api.rendering import receipt_view
from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import Header, load_block, open_envelope
from refundnet_protocol.encoding import pack
from refundnet_protocol.hashing import digest
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases.actions import Vote
from refundnet_protocol.ledger.cases.records import Decision, Ruling
from refundnet_protocol.ledger.envelope import Carrier
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.schema import codec
from refundnet_protocol.store import MemoryStore
from tests.fixtures import make_trade
from tests.server.signing import signed, trade_and_refund


def one_by_one(http, path, **query):
    items, after = [], {}
    while True:
        page = http.get(path, params={"limit": 1, **query, **after}).json()
        assert len(page["items"]) <= 1
        items += page["items"]
        if page["next"] is None:
            return items
        after = {"after": page["next"]}


def test_a_refunds_receipt_has_every_field_in_whole_units(story):
    receipt = story.bc
    assert receipt.action == {"trade": receipt.original_transaction_id, "amount": "40"}
    assert (receipt.network_liquidity_bound, receipt.detail["bound_used"]) == ("100", "80")
    assert (receipt.refund_epoch, receipt.detail["remaining"]) == (receipt.epoch, "60")
    encoded = base64.b64decode(receipt.encoded)
    assert log.entry_digest(encoded).hex() == receipt.digest
    assert log.decode_entry(encoded).id == receipt.id
    assert story.a.receipt(receipt.id) == story.b.receipt_by_key("bc") == receipt


def test_dependency_hashes_follow_from_the_blocks(story):
    reached, recomputed = {}, {}
    for height in (story.ab.height, story.bc.height, story.cd.height):
        for block in story.http.get(f"/v1/commits/{height}?encoded=true").json()["blocks"]:
            raw, network = base64.b64decode(block["encoded"]), story.node.genesis.network
            for operation in load_block(network, open_envelope(network, raw)[0], raw).operations:
                trade, units = operation.actions[0].action[:2]
                past = reached.get(to_did(operation.signer), bytes(32))
                edge = digest(b"edge/1", pack((trade, operation.signer, units.to_bytes(2))) + past)
                receiver = story.a.trade(trade.hex()).payer
                reached[receiver] = digest(b"inbound/1", reached.get(receiver, bytes(32)) + edge)
                recomputed[operation.id.hex()] = edge.hex()
    chain = (story.ab, story.bc, story.cd)
    assert recomputed == {each.operation: each.refund_dependency_graph_hash for each in chain}


def test_a_loop_is_explained_by_its_path_and_flags_its_signer(story):
    assert (story.ca.verdict, story.ca.flagged) == ("CYCLE_DETECTED", True)
    explanation = story.a.explain(story.ca.id)
    causes = [(each.id, each.relation) for each in explanation.related if each.role == "cause"]
    assert causes == [(story.ab.id, "before"), (story.bc.id, "before")]
    loop = next(fact.value for fact in explanation.facts if fact.label == "loop")
    assert loop.split(" -> ") == [story.c.id, story.a.id, story.b.id, story.c.id]
    assert [flag.receipt for flag in story.c.flags()] == [story.ca.id]
    assert (story.c.agent().flagged, story.a.agent().flagged) == (True, False)


@pytest.mark.parametrize(("vector", "relation"), [((5, 6), "before"), ((4, 6), "concurrent")])
def test_a_cause_is_before_only_if_its_block_is_in_the_refusals_past(story, vector, relation):
    genesis, seller = story.node.genesis, story.a.key
    first = trade_and_refund(genesis.network, payee=seller)
    second = signed(seller, genesis.network, Refund(first.actions[1].action.trade, 1))
    ledger = Ledger(genesis, MemoryStore())
    ledger.execute(1, 1, bytes(32), 0, [Carrier(0, 5, (5, 4), [first]), Carrier(1, 6, vector, [second])])
    explanation = explain_receipt(ledger.state, receipt_view(ledger.state, ledger.receipts(second.id)[0]))
    assert (explanation.related[0].id, explanation.related[0].relation) == (f"{first.id.hex()}-1", relation)


def test_each_kind_of_id_is_explained(story):
    ids = (story.ab.id, story.ab.operation, story.ab.subject, story.a.id, story.ab.height)
    assert [story.a.explain(each).kind for each in ids] == [
        "receipt",
        "operation",
        "trade",
        "agent",
        "commit",
    ]
    for unknown in ("ab" * 32, 10**9, f"{story.ab.operation}-1"):
        with pytest.raises(NotFound):
            story.a.explain(unknown)


def test_a_change_is_explained_by_its_votes(solo):
    vote = solo.client(solo.key).propose_change(policy={"panel_size": 1}, idempotency_key="k")
    found = solo.client().explain(vote.subject)
    assert (found.kind, found.settled, [each.id for each in found.related]) == ("change", True, [vote.id])


def test_a_recent_commit_is_found_by_any_hash_that_it_holds(story, monkeypatch):
    commit = story.a.commit(story.ab.height)
    monkeypatch.setattr(commits, "_ROWS_PER_TURN", 2)
    for each in (commit.digest, commit.checkpoint.upper(), commit.blocks[0].digest):
        found = story.a.explain(each)
        assert (found.kind, found.id) == ("commit", str(commit.height))
    with pytest.raises(NotFound):
        story.a.explain(commit.changes_digest)
    monkeypatch.setattr(commits, "MAX_SEARCHED_COMMITS", 1)
    with pytest.raises(NotFound, match="recent commit"):
        story.a.explain(commit.digest)


@pytest.mark.parametrize(("decision", "outcome"), [("release", "released"), ("reject", "dropped")])
def test_a_held_receipt_keeps_its_verdict_and_gains_an_outcome(solo, decision, outcome):
    seller, buyer = solo.client(), solo.client()
    trade = make_trade(buyer, seller, "200")
    held = seller.refund(trade, "150", idempotency_key="a")
    assert (held.verdict, held.outcome.state) == ("HELD_FOR_ARBITRATION", "held")
    (opened,) = buyer.events(subject=held.case, kind="case_opened", follow=False)
    vote = Vote(case=bytes.fromhex(held.case), panel_number=1, ruling=Ruling(Decision(decision)))
    for key in [key for key in solo.arbiters if key.id in opened.notice.detail["panel"]][:2]:
        assert solo.client(key).act([("vote", vote)])[0].accepted
    later = seller.receipt(held)
    assert (later.digest, later.verdict, later.outcome.state) == (held.digest, held.verdict, outcome)
    if outcome == "released":
        cause = seller.explain(seller.refund(trade, "1", idempotency_key="b").id).related[0]
        assert (cause.id, cause.relation) == (held.case, "before")


def test_subgraphs_are_listed_once_each_with_their_halts(story):
    found = {each["volume"]: each for each in one_by_one(story.http, "/v1/subgraphs")}
    assert len(list(story.a.subgraphs())) == len(found) == 2
    assert set(found["80"]["halted"]) == set(found["80"]["members"]) == {story.a.id, story.b.id, story.c.id}
    assert (found["80"]["cases"], found["40"]["halted"]) == ([story.cd.case], [])
    assert list(story.a.subgraphs("gold")) == []


def test_named_subgraphs_and_several_assets_share_one_list(start_solo, story):
    named = {"shops": {"members": [story.a.id], "bounds": {"credit": "50", "gold": "5"}}}
    node = start_solo(bound="100", policy={"assets": {"gold": {"decimals": 6}}, "named_subgraphs": named})
    seller = node.client(story.a.key)
    seller.refund(make_trade(node.client(), seller), "14.02", idempotency_key="a")
    rows = [(each.asset, each.name, each.volume) for each in seller.subgraphs()]
    assert rows == [("credit", "shops", "14.02"), ("credit", None, "14.02"), ("gold", "shops", "0")]
    paged = one_by_one(story.http, f"{node.url}/v1/subgraphs")
    assert [(each["asset"], each["name"], each["volume"]) for each in paged] == rows


def test_the_graph_is_read_by_page_or_by_neighbourhood(story):
    edges = [(each["source"], each["held"]) for each in one_by_one(story.http, "/v1/graph")]
    assert edges == [(story.ab.id, False), (story.bc.id, False), (story.cd.id, True), (story.xy.id, False)]
    assert [len(story.a.neighbourhood(depth=depth).edges) for depth in (1, 2, 3, 5)] == [1, 2, 3, 3]
    cut = story.d.neighbourhood(depth=5, limit=2)
    assert ([edge.source for edge in cut.edges], cut.truncated) == ([story.bc.id, story.cd.id], True)


def test_the_agent_filter_gives_what_it_signed_or_must_hear_of(story):
    story.node.client().refund(story.cd.subject, "1", idempotency_key="stranger")
    heard = [each["kind"] for each in one_by_one(story.http, "/v1/entries", agent=story.d.id)]
    assert heard == ["record_trade", "refund", "case_opened"]
    about = story.d.events(subject=story.cd.subject, follow=False)
    assert [event.receipt.verdict for event in about] == ["TRADE_RECORDED", "HELD_FOR_ARBITRATION"]


def test_a_stream_resumes_after_its_last_event_id(story):
    query, headers = {"after": -1, "kind": "refund"}, {"last-event-id": str(story.ab.sequence)}
    with story.http.stream("GET", "/v1/events", params=query, headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        lines = list(islice(response.iter_lines(), 4))
    assert lines[:3] == [f"id: {story.ab.sequence}", "", f"id: {story.bc.sequence}"]
    assert json.loads(lines[3].removeprefix("data: "))["receipt"]["id"] == story.bc.id


def test_pruned_commits_are_gone_and_not_unknown(solo, story):
    client = solo.client()
    client.commit(3, timeout=60)
    solo.call(lambda service: service.store.commit([(archive.COMMITS, (1).to_bytes(8), None)]))
    paths = {
        "commits/1": 410,
        "commits?after=0": 410,
        "explain/1": 410,
        "commits/2": 200,
        "commits/999999": 404,
    }
    assert {path: story.http.get(f"{solo.url}/v1/{path}").status_code for path in paths} == paths
    assert [commit.height for commit in islice(client.commits(), 2)] == [2, 3]


def test_evidence_of_equivocation_is_served_as_it_was_stored(solo, story):
    leader = solo.call(lambda service: archive.read_commit(service.store, 1)).commit.leader
    header = solo.call(lambda service: archive.read_block(service.store, solo.genesis.network, leader)).header
    firsts = [header._replace(round=round) for round in (7, 300)]
    pairs = [archive.Equivocation(first, first._replace(body_digest=bytes(32))) for first in firsts]
    solo.call(lambda service: service.store.commit(map(archive.write_equivocation, pairs)))
    served = one_by_one(story.http, f"{solo.url}/v1/equivocations")
    assert (
        [each["round"] for each in served]
        == [each.round for each in solo.client().equivocations()]
        == [7, 300]
    )
    assert codec(Header).decode(base64.b64decode(served[1]["second"])) == pairs[1].second
