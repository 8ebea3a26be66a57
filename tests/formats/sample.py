"""Writes a sample of each stored format, for a release: python -m tests.formats.sample FOLDER

Its keys are public, and protect nothing.
"""

import json
import lzma
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

from refundnet import Key
from refundnet.files.keyring import Keyring
from refundnet.views.codec import to_json
from refundnet_testnet.demo import command, crash
from refundnet_testnet.demo.stage import BOUND, Stage
from refundnet_testnet.network import Plan, running

PASSPHRASE = "sample"


def write_sample(folder):
    (folder / "home/data").mkdir(parents=True)
    plan = Plan(validators=1, bound=BOUND, policy={"snapshot_heights": 16}, settings={"archive": True})
    with running(plan) as network, ExitStack() as closing:
        stage = Stage(SimpleNamespace(apis=network.apis * 4, arbiters=network.arbiters), closing, quiet=True)
        for play in command.CHAPTERS:
            if play is not crash.play:
                play(stage)
        shop, ann = stage.agent("Shop", key=Key.generate()), stage.agent("Ann", key=Key.generate())
        shop.key.save(folder / "shop.key")
        ann.key.save(folder / "ann.key", PASSPHRASE)
        Keyring(folder).add_agent("friend", ann.id)
        offer = shop.offer(payer=ann.id, amount="50", asset="credit", reference="sample", max_refunds=2)
        offer.save(folder / "offer.json")
        trade = ann.accept(offer)
        trade.save(folder / "trade.json")
        shop.refund(trade, "20", idempotency_key="old")
        events = [to_json(event) for event in shop.events(follow=False)]
        (folder / "log.json.xz").write_bytes(lzma.compress(json.dumps(events).encode()))

        home = network.nodes[0].home
        backup = ("node", "backup", "--home", home, "--out", home / "backup.db")
        subprocess.run([sys.executable, "-m", "refundnet", *backup], check=True)
        network.stop(0)
        for name in ("genesis.json", "node.key", "node.toml"):
            shutil.copy(home / name, folder / "home")
        for source, target in (("data/node.db", "home/data/node.db.xz"), ("backup.db", "backup.db.xz")):
            (folder / target).write_bytes(lzma.compress((home / source).read_bytes()))


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]))
