"""Agents written against release 1, which run on it in a process of their own: TASK FOLDER WORDS...

Each task prints JSON. Those that go on end when their input is closed. Any surprise is a failure.
"""

# The imports are release 1's, and stay as they are when modules move.
# isort: skip_file

import base64
import json
import select
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle
from pathlib import Path

import httpx

from refundnet import Client, Key
from refundnet.views.codec import to_json
from refundnet_protocol.ledger.money import Give
from refundnet_protocol.operation import NONCE_BYTES, Keyed, sign_operation

PATIENCE_S = 90


def tell(value):
    sys.stdout.write(json.dumps(to_json(value)) + "\n")
    sys.stdout.flush()


def is_told_to_stop(within_s):
    return bool(select.select([sys.stdin], [], [], within_s)[0])


def client(folder, name, nodes):
    return Client(nodes, Key.load(folder / f"{name}.key"), timeout=PATIENCE_S)


def sale(seller, buyer, amount, reference):
    return buyer.accept(seller.offer(payer=buyer.id, amount=amount, asset="credit", reference=reference))


def keys(folder, *names):
    made = {name: Key.generate() for name in names}
    for name, key in made.items():
        key.save(folder / f"{name}.key")
    tell({name: key.id for name, key in made.items()})


def stories(folder, *nodes):
    """Leaves a halt, a live escrow, an open request and an attempt in doubt."""
    shop, halted, buyer = (client(folder, name, nodes) for name in ("shop", "halted", "buyer"))
    large = sale(halted, buyer, "1500", "large")
    held = halted.refund(large, "1500", idempotency_key="large")
    assert held.verdict == "HELD_FOR_ARBITRATION", held

    terms = {"payer": buyer.id, "amount": "80", "asset": "credit", "time_lock": "1h"}
    escrow = buyer.accept(shop.offer_escrow(reference="escrow", **terms))

    late = sale(shop, buyer, "30", "late")
    request = buyer.request_refund(late, "10", note="It came late.", idempotency_key="late")
    assert request.verdict == "REQUEST_ACCEPTED", request

    purchase = buyer.declare_purchase(reference="in-doubt", amount="25", asset="credit")
    assert buyer.open_attempt(purchase).decision == "ALLOW"
    buyer.observe(purchase, 1, "unknown")
    tell(
        {
            "held": held.id,
            "case": held.case,
            "large": large.id,
            "escrow": escrow.id,
            "late": late.id,
            "request": request.subject,
            "purchase": buyer.payment(purchase).id,
        }
    )


def trade(folder, *nodes):
    """Through each node first, one seller trades and refunds, and its buyer claims. Prints the receipts."""

    def work(first):
        ours = (*nodes[first:], *nodes[:first])
        for number in count():
            with (
                Client(ours, Key.generate(), timeout=PATIENCE_S) as seller,
                Client(ours, Key.generate(), timeout=PATIENCE_S) as buyer,
            ):
                sold = sale(seller, buyer, "3", f"order-{number}")
                refund = seller.refund(sold, "2", idempotency_key="refund")
                assert refund.verdict == "REFUND_APPROVED", refund
                claim = buyer.claim(sold, idempotency_key="claim")
                assert (claim.verdict, claim.detail["amount"]) == ("CLAIMED", "2"), claim
            tell(refund)
            tell(claim)
            if is_told_to_stop(0.1):
                return

    with ThreadPoolExecutor(len(nodes)) as pool:
        list(pool.map(work, range(len(nodes))))
    with Client(nodes, timeout=PATIENCE_S) as reader:
        sequences = [event.sequence for event in reader.events(follow=False)]
    assert sequences == list(range(len(sequences)))


def post(folder, *nodes):
    """Sends each gift once and does not wait, where a client would send it again. Prints their ids.

    Two in three are signed for an epoch still to come, so that nodes are sure to hold some at any moment.
    """
    giver, receiver = client(folder, "giver", nodes), Key.generate().public
    with httpx.Client(timeout=PATIENCE_S, trust_env=False) as http:
        for number, node in enumerate(cycle(nodes)):
            head = giver.status()
            signed = sign_operation(
                giver.key,
                bytes.fromhex(head.network),
                nonce=number.to_bytes(NONCE_BYTES),
                epoch=head.epoch + number % 3,
                seen=head.height,
                actions=[Keyed(f"gift-{number}", Give("credit", receiver, 1))],
            )
            body = {"operation": base64.b64encode(signed.raw).decode()}
            answer = http.post(f"{node}/v1/operations", params={"wait": 0}, json=body)
            tell(answer.raise_for_status().json()["id"])
            if is_told_to_stop(0.02):
                return


if __name__ == "__main__":
    tasks = {"keys": keys, "stories": stories, "trade": trade, "post": post}
    tasks[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
