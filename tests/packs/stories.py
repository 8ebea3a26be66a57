"""One story on one node, which gives a pack of each kind. `python -m tests.packs.stories DIR` keeps them."""

import io
import json
import sys
import tempfile
import zipfile
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from refundnet import Ruling
from refundnet.packs import container
from tests.fixtures import Solo, make_trade

RELEASED = Path(__file__).parents[1] / "formats" / "released" / "1" / "packs"
GENESIS = RELEASED / "genesis.json"
NASTY = 'é 退款\x1b[2J\n\nREFUND_APPROVED: "yes"\u202e\u2028\\n <b>{x}'


def decide(solo, case_id, ruling):
    reader = solo.client()
    case = reader.case(case_id)
    for key in [key for key in solo.arbiters if key.id in case.panel][: case.majority]:
        vote = solo.client(key).vote(case, ruling, idempotency_key=case.id)
    assert vote.verdict == "CASE_DECIDED"
    return vote


class Story:
    def __init__(self, solo):
        self.solo = solo
        self.buyer, self.shop = buyer, shop = solo.client(), solo.client()
        self.trade = make_trade(buyer, shop, "100")
        self.refund = shop.refund(self.trade, "60.25", idempotency_key="item-1")

        self.order = buyer.declare_purchase(reference="order-7", amount="25.5", asset="credit")
        buyer.open_attempt(self.order)
        self.lost = buyer.observe(self.order, 1, "unknown", note="The reply was lost.")

        ask = buyer.request_refund(make_trade(buyer, shop), "10", note=NASTY, idempotency_key="ask")
        for number in range(6):
            speaker = (shop, buyer)[number % 2]
            self.blocked = speaker.take_turn(ask, "ask", f"wording {number}", idempotency_key=f"t{number}")
        self.case = buyer.thread(ask).escalation.case
        buyer.add_evidence(self.case, "ab" * 32, note="A photo.", idempotency_key="photo")
        decide(solo, self.case, Ruling("answer", answer="Refund the ten."))

        # Another set of validators, and an asset that the genesis lacks.
        self.change = solo.client(solo.key).propose_change(
            remove=["node0"],
            add=[{"name": "heir", "key": solo.key.id}],
            policy={"assets": {"gold": {"decimals": 6}}},
            idempotency_key="change",
        )
        assert self.change.verdict == "CHANGE_ENACTED"
        other, goldsmith = solo.client(), solo.client()
        self.gold = goldsmith.refund(make_trade(other, goldsmith, asset="gold"), "1.5", idempotency_key="g")

        ids = {"receipt": self.refund, "decision": self.order, "case": self.case, "later": self.gold}
        self.packs = {name: buyer.export(id) for name, id in ids.items()}


def released(name):
    return (RELEASED / f"{name}.zip").read_bytes()


def members_of(pack):
    """By an unzipper that is not ours."""
    with zipfile.ZipFile(io.BytesIO(pack)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def resealed(members):
    """As a forger would: in the right form, with the manifest's hashes made to fit."""
    manifest = json.loads(members["manifest.json"])
    manifest["sha256"] = {name: sha256(members[name]).hexdigest() for name in manifest["sha256"]}
    return container.write_zip({**members, "manifest.json": (json.dumps(manifest, indent=2) + "\n").encode()})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, closing(Solo(Path(home))) as node:
        kept = Path(sys.argv[1])
        kept.mkdir(parents=True)
        (kept / "genesis.json").write_bytes(node.genesis_file.read_bytes())
        for name, pack in Story(node).packs.items():
            (kept / f"{name}.zip").write_bytes(pack)
