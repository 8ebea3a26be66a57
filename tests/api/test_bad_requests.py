"""Whatever a request holds, the answer names the cause, and is never a 500."""

import base64
import http.client
import json
import re
from contextlib import closing
from urllib.parse import quote

import httpx
import pytest

from refundnet import Key
from refundnet.api import operations
from refundnet.api.app import MAX_SINGLE_BODY_BYTES
from refundnet.server.runtime import Unavailable
from refundnet.server.service import Service
from refundnet.views.problems import MEDIA_TYPE
from refundnet.views.receipts import MAX_BODY_BYTES, MAX_BULK_OPERATIONS
from refundnet.web import bodies
from refundnet_protocol.ledger.actions import ACTIONS
from refundnet_protocol.ledger.refunds.gates import Refund
from tests.fixtures import PATIENCE_S
from tests.server.signing import signed

JSON = {"content-type": "application/json"}
ODD_TEXTS = ["-2", "9" * 16, "9" * 30, "nan", "é\0", "ab" * 32]


def wire(raw):
    return base64.b64encode(raw).decode()


def assert_problem(response, status=None):
    assert response.status_code == status if status else response.status_code < 500, response.text
    if response.status_code >= 400:
        assert response.headers["content-type"] == MEDIA_TYPE
        assert response.json()["status"] == response.status_code
        assert response.json()["detail"] and response.json()["code"]


def stray(story, network=None, **when):
    """A refund of a trade that does not exist, which changes nothing that other tests read."""
    return signed(Key.generate(), network or story.node.genesis.network, Refund(bytes(32), 1), **when)


def test_every_route_is_described_with_its_errors(story):
    document = story.http.get("/openapi.json").json()
    routes = [each for methods in document["paths"].values() for each in methods.values()]
    assert len({each["operationId"] for each in routes}) == len(routes) > 20
    for each in routes:
        assert each["description"], each["operationId"]
        assert MEDIA_TYPE in each["responses"]["4XX"]["content"]
        assert "422" not in each["responses"]
    referred = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document)))
    assert referred <= set(document["components"]["schemas"])


def test_no_parameter_of_any_route_gives_a_500(story):
    tried = set()
    for path, methods in story.http.get("/openapi.json").json()["paths"].items():
        if "get" not in methods or path == "/v1/events":
            continue
        parameters = methods["get"].get("parameters", ())
        good = {"agent": story.c.id, "height": "1", "sequence": "1"}
        in_path = {
            each["name"]: good.get(each["name"], story.cd.subject)
            for each in parameters
            if each["in"] == "path"
        }
        for each in parameters:
            name = each["name"]
            # These are read by the same code on every route.
            if name in ("seen", "limit", "wait") and name in tried:
                continue
            tried.add(name)
            for text in ODD_TEXTS:
                if each["in"] == "path":
                    response = story.http.get(path.format(**{**in_path, name: quote(text)}))
                else:
                    response = story.http.get(path.format(**in_path), params={name: text})
                assert_problem(response)
    assert {"seen", "after", "id", "agent"} <= tried


@pytest.mark.parametrize("path", ["/v1/operations", "/v1/operations/bulk", "/v1/dry-run"])
def test_a_body_of_the_wrong_shape_is_a_400(story, path):
    odd = [b"", b"{", b"\xff\xfe\xfd", b"[" * 100_000, b"9" * 5000, b"null", b'{"\\ud800": 1}']
    for body in (*odd, b'{"operation": "\\ud800"}', b'{"operations": [1]}', b'{"operations": []}'):
        assert_problem(story.http.post(path, content=body, headers=JSON), 400)
    form = story.http.post(path, data={"operation": "x"})
    assert_problem(form, 400)
    assert "Content-Type" in form.json()["detail"]


def test_a_dry_run_of_any_action_with_odd_fields_is_a_400(story):
    for kind in (each for each in ACTIONS if each.action._fields):
        for value in ("\ud800", [[2**70]]):
            action = {"kind": kind.name, "action": dict.fromkeys(kind.action._fields, value)}
            body = json.dumps({"signer": story.a.id, "asset": "credit", "actions": [action]})
            assert_problem(story.http.post("/v1/dry-run", content=body, headers=JSON), 400)


def test_a_bad_operation_is_refused_with_its_cause(story):
    raw = stray(story).raw
    cases = [
        ("*", 400, "not base64"),
        (wire(raw[:-70]), 400, "msgpack"),
        (wire(raw[:-64] + bytes(64)), 400, "signature"),
        (wire(stray(story, bytes(32)).raw), 400, "is for network"),
        (wire(bytes(200_000)), 400, "the limit is"),
        (wire(stray(story, seen=10**9).raw), 409, "far beyond"),
    ]
    for text, status, cause in cases:
        response = story.http.post("/v1/operations", json={"operation": text})
        assert_problem(response, status)
        assert cause in response.json()["detail"]
    # In bulk each gets the same answer, and none stops a good one.
    body = {"operations": [*(text for text, _, _ in cases), wire(raw)]}
    *refused, good = story.http.post("/v1/operations/bulk?wait=60&brief=true", json=body).json()["results"]
    assert [each["problem"]["status"] for each in refused] == [status for _, status, _ in cases]
    assert (good["status"], good["verdicts"], good["receipts"]) == ("final", ["UNKNOWN_TRANSACTION"], [])


