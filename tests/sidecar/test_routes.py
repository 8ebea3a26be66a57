"""Every route is used against a real node, and what it answers is held to the OpenAPI description."""

import re
from base64 import b64decode, b64encode
from contextlib import closing
from random import Random

import pytest
from jsonschema import Draft202012Validator

from refundnet import Client, Key, Offer
from refundnet.sidecar.fields import Form
from refundnet.sidecar.table import ROUTES, Route
from refundnet_protocol.keys import from_did
from refundnet_protocol.ledger.accounts.owning import succession_bytes
from refundnet_protocol.ledger.actions import ACTIONS_BY_NAME
from refundnet_protocol.ledger.cases.records import MAX_FILE_BYTES
from tests.fixtures import Solo, make_trade
from tests.payments.tokens import USDC, address
from tests.sidecar.servers import in_process

# A recovery key takes these for another account.
OF_RECOVERY = ("freeze", "unfreeze", "recover", "cancel_recovery")


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with closing(Solo(tmp_path_factory.mktemp("solo"), policy={"assets": {"usdc": USDC}})) as solo:
        yield solo


def test_every_action_has_a_route_and_every_route_answers_as_described(node):
    ann, new_key, nothing = node.client(), Key.generate(), "ab" * 32
    recovery_key = Key.generate()
    with in_process(node) as shop, in_process(node, recovery_key, agent=shop.id) as guardian:
        document = shop.read("/openapi.json")
        terms = {"amount": "100", "asset": "credit"}

        def buy(reference):
            return ann.accept(
                Offer.from_dict(shop.do("/signed_offers", **terms, payer=ann.id, reference=reference))
            )

        trade, disputed = buy("one"), buy("two")
        offer = ann.offer(**terms, payer=shop.id, reference="three")
        ann.propose(offer)
        case = ann.dispute(disputed, idempotency_key="d").case
        shop.do("/encryption_key")
        sent = shop.do("/evidence", case=case, data="aGk=")
        purchase = shop.do("/purchases", **terms, reference="four")["id"]
        signature = new_key.sign(succession_bytes(node.genesis.network, from_did(shop.id), new_key.public))
        values = {
            **terms,
            **dict.fromkeys(("agent", "receiver", "winner", "sponsor", "key_id", "payer"), ann.id),
            **dict.fromkeys(("address", "pay_to", "paying_address"), address("ann")),
            **dict.fromkeys(("receipt", "refusal"), shop.read(f"/trades/{trade.id}")["receipt"]),
            **dict.fromkeys(("payment", "payout"), purchase),
            **dict.fromkeys(("trade", "id"), trade.id),
            **dict.fromkeys(("attempt", "number", "threshold"), 1),
            "key_ids": [recovery_key.id],
            **dict.fromkeys(("name", "text", "idempotency_key"), "Shop"),
            "thread": ann.request_refund(trade, "100", idempotency_key="r").subject,
            "sale": shop.sell(),
            "offer": offer.id,
            "case": case,
            "item": sent["number"],
            "file_hash": nothing,
            "price": "1",
            "time_lock": "1d",
            "kind": "ask",
            "ruling": {"decision": "reject"},
            "data": "aGk=",
            "status": "paid",
            "granted": True,
            "actions": ["refund"],
            "new_key_id": new_key.id,
        }
        special = {
            "sign_offer": {"payer": ann.id},
            "make_offer": {"payer": ann.id},
            "make_escrow_offer": {"payer": ann.id},
            "accept": {"offer": offer.to_dict()},
            "propose": {"offer": shop.do("/signed_offers", **terms, payer=ann.id, reference="five")},
            "record": {"trade": trade.to_dict()},
            "report_fulfillment": {"status": "delivered"},
            "prove_address": {"asset": "usdc", "signature": "11" * 65},
            "address_statement": {"asset": "usdc"},
            "backing": {"asset": "usdc"},
            "rotate_to": {"signature": signature.hex()},
            "propose_change": {"policy": {"panel_timeout": "1d"}},
            "vote_for_change": {"change": nothing},
            "authorize": {"spenders": [shop.id]},
        }
        unknown = []
        # The key is rotated last, since it can do nothing afterwards.
        for route in sorted(ROUTES, key=lambda route: (route.call == "rotate_to", route.call == "revoke")):
            operation = document["paths"][route.path][route.method.lower()]
            known = values | {"reference": route.call} | special.get(route.call, {})
            answer = use(guardian if route.call in OF_RECOVERY else shop, route, operation, known, special)
            assert answer.status_code in (200, 402, 404) or route.call == "vote_for_change", (
                route,
                answer.text,
            )
            if answer.status_code == 404:
                unknown.append(route.call)
            described = operation["responses"]["200" if answer.is_success else "4XX"]["content"]
            schema = described[answer.headers["content-type"]]["schema"]
            Draft202012Validator({**schema, "components": document["components"]}).validate(answer.json())
    assert unknown == ["escrow", "deposits"]
    receipts = [each.receipt for each in ann.events(follow=False) if each.receipt]
    signed = {each.kind for each in receipts if each.signer == shop.id}
    assert signed == set(ACTIONS_BY_NAME), "an action needs a row in sidecar/table.py"


def use(api, route, operation, known, special):
    """Sends what the description requires."""
    path = re.sub(r"{(\w+)}", lambda match: str(known[match[1]]), route.path)
    if route.method == "GET":
        needed = [
            each["name"] for each in operation["parameters"] if each["required"] and each["in"] == "query"
        ]
        return api.get(path, params={name: known[name] for name in needed})
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    names = [*schema["required"], *(special.get(route.call, {}).keys() & schema["properties"].keys())]
    return api.act(
        path, "Shop" if route.call == "set_name" else None, **{name: known[name] for name in names}
    )


def test_the_description_refers_to_nothing_that_it_lacks(node):
    with in_process(node) as shop:
        answer = shop.get("/openapi.json")
    document = answer.json()
    assert set(re.findall(r'"\$ref": "#/components/schemas/([^"]+)"', answer.text)) <= set(
        document["components"]["schemas"]
    )
    refund = document["paths"]["/refunds"]["post"]
    assert [(each["name"], each["required"]) for each in refund["parameters"]] == [("Idempotency-Key", True)]
    fields = refund["requestBody"]["content"]["application/json"]["schema"]["properties"]
    assert ({"reason", "metadata"} <= fields.keys(), fields["hold"]["default"]) == (True, False)
    assert (document["security"], list(document["webhooks"])) == ([{"token": []}], ["event"])


@pytest.mark.parametrize("call", ["verify_receipt", "rotate_key", "send_evidence", "act"])
def test_a_call_that_takes_a_file_a_key_or_an_object_cannot_be_served(node, call):
    with Client(node.url) as client, pytest.raises(TypeError, match=r"can name a file|JSON cannot spell"):
        Form(Route("POST", "/x", call), getattr(client, call))


@pytest.mark.parametrize("size_bytes", [1000, pytest.param(MAX_FILE_BYTES, marks=pytest.mark.long)])
def test_a_sealed_file_reaches_the_other_party(node, size_bytes):
    data, keys = Random(1).randbytes(size_bytes), (Key.generate(), Key.generate())
    trade = make_trade(*map(node.client, keys))
    with in_process(node, keys[0]) as ann, in_process(node, keys[1]) as shop:
        case = ann.do("/disputes", trade=trade.id)["detail"]["case"]
        for party in ann, shop:
            party.do("/encryption_key")
        item = ann.do("/evidence", case=case, data=b64encode(data).decode())["number"]
        assert b64decode(shop.read(f"/cases/{case}/evidence/{item}")["data"]) == data
