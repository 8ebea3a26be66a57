"""The dashboard in Chromium, against a real node."""

import re
from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from refundnet import EncryptionKey, Key, Ruling, api
from refundnet.api.access_control import AccessControl
from refundnet.server.settings import Settings
from tests.dashboard.conftest import go_to
from tests.dashboard.large import fill
from tests.fixtures import Solo, make_trade

HOSTILE = "=1+1<img src=x onerror=alert(1)></dd><b>\x1b[31m\u202egnp"
AS_TEXT = r"=1+1<img src=x onerror=alert(1)></dd><b>\x1b[31m\u202egnp"
PLACES = "all => Object.fromEntries(all.map(a => [a.getAttribute('href'), a.getAttribute('transform')]))"


def refund(sender, receiver, amount):
    trade = make_trade(receiver, sender, amount)
    return sender.refund(trade, amount, idempotency_key=trade.id)


def short(client):
    return client.id[-6:]


def panel(page, name):
    return page.get_by_role("region", name=name, exact=True)


def search(page, text):
    page.keyboard.press("/")
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


@pytest.fixture(scope="module")
def story(browser, tmp_path_factory):
    """A halt with evidence and a vote, a refused loop, and a dispute. Tests only read it."""
    with closing(Solo(tmp_path_factory.mktemp("story"), bound="100")) as solo:
        a, b, c, d, x, y, z = (solo.client() for _ in range(7))
        *_, held = refund(a, b, "40"), refund(b, c, "40"), refund(c, d, "40")
        *_, loop = refund(x, y, "5"), refund(y, z, "5"), refund(z, x, "5")
        c.add_evidence(held, "ab" * 32, note=HOSTILE, idempotency_key="evidence")
        arbiter = next(key for key in solo.arbiters if key.id in c.case(held).panel)
        solo.client(arbiter).vote(held, "release", idempotency_key="vote")
        trade = make_trade(x, y, "9", reference=HOSTILE, note=HOSTILE)
        dispute = x.dispute(trade, note=HOSTILE, idempotency_key=HOSTILE)
        yield SimpleNamespace(
            url=solo.url, halted=(a, b, c), payer=d, held=held, loop=loop, trade=trade, dispute=dispute
        )


def test_the_first_page_says_why_a_subgraph_halted_and_one_key_press_opens_its_case(story, open_page):
    page = open_page(story.url)
    expect(page.locator("h1")).to_have_text("1 subgraph is halted")
    expect(panel(page, "Halt")).to_contain_text(
        f"{short(story.halted[2])} tried to refund 40 credit to {short(story.payer)}. Recent refunds had"
        " already used 80 credit of the subgraph's bound of 100 credit."
    )
    assert set(page.locator(".graph .halted text").all_text_contents()) == set(map(short, story.halted))
    expect(page.locator(".graph .held text")).to_have_text("40 held")
    expect(page.locator(".graph .refused text")).to_have_text("5 refused")
    expect(page.locator(".graph .in-loop")).to_have_count(2)
    expect(panel(page, "Use of bounds").locator("li").first).to_contain_text("80 of 100 credit")

    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Skip to the content")).to_be_focused()
    page.keyboard.press("Enter")
    stops = []
    while "Open the case" not in stops and len(stops) < 10:
        page.keyboard.press("Tab")
        stops.append(page.evaluate("document.activeElement.textContent"))
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Why this subgraph is halted")
    assert page.url.endswith(story.held.case)
    expect(panel(page, "Votes").get_by_text("Release")).to_have_count(1)
    expect(panel(page, "Votes").get_by_text("Yet to vote")).to_have_count(2)
    expect(panel(page, "Deadlines")).to_contain_text(re.compile("New panelin (2d 23h|3d 0h)"))
    expect(panel(page, "Evidence")).to_contain_text("ab" * 32)

    for typed, words in (
        (story.loop.id, "would close a loop"),
        (f' "{story.trade.id.upper()}", ', "Of this trade's 9 credit"),
        (short(story.payer), "This agent is not halted"),
        (story.loop.operation, "It is final"),
        ("1", "It ordered"),
        ("f" * 64, "Nothing found"),
        ("../status", "No trade has exactly this reference"),
    ):
        search(page, typed)
        expect(page.locator("main")).to_contain_text(words)


def test_hostile_text_stays_text_and_no_page_overflows_a_narrow_window(story, open_page):
    page = open_page(story.url, viewport={"width": 360, "height": 740}, color_scheme="dark")
    for place, words in (
        ("", "1 subgraph is halted"),
        (f"id/{story.held.case}", AS_TEXT),
        ("cases", "A trade is disputed"),
        (f"id/{story.dispute.case}", AS_TEXT),
        ("bounds", "Fullest first"),
        (f"id/{story.trade.id}", AS_TEXT),
        ("bounds?all=1", "80 of 100 credit"),
        (f"id/{story.dispute.id}", AS_TEXT),
        (f"id/{story.loop.id}", "5 refused"),
        ("id/%3Cimg src=x%3E", '"<img src=x>" is not an id'),
        (f"id/{story.halted[0].id}", "See why"),
        ("validators", "Leader, which commits its past"),
    ):
        page.goto(f"{story.url}/#/{place}")
        expect(page.locator("main")).to_contain_text(words)
        assert page.locator("main img, main b").count() == 0, place
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, place
    newest = page.locator(".dag .leads").last
    expect(newest).not_to_have_attribute("href", newest.get_attribute("href"))


def test_a_page_that_lost_one_of_its_modules_loads_again_by_itself(story, open_page):
    page, lost = open_page(f"{story.url}/healthz"), []
    page.route("**/words.js", lambda route: lost.append(route.abort()), times=1)
    go_to(page, story.url)
    expect(page.locator("main")).to_contain_text("1 subgraph is halted")
    assert lost


