"""The dashboard on a market of thirty named agents."""

import shlex
import subprocess
from contextlib import closing
from itertools import combinations
from urllib.parse import urlencode

import httpx
import pytest
from playwright.sync_api import expect

from refundnet import Ruling
from tests.dashboard.market import open_market
from tests.dashboard.test_browser import AS_TEXT, HOSTILE, panel, search
from tests.fixtures import make_trade

BOXES = "all => all.map(text => [text.textContent, text.getBBox(), text.getCTM()]).map(([words, b, at]) => "
BOXES += "[words, at.e + at.a * b.x, at.f + at.d * (b.y + 2), at.a * b.width, at.d * (b.height - 4)])"


@pytest.fixture(scope="module")
def market(browser, tmp_path_factory):
    opened = open_market(tmp_path_factory.mktemp("market"))
    with closing(opened.solo):
        yield opened


def test_one_halted_member_does_not_mark_its_sponsor_and_no_label_hides_another(market, open_page):
    page = open_page(market.url)
    expect(page.locator(".graph .held text")).to_have_text("30 held")
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 900})
        page.evaluate("dispatchEvent(new Event('resize'))")
        assert page.locator(".graph .edge text").count() > 15
        for a, b in combinations(page.locator(".graph text").evaluate_all(BOXES), 2):
            apart = [a[at] + a[at + 2] <= b[at] or b[at] + b[at + 2] <= a[at] for at in (1, 2)]
            assert any(apart), (width, a, b)
    page.goto(f"{market.url}/#/bounds")
    row = page.locator("li", has=page.get_by_role("link", name="borealis", exact=True))
    expect(row.locator(".badge")).to_have_text("1 of 8 halted")
    expect(row.locator(".meter.held")).to_have_count(0)
    page.goto(f"{market.url}/#/cases")
    expect(panel(page, "Queued").locator(f"a[href$='{market.queued}']")).to_be_visible()


def test_search_tells_namesakes_apart_and_leads_to_an_agents_books(market, open_page):
    shop, namesake = market.agents[0], market.agents[29]
    page = open_page(market.url, viewport={"width": 360, "height": 740})
    expect(page.locator("h1")).to_contain_text("halted")
    search(page, "ann's")
    expect(panel(page, "Agents").locator("a.named")).to_have_count(2)
    assert set(panel(page, "Agents").locator("a.named").all_text_contents()) == {
        f"Ann's Books acme {shop.id[-16:]}",
        f"Ann's Books borealis {namesake.id[-16:]}",
    }
    search(page, " INV-1042 ")
    expect(panel(page, "Trades").locator(f"a[href$='{market.order.id}']")).to_be_visible()
    search(page, shop.id[-16:])
    expect(panel(page, "Agents").locator("a.named")).to_have_count(1)
    panel(page, "Agents").locator("a.named").click()
    expect(panel(page, "Tasks")).to_contain_text("Answer a refund request20 credit")
    expect(panel(page, "Debts").get_by_text("Approved, not yet claimed")).to_have_count(2)
    expect(panel(page, "Debts").locator("li", has_text="Is owed by Reserve Bank")).to_contain_text("40 usdc")
    expect(panel(page, "Use of bounds")).to_contain_text("300 credit, by its sponsor")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("link", name="Trades", exact=True).click()
    expect(panel(page, "Trades").locator("li")).to_have_count(len(list(shop.trades())))
    page.get_by_role("link", name="Statement").click()
    expect(page.get_by_role("row", name="Owes, payable")).to_have_text("Owes, payable025")
    expect(panel(page, "Movements")).to_contain_text("Arrived damaged")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_label("Last day").fill("2001-01-31")
    page.get_by_role("button", name="Show").click()
    expect(panel(page, "Movements")).to_contain_text("Nothing moved")
    expect(page.locator(".command")).to_contain_text("--to 2001-01-31 --csv")


def test_an_agents_trades_are_paged_newest_first(market):
    shop, found, query = market.agents[0], [], {"limit": 3}
    while query.get("after", "") is not None:
        page = httpx.get(
            f"{market.url}/dashboard/agents/{shop.id}/trades", params=query, trust_env=False
        ).json()
        found += [each["id"] for each in page["items"]]
        query["after"] = page["next"]
    assert found == [each.id for each in shop.trades()][::-1]


def test_hostile_text_stays_text_on_an_agents_pages(market, open_page):
    seller, buyer = market.solo.client(), market.solo.client()
    seller.set_name("a=1; `b` $c \u05d0", "<img src=x><b>")
    trade = make_trade(buyer, seller, reference=HOSTILE)
    seller.refund(trade, "1", reason=HOSTILE, idempotency_key="refund")
    page, home = open_page(market.url), f"id/{seller.id}"
    for place in (
        home,
        f"search?{urlencode({'q': HOSTILE})}",
        f"{home}?tab=trades",
        f"{home}?tab=statement&to=;id",
    ):
        page.goto(f"{market.url}/#/{place}")
        expect(page.locator("main")).to_contain_text(AS_TEXT)
        assert page.locator("main img, main b").count() == 0, place
    expect(page.locator(".command")).not_to_contain_text(";")


def test_the_command_that_an_arbiter_is_shown_casts_the_ruling_that_it_previews(
    market, open_page, cli, tmp_path
):
    page = open_page(f"{market.url}/#/id/{market.arbiter.id}")
    row = page.locator("li", has_text="Award 60 credit, slash 5 credit, finalize the escrow")
    expect(row).to_contain_text("Has 1 of 2 votes")
    expect(row).to_contain_text("60 credit is awarded. 5 credit of the bond is slashed.")
    shown = row.locator(".command").text_content()

    page.goto(f"{market.url}/#/id/{market.escrow_case}")
    for award, words in (
        ("121", "A vote would be refused"),
        ("1.234", "decimal"),
        ("30", "30 credit is awarded"),
    ):
        page.get_by_label("Another ruling").select_option("award")
        page.get_by_label("Award, in credit").fill(award)
        page.get_by_role("button", name="Preview").click()
        expect(page.locator(".typed")).to_contain_text(words)

    market.arbiter.key.save(tmp_path / "arbiter.key")
    assert cli(*shlex.split(shown.replace("KEY", "arbiter.key"))[1:]).status == 0
    ruled = market.arbiter.case(market.escrow_case).first_ruling.ruling
    assert ruled == Ruling("award", "60", slash="5", end_escrow="finalize")


def test_a_typed_answer_reaches_the_command_as_one_word_and_no_control_character_does(market):
    answer, url = "--as x'; echo $(id) `id` \"!", f"{market.url}/dashboard/cases/{market.held.case}/ruling"
    shown = httpx.get(url, params={"decision": "answer", "answer": answer}, trust_env=False).json()["command"]
    echoed = subprocess.run(
        ["/bin/sh", "-c", f"printf '%s\\n' {shown}"], capture_output=True, text=True, check=True
    )
    assert echoed.stdout.splitlines()[-2:] == ["answer", f"--answer={answer}"]
    assert httpx.get(url, params={"decision": "answer", "answer": "a\nb"}, trust_env=False).status_code == 400
