"""The dashboard's own routes."""

import httpx
import pytest

from refundnet.dashboard import cases, survey
from tests.fixtures import PATIENCE_S, make_trade


@pytest.fixture
def http(solo):
    with httpx.Client(base_url=solo.url, trust_env=False, timeout=PATIENCE_S) as client:
        yield client


def test_only_the_pages_own_files_are_served_and_under_a_strict_policy(http):
    page = http.get("/")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert http.get("/", headers={"if-none-match": page.headers["etag"]}).status_code == 304
    for name in ("..%2Ffiles.py", "%2E%2E", "missing.js", "%00"):
        assert http.get(f"/dashboard/static/{name}").status_code == 404


def test_the_newest_cases_come_first_however_many_are_older(solo, http, monkeypatch):
    monkeypatch.setattr(cases, "NEWEST_CASES", 2)
    opened = []
    for _ in range(4):
        assert [case["id"] for case in http.get("/dashboard/cases").json()] == opened[:2]
        payer = solo.client()
        opened.insert(0, payer.dispute(make_trade(payer, solo.client()), idempotency_key="dispute").case)


def test_viewers_cannot_make_a_resting_survey_walk_again(solo, http, monkeypatch):
    a, b = solo.client(), solo.client()
    a.refund(make_trade(b, a), "30", idempotency_key="CYCLE_DETECTED")
    monkeypatch.setattr(survey, "REST_PER_WORK", 10**9)
    first = http.get("/dashboard/survey").json()
    assert ([each["volume"] for each in first["fullest"]], first["loops"], first["stale"]) == (
        ["30"],
        [],
        False,
    )
    a.refund(make_trade(b, a), "30", idempotency_key="again")
    assert http.get("/dashboard/survey").json() == {**first, "stale": True}
