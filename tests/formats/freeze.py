"""Remakes the samples and the history of the unreleased protocol version: python -m tests.formats.freeze

Once that version is released, they are never made again. Their keys are public, and protect nothing.
"""

import json
import lzma
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import tomli_w

from refundnet import Client, EncryptionKey, Key
from refundnet.client.rail import Changes, Incoming
from refundnet.rails import journal as reconciler
from refundnet.rails.mentions import Recorded
from refundnet.sidecar.home import Home
from refundnet.sidecar.outbox import Outbox, Place, Unsent, save_outbox
from refundnet.views.codec import to_json
from refundnet.x402 import journal as seller
from refundnet.x402.settlements import Sale
from refundnet_protocol.policy import Policy, policy_from_dict, policy_to_dict
from refundnet_protocol.schema import codec
from refundnet_testnet.demo import command, crash
from refundnet_testnet.demo.stage import BOUND, Stage
from refundnet_testnet.network import Plan, running
from tests.fixtures import PATIENCE_S
from tests.formats.history import freeze_2

VERSION = 2
HERE = Path(__file__).parent
OWNER = PASSPHRASE = "sample"
EVIDENCE = b"The parcel was left in the rain.\n"
WATCHED = reconciler.Watched("rail-key", "payment", 1, "token")
INCOMING = Incoming(reference="pi_1", payer="cus_1", amount="5", asset="usd")
NOTE = seller.Note("in-doubt", "eip155:1", "0xt", 5, "0xp", "0xs", "0xn", 1, 2, True, True, "terms")
SALE = Sale("eip155:1", "0xt", 7, "0xp", "reference", "0xn", "terms", "0xx")
OUTBOX = Outbox("network", "agent", (Place(3, "digest"),), "series", Unsent("id", "{}", 1))


def write_node(folder):
    """A node that has run the demo, and the files of some agents on its network."""
    node, packs = folder / "node", folder / "packs"
    (node / "home/data").mkdir(parents=True)
    packs.mkdir()
    # The sealed file's case must still be open whenever the sample is read.
    policy = {"snapshot_heights": 16, "evidence_retention": "3650d", "panel_timeout": "3650d"}
    plan = Plan(validators=1, bound=BOUND, policy=command.POLICY | policy, settings={"archive": True})
    with running(plan) as network, ExitStack() as stack:
        stage = Stage(SimpleNamespace(apis=network.apis * 4, arbiters=network.arbiters), stack, quiet=True)
        for play in command.CHAPTERS:
            if play is not crash.play:
                play(stage)
        shop, ann = stage.agent("Shop", key=Key.generate()), stage.agent("Ann", key=Key.generate())
        shop.key.save(node / "shop.key")
        ann.key.save(node / "ann.key", PASSPHRASE)
        case = _write_evidence(node, ann, stage.sale(shop, ann, "5"))
        worker = stack.enter_context(
            Client(network.apis[0], Key.generate(), agent=shop.id, timeout=PATIENCE_S)
        )
        refund = _write_trade(node, shop, worker, ann)
        events = list(shop.events(follow=False))
        (node / "log.json").write_text(json.dumps([to_json(each) for each in events]))
        receipts = {each.receipt.verdict: each.receipt for each in events if each.receipt}
        subjects = {
            "receipt": refund,
            "case": receipts["CASE_DECIDED"].subject,
            "sealed": case.id,
            "decision": receipts["ATTEMPT_OPENED"].subject,
        }
        for name, subject in subjects.items():
            (packs / f"{name}.zip").write_bytes(shop.export(subject))

        home = network.nodes[0].home
        backup = ("node", "backup", "--home", home, "--out", node / "backup.db")
        subprocess.run([sys.executable, "-m", "refundnet", *backup], check=True)
        network.stop(0)
        for name in ("genesis.json", "node.key", "node.toml", "data/node.db"):
            shutil.copy(home / name, node / "home" / name)
        shutil.copytree(home / "data/evidence", node / "home/data/evidence")
        shutil.copy(home / "genesis.json", packs)


def _write_trade(folder, shop, worker, ann):
    """A worker signs it for the shop, and refunds part of it."""
    rights = {"actions": ["record_trade", "refund"], "limits": {"credit": "500"}}
    assert shop.add_key(worker.key.id, **rights, idempotency_key="worker").accepted
    offer = worker.offer(payer=ann.id, amount="50", asset="credit", reference="sample", max_refunds=2)
    offer.save(folder / "offer.json")
    trade = ann.accept(offer)
    trade.save(folder / "trade.json")
    return worker.refund(trade, "20", reason="damaged", metadata={"order": "7"}, idempotency_key="old")


def _write_evidence(folder, ann, trade):
    key = EncryptionKey.generate()
    key.save(folder / "ann.encryption.key", PASSPHRASE)
    assert ann.publish_encryption_key(key, idempotency_key="sealing").accepted
    case = ann.case(ann.dispute(trade, idempotency_key="dispute"))
    sent = ann.send_evidence(case, EVIDENCE, key)
    (folder / "evidence.json").write_text(json.dumps({"case": case.id, "number": sent.number}))
    return case


def write_journals(folder):
    folder.mkdir()
    with closing(reconciler.Journal(folder / "reconciler.db", OWNER)) as journal:
        journal.add_from_ledger(9, opened=[WATCHED], reported=[], payouts_to_us=["ours"])
        journal.add_from_rail(Changes(incoming=(INCOMING,), cursor="cursor"))
        journal.add_sales([Recorded("trade", INCOMING.reference, "", "", INCOMING.amount, INCOMING.asset)])
    with closing(seller.Journal(folder / "seller.db", OWNER)) as journal:
        journal.note(NOTE, 0)
        journal.settle("settled", SALE, is_owed=True)
        journal.recorded("settled", "trade")


def write_agent_server(folder):
    home = Home(folder / "agent")
    with home.locked():
        secrets = {
            "token": home.token(),
            "webhook_secret": home.webhook_secret().hex(),
            "encryption_key": home.encryption_key().id,
        }
        save_outbox(home.outbox_file, OUTBOX)
    (home.path / "lock").unlink()
    (folder / "agent.json").write_text(json.dumps(secrets))


def write_policy(folder):
    """Every setting, spelt out, and beside it the bytes that it must come to."""
    later = policy_to_dict(freeze_2.policy_of(VERSION))
    own = {Key.generate().id: {"credit": "5"}}
    policy = policy_from_dict(later | {"agent_bounds": own, "evidence_retention": "7d"})
    (folder / "policy.toml").write_text(tomli_w.dumps(policy_to_dict(policy)))
    (folder / "policy.hex").write_text(codec(Policy).encode(policy).hex() + "\n")


def main():
    with tempfile.TemporaryDirectory() as temporary:
        samples, history = Path(temporary, "released"), Path(temporary, "history")
        freeze_2.freeze(history)
        write_node(samples)
        write_journals(samples / "journals")
        write_agent_server(samples)
        write_policy(samples)
        for large in (*samples.rglob("*.db"), samples / "node/log.json"):
            large.with_name(f"{large.name}.xz").write_bytes(lzma.compress(large.read_bytes()))
            large.unlink()
        # Nothing is replaced until all has been made. The listing of the surface has a command of its own.
        for made in (*samples.iterdir(), history):
            target = HERE / (f"history/{VERSION}" if made == history else f"released/{VERSION}/{made.name}")
            target.parent.mkdir(exist_ok=True)
            shutil.rmtree(target, ignore_errors=True)
            shutil.move(made, target)


if __name__ == "__main__":
    main()
