"""Published names, and that nobody can pass as another by one."""

import re
import unicodedata

import httpx
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from refundnet import AsyncClient, Key
from refundnet.api.names import name_view
from refundnet.mcp.names import with_names
from refundnet.views.names import label_of
from refundnet_protocol.ledger.membership import names
from refundnet_protocol.ledger.membership.admission import Admit, Dismiss
from refundnet_protocol.ledger.membership.names import SetName
from refundnet_testnet.checks.table import check
from refundnet_testnet.workload import names as stories
from refundnet_testnet.workload.solo import run_solo
from tests.agents.test_offers import SPONSORS
from tests.fixtures import make_trade
from tests.ledger.world import World, agent, key_of

ANN = key_of("ann").id


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Ann\x1b[2J", "hidden_characters"),
        ("Ann\nacme", "hidden_characters"),
        ("\u202eemca", "hidden_characters"),
        ("ac\u200bme", "hidden_characters"),
        ('Ann" (sponsor acme', "bad_spelling"),
        ("Ann    acme", "bad_spelling"),
        (" ", "bad_spelling"),
        (ANN, "like_an_id"),
        (names.short_id(ANN), "like_an_id"),
        ("ab" * 32, "like_an_id"),
        ("A.C.M.E.", "like_a_sponsor"),
    ],
)
def test_a_name_with_no_honest_use_is_refused_and_the_old_one_stays(name, cause):
    world = World(named_subgraphs=SPONSORS)
    world.do("eve", SetName("Eve"))
    assert world.do("eve", SetName(name)).cause == cause
    assert name_view(world.state, agent("eve")).name == "Eve"


def test_the_label_follows_the_sponsor_and_tells_namesakes_apart():
    world = World(named_subgraphs=SPONSORS)
    world.do("acme", Admit(agent("ann")))
    for who, name in (("ann", "Acme"), ("acme", "Acme"), ("eve", "\u0410cme")):
        assert world.do(who, SetName(name)).reason.accepted

    def label(who):
        return name_view(world.state, agent(who)).label.replace(key_of(who).id[-16:], "")

    assert label("ann") == '"Acme" (sponsor acme, id z6Mk...)'
    assert label("acme") == '"Acme" (itself the sponsor acme, id z6Mk...)'
    assert label("eve") == '"\u0410cme" (no sponsor, id z6Mk...)'
    world.do("acme", Dismiss(agent("ann")))
    assert label("ann") == '"Acme" (no sponsor, id z6Mk...)'
    world.do("ann", SetName(""))
    assert name_view(world.state, agent("ann")).label == ANN
    assert [found for _, found in names.search(world.state, "ACM", limit=9)] == [agent("acme")]


@given(st.text(st.characters() | st.sampled_from('"()\\\u201d\u02ba\uff09\u3164\u202e\u0301\n'), min_size=1))
def test_no_name_can_leave_its_quotes_or_hide_anything(name):
    inside = re.fullmatch(r'"([^"()]+)" \(no sponsor, id z6Mk\.\.\.(\w{16})\)', label_of(ANN, name, None))
    assert inside[2] == ANN[-16:]
    assert inside[1].isprintable()
    assert not set(inside[1]) & set("\u201d\u02ba\uff09\u3164")
    assert not unicodedata.combining(inside[1][0])


@pytest.mark.parametrize(
    "name", ["Café Ørsted & Co.", "東京ブックセンター", "مكتبة النور", "किताब घर", "ร้านหนังสือ"]
)
def test_honest_names_show_as_they_are_written(name):
    assert World().do("ann", SetName(name)).reason.accepted
    assert label_of(ANN, name, None).startswith(f'"{name}"')


def test_the_story_passes_and_the_checker_catches_a_ledger_that_refuses_nothing(monkeypatch):
    assert check(run_solo(1, 12_000, stories.STORIES)) == []
    monkeypatch.setattr(names, "_why_not", lambda *_: None)
    found = {each.invariant for each in check(run_solo(1, 12_000, stories.STORIES))}
    assert found == {"names_are_their_agents_own"}


def test_a_name_is_published_found_and_shown_by_commands_and_tools(cli, shared_solo, alice, bob, monkeypatch):
    monkeypatch.setenv("REFUNDNET_NODE", shared_solo.url)
    assert alice.set_name("  Cafe\u0301   Books ", "https://books.example").accepted
    label = f'"Caf\u00e9 Books" (no sponsor, id z6Mk...{alice.id[-16:]})'
    strangers = [Key.generate().id for _ in range(1001)]
    found = bob.names([*strangers, alice.id])
    assert (len(found), found[alice.id].label, found[strangers[0]].label) == (1002, label, strangers[0])
    assert httpx.post(f"{shared_solo.url}/v1/names", json={"agents": strangers}).status_code == 400
    assert httpx.get(f"{shared_solo.url}/v1/agents/{alice.id}/name").json()["label"] == label

    trade = make_trade(bob, alice, note="did:key:z" + "1" * 47)
    alice.refund(trade, "1", idempotency_key="one")
    shown = (("trade", "show", trade.id), ("trade", "list", bob.id), ("tasks", bob.id), ("graph",))
    for words in (*shown, ("explain", trade.id), ("explain", alice.id), ("name", "show", alice.id)):
        assert label in cli(*words).out, words
    assert alice.id in cli("name", "find", found[alice.id].short_id).out
    assert [each["agent"] for each in cli("name", "find", "caf", "--json").json] == [alice.id]
    cli("key", "add", "shop", alice.id)
    assert label not in cli("trade", "list", bob.id).out
    cli("key", "new", "eve")
    assert cli("name", "set", alice.id, "--as", "eve").status == 1
    assert "96" in cli("name", "set", "x" * 97, "--as", "eve").err

    async def tool():
        async with AsyncClient(shared_solo.url) as client:
            return await with_names(client, {"payee": alice.id, "payer": bob.id})

    assert trio.run(tool)["names"] == {alice.id: {"untrusted_text": label}}