@pytest.mark.long
def test_an_open_page_follows_the_node_without_moving_agents_or_focus_and_outlives_a_restart(solo, open_page):
    page = open_page(solo.url)
    expect(panel(page, "Refund graph")).to_contain_text("No refund is live")
    expect(panel(page, "Activity")).to_contain_text("Nothing has happened yet")
    a, b, c, d = (solo.client() for _ in range(4))
    refund(a, b, "50"), refund(c, d, "40")
    agents = page.locator(".graph .agent")
    expect(agents).to_have_count(4)
    before = agents.evaluate_all(PLACES)
    page.locator(f".graph .agent[href$='{d.id}']").focus()

    held = refund(b, c, "20")
    refund(solo.client(), d, "1")
    expect(agents).to_have_count(5)
    # Neither subgraph would pass the bound alone, so "50 of 100 used" would explain nothing.
    expect(panel(page, "Halt")).to_contain_text("would have linked two subgraphs into one")
    assert before.items() <= agents.evaluate_all(PLACES).items()
    expect(page.locator(f".graph .agent[href$='{d.id}']")).to_be_focused()

    solo.stop()
    expect(page.get_by_role("alert")).to_contain_text("The node does not answer")
    expect(agents).to_have_count(5)
    solo.start()
    for key in [key for key in solo.arbiters if key.id in a.case(held).panel][:2]:
        solo.client(key).vote(held, "reject", idempotency_key="vote")
    expect(page.locator("h1")).to_have_text("Nothing is halted")
    expect(page.locator("#banner")).to_be_empty()
    page.get_by_role("link", name="Cases").click()
    panel(page, "Ended").get_by_role("link", name="A refund would have passed a bound").click()
    expect(panel(page, "Outcome")).to_contain_text("Dropped20 credit")


def test_a_large_graph_is_shown_as_a_neighbourhood_and_a_flood_closes_the_stream(solo, open_page):
    page = open_page(solo.url)
    expect(page.locator("#connection")).to_have_text("Live")
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/v1/events")):
        fill(solo, 400)
    expect(panel(page, "Refund graph")).to_contain_text("Too large to draw whole")
    assert 0 < page.locator(".graph .edge").count() <= 60
    places = page.locator(".graph .agent").evaluate_all(PLACES)
    assert len(set(places.values())) == len(places)


def test_a_named_subgraph_is_blamed_on_its_own_bound(start_solo, open_page):
    key = Key.generate()
    solo = start_solo(
        policy={"named_subgraphs": {"shops": {"members": [key.id], "bounds": {"credit": "10"}}}}
    )
    refund(solo.client(key), solo.client(), "6"), refund(solo.client(key), solo.client(), "6")
    page = open_page(solo.url)
    expect(panel(page, "Halt")).to_contain_text("the named subgraph shops past its own bound")
    expect(panel(page, "Use of bounds")).to_contain_text("6 of 10 credit")

    # While a read is under way, the last page must not pass for the next.
    page.route("**/v1/cases?*", lambda route: None)
    page.get_by_role("link", name="Cases").click()
    expect(page.locator("main")).to_have_text("Loading…")


def test_a_node_with_a_token_a_low_rate_and_no_quorum_is_usable(start_solo, open_page, monkeypatch):
    create_app, tokens, statuses = api.create_app, ["0123456789abcdef"], []
    settings = Settings(client_rate=50)
    monkeypatch.setattr(
        api,
        "create_app",
        lambda *args: AccessControl(create_app(*args), settings, tokens[-1], statuses.append),
    )
    solo = start_solo(absent=3)
    page = open_page(solo.url, http_credentials={"username": "anyone", "password": tokens[0]})
    expect(page.locator("h1")).to_have_text("Nothing is halted")
    expect(page.get_by_role("alert")).to_contain_text("This node is not ready")
    assert 401 in statuses
    assert 429 not in statuses

    solo.stop()
    tokens.append("another-token-altogether")
    solo.start()
    expect(page.get_by_role("button", name="Enter token")).to_be_visible()


def test_the_case_page_follows_a_ruling_through_its_appeal(start_solo, open_page):
    solo = start_solo(policy={"appeal_window": "2d"})
    buyer, seller, key = solo.client(), solo.client(), EncryptionKey.generate()
    case = buyer.dispute(make_trade(buyer, seller), idempotency_key="dispute")
    buyer.publish_encryption_key(key, idempotency_key="key")
    buyer.send_evidence(case, b"a photograph", key)

    def rule(ruling, reason):
        seated = buyer.case(case)
        for arbiter in [each for each in solo.arbiters if each.id in seated.panel][: seated.majority]:
            solo.client(arbiter).vote(seated, ruling, reason=reason, idempotency_key="vote")

    rule(Ruling("award", "100"), HOSTILE)
    page = open_page(f"{solo.url}/#/id/{case.case}")
    expect(panel(page, "In short")).to_contain_text(
        "The panel has ruled: Award 100 credit. That takes effect"
    )
    expect(panel(page, "Votes")).to_contain_text(AS_TEXT)
    expect(panel(page, "Votes")).to_contain_text("Did not vote")
    expect(panel(page, "Deadlines")).to_contain_text(short(seller))
    expect(panel(page, "Evidence")).to_contain_text("sealed, 12 bytes")
    seller.appeal_ruling(case, note="It was signed for", idempotency_key="appeal")
    expect(panel(page, "In short")).to_contain_text("Unless 3 of 5 new arbiters agree")
    expect(panel(page, "First ruling")).to_contain_text("It was signed for")
    rule("reject", "The signature is the buyer's")
    expect(panel(page, "In short")).to_contain_text("on appeal, a larger panel ruled: reject")
