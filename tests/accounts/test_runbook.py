"""The runbook's two procedures, command for command, on four validators."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from refundnet import Client, Key
from refundnet.files.keyring import Keyring
from tests.fixtures import PATIENCE_S, make_trade, wait_until
from tests.manual import ROOT


class Shop:
    """An account with a worker, recovery keys and a sale. Each command goes through the next validator."""

    def __init__(self, cli, testnet, delay):
        self._cli, self._apis, self._count = cli, list(testnet.apis), 0
        for name in ("shop", "till", "till2", "ann", "ben", "cai", "thief"):
            cli("key", "new", name)
        with Client(self._apis, Keyring().key("shop")) as shop, Client(self._apis, Key.generate()) as buyer:
            self.id, self.trade = shop.id, make_trade(buyer, shop, "100", max_refunds=20).id
        self.ok("key grant till --action refund --limit credit=50 --as shop -k till")
        self.ok(f"key set-recovery ann ben cai --threshold 2 --delay {delay} --as shop -k recovery")

    def run(self, line):
        self._count += 1
        api = self._apis[self._count % 4]
        with Client(api, timeout=PATIENCE_S) as node, Client(self._apis[(self._count - 1) % 4]) as last:
            height = last.status().height
            wait_until(lambda: node.status().height >= height)
        return self._cli(*shlex.split(line), *([] if line.startswith("key new") else ["--node", api]))

    def ok(self, line):
        ran = self.run(line)
        assert ran.status == 0, (line, ran)
        return ran

    def follow(self, procedure, step):
        section = (
            (ROOT / "docs/runbook.md").read_text().partition(f"## {procedure}\n")[2].partition("\n## ")[0]
        )
        text = re.split(r"\n\d\. ", section)[step]
        return [self.run(line) for line in re.findall(r"^ +refundnet (.*)", text, re.MULTILINE)]

    def refund(self, key, name):
        return self.run(f"refund {self.trade} 1 --as {key} -k {name} --json").json


def passed(commands):
    return bool(commands) and all(ran.status == 0 for ran in commands)


def test_a_key_has_leaked(cli, testnet):
    shop = Shop(cli, testnet, "1h")

    def steal(place):
        with Client(
            testnet.apis[place % 4], Keyring().key("till"), agent=shop.id, timeout=PATIENCE_S
        ) as thief:
            return thief.refund(shop.trade, "20", idempotency_key=f"theft-{place}").cause

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(steal, range(8))).count("key_limit") == 6
    assert passed(shop.follow("A key has leaked", 1))
    assert shop.refund("till@shop", "a")["cause"] == "key_removed"

    before = shop.refund("shop", "b")
    shop.ok("key grant thief --action refund --limit credit=1000 --as shop -k back-door")
    shop.ok("key set-recovery till2 --threshold 1 --as shop -k other-back-door")
    assert passed(shop.follow("A key has leaked", 2))
    assert [shop.refund(key, "c")["cause"] for key in ("shop", "thief@shop")] == ["key_removed"] * 2
    assert shop.refund("shop2@shop", "b") == before
    assert "next recovery" in shop.follow("A key has leaked", 4)[0].out
    for name in ("ann", "ben"):
        shop.ok(f"key cancel-recovery --as {name}@shop -k cancel")
    assert not re.search("thief|till", shop.follow("A key has leaked", 4)[0].out)
    assert shop.refund("shop2@shop", "c")["verdict"] == "REFUND_APPROVED"


@pytest.mark.parametrize("is_stolen", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_key_is_lost(cli, testnet, is_stolen):
    # The delay is also how long a vote stands, so it must outlast one command on a busy machine.
    shop = Shop(cli, testnet, "8s")
    if is_stolen:
        shop.ok("key rotate thief --as shop -k mine-now")
        assert "removed" in shop.follow("A key has leaked", 2)[-1].out
        assert passed(shop.follow("A key has leaked", 3))
        assert shop.refund("thief@shop", "a")["verdict"] == "ACCOUNT_FROZEN"
    Keyring().key_file("shop").unlink()
    cli("key", "add", "shop", shop.id)

    assert passed(shop.follow("A key is lost", 1) + shop.follow("A key is lost", 2))
    wait_until(lambda: shop.ok("key account shop --json").json["owner"] == Keyring().agent("shop3"))
    assert passed(shop.follow("A key is lost", 3))
    assert shop.refund("thief@shop" if is_stolen else "till@shop", "b")["cause"] == "key_removed"
    assert shop.refund("till2@shop", "b")["verdict"] == "REFUND_APPROVED"
