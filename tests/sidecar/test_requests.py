"""What a program is told: repeats, refusals, pages, bad input, and who is turned away."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from refundnet import Key
from refundnet.sidecar import guard
from refundnet.sidecar.app import MAX_BODY_BYTES
from tests.fixtures import make_trade
from tests.sidecar.servers import TOKEN, in_process

ID, DID = "ab" * 32, Key.generate().id


@pytest.fixture(scope="module")
def shop(shared_solo):
    with in_process(shared_solo) as api:
        yield api


@pytest.fixture(scope="module")
def sale(shop):
    return shop.sell()


def test_a_repeat_gets_the_first_receipt_and_another_action_a_conflict(shop):
    refund = {"trade": shop.sell(), "amount": "3", "reason": "late", "metadata": {"ticket": "7"}}
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: shop.act("/refunds", "once", **refund).json(), range(4)))
    assert {(each["id"], each["verdict"], each["proved"]) for each in answers} == {
        (answers[0]["id"], "REFUND_APPROVED", True)
    }
    assert shop.read("/receipts", idempotency_key="once")["id"] == answers[0]["id"]
    other = shop.act("/refunds", "once", **refund | {"amount": "4"})
    assert (other.status_code, other.json()["code"]) == (409, "IDEMPOTENCY_CONFLICT")
    assert shop.read(f"/trades/{refund['trade']}")["returned"] == "3"


@pytest.mark.parametrize(
    ("path", "terms"),
    [("/offers", {"payer": DID}), ("/escrow_offers", {"mode": "auction", "time_lock": "1d"})],
)
def test_an_offer_is_made_once_although_each_is_signed_with_the_time(shop, path, terms):
    terms = {"amount": "5", "asset": "credit", "reference": path, **terms}
    first = shop.act(path, path, **terms).json()
    assert first["accepted"]
    assert shop.act(path, path, **terms, record_within="9d").json()["id"] == first["id"]
    assert shop.act(path, path, **terms | {"amount": "6"}).status_code == 409


def test_a_refusal_is_no_success_but_a_dry_run_of_it_is(shop, sale):
    refused = shop.act("/refunds", trade=sale, amount="101")
    assert (refused.status_code, refused.json()["receipt"]["verdict"]) == (402, "AMOUNT_EXCEEDED")
    assert shop.do("/refunds/dry_run", trade=sale, amount="101")["verdict"] == "AMOUNT_EXCEEDED"


def test_a_refund_past_the_bound_is_held_only_if_that_is_asked_for(shared_solo):
    key = Key.generate()
    trade = make_trade(shared_solo.client(), shared_solo.client(key), "500")
    with in_process(shared_solo, key) as shop:
        refused = shop.act("/refunds", trade=trade.id, amount="500")
        assert (refused.status_code, refused.json()["code"]) == (402, "BOUND_EXCEEDED")
        held = shop.act("/refunds", trade=trade.id, amount="500", hold=True)
        assert (held.status_code, held.json()["verdict"]) == (202, "HELD_FOR_ARBITRATION")


def test_a_refund_past_its_own_bound_asks_the_sponsor(start_solo):
    sponsor, key = Key.generate(), Key.generate()
    guild = {"sponsor": sponsor.id, "bounds": {"credit": "900"}}
    solo = start_solo(
        bound="100",
        policy={"named_subgraphs": {"guild": guild}, "agent_bounds": {sponsor.id: {"credit": "900"}}},
    )
    with in_process(solo, sponsor) as acme, in_process(solo, key) as shop:
        shop.do("/sponsor/join", sponsor=acme.id)
        acme.do(f"/agents/{shop.id}/admit")
        refund = {"trade": make_trade(solo.client(), solo.client(key), "500").id, "amount": "500"}
        assert shop.act("/refunds", "big", **refund).json()["receipt"]["retryable"]
        (task,) = acme.read("/tasks", kind="bound")["items"]
        acme.do(f"/agents/{shop.id}/bound", asset="credit", amount=task["amount"])
        assert shop.act("/refunds", "big", **refund).json()["verdict"] == "REFUND_APPROVED"


def test_only_one_request_is_allowed_to_pay(shop):
    payment = shop.do("/purchases", reference="paid-once", amount="5", asset="credit")["id"]
    first, again = (shop.act(f"/payments/{payment}/attempts", "pay") for _ in range(2))
    assert (first.json()["number"], again.status_code, again.json()["code"]) == (1, 402, "RECONCILE")


def test_no_verdict_and_no_node_are_not_successes(start_solo):
    stuck = start_solo(absent=3)
    with in_process(stuck, timeout=0.3, genesis=None) as shop:
        pending = shop.act("/name", name="Shop")
        assert (pending.status_code, pending.json()["code"], pending.headers["retry-after"]) == (
            504,
            "pending",
            "1",
        )
        stuck.stop()
        assert shop.act("/name", name="Shop").status_code == 503


def test_lists_come_in_pages(shared_solo):
    with in_process(shared_solo) as shop:
        sales = [shop.sell() for _ in range(3)]
        for path, name in (("/trades", "id"), ("/events", "subject")):
            first = shop.read(path, limit=2)
            rest = shop.read(path, limit=2, after=first["next"])
            assert [[each[name] for each in page["items"]] for page in (first, rest)] == [
                sales[:2],
                sales[2:],
            ]
            assert rest["next"] is None


@pytest.mark.parametrize(
    ("change", "param", "words"),
    [
        ({"amount": 3}, "amount", "string"),
        ({"amount": "-3"}, "amount", "not an amount"),
        ({"amount": "0"}, "amount", "zero"),
        ({"amount": "0.001"}, "amount", "decimals"),
        ({"amount": None}, "amount", "string"),
        ({"amout": "3"}, "amout", "did you mean amount?"),
        ({"trade": "/etc/passwd"}, "trade", "hex"),
        ({"hold": "false"}, "hold", "boolean"),
        ({"reason": "x" * 5000}, "reason", "256"),
        ({"metadata": {"ticket": 7}}, "metadata.ticket", "string"),
        ({"metadata": {"ticket": "x" * 5000}}, "metadata", "bytes"),
        ({"idempotency_key": "k"}, "idempotency_key", "header"),
        ({"timeout": 1}, "timeout", "not a field"),
    ],
)
def test_a_bad_refund_names_its_field(shop, sale, change, param, words):
    answer = shop.act("/refunds", **{"trade": sale, "amount": "1"} | change)
    assert (answer.status_code, answer.json()["param"]) == (400, param), answer.text
    assert words in answer.json()["detail"]


@pytest.mark.parametrize(
    ("path", "fields", "param"),
    [
        ("/refunds", {"trade": ID}, "amount"),
        ("/refunds?amount=1", {}, "amount"),
        ("/gifts", {"receiver": "ann", "amount": "1", "asset": "credit"}, "receiver"),
        ("/gifts", {"receiver": DID, "amount": "1", "asset": "gold"}, "asset"),
        ("/offers", {"amount": "1", "asset": "credit", "reference": "r"}, "payer"),
        (f"/cases/{ID}/votes", {"ruling": {"decision": "award", "awrd": "5"}}, "ruling.awrd"),
        (f"/cases/{ID}/settle", {"case": ID, "amount": "1"}, "case"),
        ("/evidence", {"case": ID, "data": "@/etc/passwd"}, "data"),
        ("/trades", {"trade": "trade.json"}, "trade"),
        ("/trades", {"trade": {"id": ID}}, "trade"),
        ("/keys", {"key_id": DID, "actions": ["fly"]}, "actions"),
        ("/trades?after=zz", None, "after"),
        ("/trades?limit=0", None, "limit"),
        ("/trades?reference=a&reference=b", None, "reference"),
        ("/statement?tz=../../etc/passwd", None, "tz"),
        ("/statement?start=May", None, "start"),
        ("/tasks?kind=chore", None, "kind"),
    ],
)
def test_other_bad_input_names_its_field(shop, path, fields, param):
    answer = shop.get(path) if fields is None else shop.act(path, **fields)
    assert (answer.status_code, answer.json()["param"]) == (400, param), answer.text


@pytest.mark.parametrize("key", [None, b"", b"x" * 200, b"agent:claim:1", "clé".encode()])
def test_a_refund_needs_a_usable_key(shop, sale, key):
    headers = {} if key is None else {"idempotency-key": key}
    answer = shop.post("/refunds", json={"trade": sale, "amount": "1"}, headers=headers)
    assert (answer.status_code, answer.json()["param"]) == (400, "Idempotency-Key")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"name=Shop", 400),
        (b"[]", 400),
        (b'{"name": "a", "name": "b"}', 400),
        (b'{"name": "\\ud800"}', 400),
        (b'{"name": "\xff"}', 400),
        (b'{"name": NaN}', 400),
        (b'{"name": ' + b"9" * 5000 + b"}", 400),
        (b'{"name": ' + b"[" * 500 + b"]" * 500 + b"}", 400),
        (b"[" * 10_000, 400),
        (b"[" * 30_000, 413),
        (b" " * (MAX_BODY_BYTES + 1), 413),
        ('{"name": "Café"}\r\n'.encode("utf-8-sig"), 200),
        ('{"name": "Café"}\r\n'.encode("utf-16"), 200),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bodies_of_every_shape(shop, body, status):
    answer = shop.post("/name", content=body)
    assert answer.status_code == status, answer.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:7400"}, 200),
        ({"host": "[::1]:7400"}, 200),
        ({"sec-fetch-mode": "cors"}, 200),
        ({"authorization": ""}, 401),
        ({"authorization": f"Bearer {TOKEN}x"}, 401),
        ({"host": "rebound.example:7400"}, 421),
        ({"host": "127.0.0.1.example"}, 421),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
    ],
)
def test_only_a_local_program_with_the_token_gets_in(shop, headers, status):
    answer = shop.get("/status", headers=headers)
    assert (answer.status_code, answer.headers["cache-control"]) == (status, "no-store")
    assert TOKEN not in answer.text


def test_requests_past_the_limit_are_told_to_wait(shop, monkeypatch):
    monkeypatch.setattr(guard, "MAX_REQUESTS", 0)
    assert shop.get("/status").status_code == 429