def test_an_operation_that_must_wait_is_202_and_says_for_what(story):
    early = stray(story, seen=9000)
    response = story.http.post("/v1/operations", json={"operation": wire(early.raw)})
    assert (response.status_code, response.json()["status"]) == (202, "pending")
    assert "height 9000" in story.http.get(f"/v1/receipts/{early.id.hex()}-0").json()["waits_for"]
    assert story.http.get(f"/v1/operations/{'ab' * 32}").json()["status"] == "unknown"


def test_sizes_are_limited_with_or_without_a_declared_length(story):
    for path, limit in (("/v1/operations", MAX_SINGLE_BODY_BYTES), ("/v1/operations/bulk", MAX_BODY_BYTES)):
        assert_problem(story.http.post(path, content=b" " * limit, headers=JSON), 400)
        assert_problem(story.http.post(path, content=b" " * (limit + 1), headers=JSON), 413)
        assert_problem(story.http.post(path, content=iter([b" " * limit, b" "]), headers=JSON), 413)
    too_many = story.http.post("/v1/operations/bulk", json={"operations": [""] * (MAX_BULK_OPERATIONS + 1)})
    assert str(MAX_BULK_OPERATIONS) in too_many.json()["detail"]


def test_a_body_that_never_ends_is_a_408_and_its_connection_is_closed(story, monkeypatch):
    monkeypatch.setattr(bodies, "BODY_TIMEOUT_S", 0.05)
    address = story.node.url.removeprefix("http://")
    with closing(http.client.HTTPConnection(address, timeout=PATIENCE_S)) as connection:
        connection.request("POST", "/v1/operations", b"{", {**JSON, "content-length": "2"})
        response = connection.getresponse()
        assert (response.status, json.load(response)["code"]) == (408, "too_slow")
        assert response.will_close


def test_a_signer_with_no_sponsor_is_a_403_and_leaves_no_receipt(story, start_solo):
    sponsor, stranger = Key.generate(), Key.generate()
    acme = {"sponsor": sponsor.id, "bounds": {"credit": "5"}}
    node = start_solo(policy={"admission": "sponsored", "named_subgraphs": {"acme": acme}})
    operation = signed(stranger, node.genesis.network, Refund(bytes(32), 1))
    url, text = f"{node.url}/v1/operations", wire(operation.raw)
    refused = story.http.post(url, json={"operation": text})
    assert_problem(refused, 403)
    assert refused.json()["code"] == "not_admitted"
    (in_bulk,) = story.http.post(f"{url}/bulk", json={"operations": [text]}).json()["results"]
    assert in_bulk["problem"] == refused.json()
    # It may have been admitted at a height that this node has yet to reach.
    ahead = signed(stranger, node.genesis.network, Refund(bytes(32), 1), seen=9000)
    assert_problem(story.http.post(url, json={"operation": wire(ahead.raw)}), 503)

    assert node.client(sponsor).admit(stranger.id, idempotency_key="in").accepted
    assert story.http.get(f"{url}/{operation.id.hex()}").json()["status"] == "unknown"
    admitted = story.http.post(f"{url}?wait=60", json={"operation": text})
    assert admitted.json()["verdicts"] == ["UNKNOWN_TRANSACTION"]


def test_a_large_bulk_answer_is_made_as_it_is_sent_and_is_never_cut_short_unnoticed(story, monkeypatch):
    refunds = [Refund(bytes(32), 1)] * 130
    batch = [signed(Key.generate(), story.node.genesis.network, *refunds) for _ in range(2)]
    body = {"operations": [wire(batch[0].raw), "?", wire(batch[1].raw)]}
    answer = story.http.post("/v1/operations/bulk?wait=60", json=body)
    assert answer.headers["transfer-encoding"] == "chunked"
    results = [(each["id"], len(each["receipts"])) for each in answer.json()["results"]]
    assert results == [(batch[0].id.hex(), 130), (None, 0), (batch[1].id.hex(), 130)]

    result_of = operations.result_of

    def fail_on_the_last(service, operation, *rest):
        if operation == batch[1].id:
            raise Unavailable("a snapshot has begun")
        return result_of(service, operation, *rest)

    monkeypatch.setattr(operations, "result_of", fail_on_the_last)
    with pytest.raises(httpx.TransportError):
        story.http.post("/v1/operations/bulk", json=body)


def test_unknown_routes_and_a_node_that_is_behind_are_problems_too(story):
    assert_problem(story.http.get("/v2/status"), 404)
    assert_problem(story.http.delete("/v1/status"), 405)
    behind = story.http.get("/v1/network", params={"seen": 10**9})
    assert_problem(behind, 503)
    assert behind.headers["retry-after"] == "1"


def test_a_node_with_no_quorum_is_healthy_and_not_ready(story, start_solo):
    assert [story.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    assert "refundnet_ready 1" in story.http.get("/metrics").text
    url = start_solo(absent=3).url
    assert story.http.get(f"{url}/healthz").status_code == 200
    unready = story.http.get(f"{url}/readyz")
    assert_problem(unready, 503)
    assert unready.json()["detail"] == "1 of 4 validators reachable, 3 needed"


def test_a_ledger_that_cannot_be_read_is_a_503(story, monkeypatch):
    def unavailable(service):
        raise Unavailable("restoring a snapshot")

    monkeypatch.setattr(Service, "ledger", property(unavailable))
    response = story.http.get("/v1/graph")
    monkeypatch.undo()
    assert_problem(response, 503)
    assert (response.json()["detail"], response.headers["retry-after"]) == ("restoring a snapshot", "1")
