"""Keys and genesis files, up to a running network."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from refundnet import Client, Key
from refundnet_testnet.network.ports import claim_ports
from refundnet_testnet.network.probe import probe
from tests.fixtures import PATIENCE_S, make_trade, wait_until

OPERATORS = ("ann", "ben", "cai", "dev")


@pytest.mark.long
def test_four_operators_who_share_no_private_key_found_a_network(cli, tmp_path, monkeypatch):
    def run_as(operator, *words):
        monkeypatch.setenv("REFUNDNET_KEYS", str(tmp_path / operator / "keys"))
        ran = cli(*words, "--json")
        assert ran.status == 0, ran.err
        return ran.json

    ids = [run_as(operator, "key", "new", "mine")["id"] for operator in OPERATORS]
    with claim_ports(4) as ports, ExitStack() as stack:
        seats = [f"--validator={OPERATORS[at]}={ids[at]}@127.0.0.1:{ports.p2p(at)}" for at in range(4)]
        network = run_as("nobody", "genesis", "create", "--name", "market", "--bound", "1000", *seats)[
            "network"
        ]
        for at, operator in enumerate(OPERATORS):
            assert run_as(operator, "genesis", "show", "genesis.toml")["network"] == network
            home = ("--home", f"{operator}/node")
            listen = (
                "--api-listen",
                f"127.0.0.1:{ports.api(at)}",
                "--p2p-listen",
                f"127.0.0.1:{ports.p2p(at)}",
            )
            run_as(operator, "node", "init", *home, "--genesis", "genesis.toml", "--key", "mine", *listen)
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", "refundnet", "node", "run", *home])
            )
            stack.callback(process.kill)
        wait_until(lambda: all((answer := probe(ports.api(at))) and answer.ready for at in range(4)))
        seller, buyer = (
            stack.enter_context(
                Client(f"http://127.0.0.1:{ports.api(at)}", Key.generate(), timeout=PATIENCE_S)
            )
            for at in (0, 3)
        )
        assert (
            seller.refund(make_trade(buyer, seller), "60", idempotency_key="a").verdict == "REFUND_APPROVED"
        )
        assert [(each.name, each.key) for each in buyer.network().validators] == list(
            zip(OPERATORS, ids, strict=True)
        )
    for operator in OPERATORS:
        seed = Key.load(tmp_path / operator / "keys" / "mine.key").seed.hex().encode()
        holders = [file for file in tmp_path.rglob("*") if file.is_file() and seed in file.read_bytes()]
        assert {file.relative_to(tmp_path).parts[0] for file in holders} == {operator}


def test_a_key_is_private_never_replaced_and_never_printed(cli, tmp_path):
    made = cli("key", "new", "alice")
    file = tmp_path / "keys" / "alice.key"
    assert file.stat().st_mode & 0o777 == 0o600
    assert Key.load(file).seed.hex() not in made.out + made.err + cli("key", "list", "--json").out
    assert "is taken" in cli("key", "new", "alice").err
    assert cli("key", "show", "alice").out == made.out == Key.load(file).id + "\n"
    assert "is not a name" in cli("key", "new", "../alice").err


def test_another_agents_name_cannot_sign(cli):
    assert cli("key", "add", "bob", Key.generate().id).status == 0
    assert "only a public id" in cli("refund", "ab" * 32, "1", "--as", "bob", "-k", "a").err
    assert "did:key" in cli("key", "add", "carol", "z6Mk").err


def test_a_bad_genesis_is_not_written(cli, tmp_path):
    key = Key.generate().id
    cases = {
        ("--validator", "ann"): "NAME=AGENT",
        ("--validator", f"ann={key}", "--validator", f"ben={key}"): "earlier validator",
        ("--validator", f"ann={key}@nowhere"): "HOST:PORT",
        ("--validator", f"ann={key}", "--bound", "1.001"): "bound",
        ("--validator", f"ann={key}", "--policy", "none.toml"): "none.toml",
    }
    for words, cause in cases.items():
        ran = cli("genesis", "create", "--name", "market", *words)
        assert (ran.status, ran.err.count("\n")) == (2, 1)
        assert cause in ran.err
    assert not (tmp_path / "genesis.toml").exists()


@pytest.mark.parametrize("count", [9, 10])
def test_founders_are_warned_of_collusion_from_ten_validators_on(cli, count):
    seats = [f"--validator=v{at}={Key.generate().id}" for at in range(count)]
    ran = cli("genesis", "create", "--name", "market", *seats)
    assert (ran.status, "collude" in ran.err) == (0, count == 10)


@pytest.mark.parametrize(("scheme", "cause"), [("socks5", "httpx[socks]"), ("socks4", "http://HOST:PORT")])
def test_an_unusable_proxy_in_the_environment_is_named_without_its_password(cli, monkeypatch, scheme, cause):
    monkeypatch.setitem(sys.modules, "socksio", None)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://ann:sesame@127.0.0.1:{proxy.getsockname()[1]}")
        ran = cli("status", "--node", "http://node.invalid")
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert "ALL_PROXY" in ran.err and cause in ran.err and "sesame" not in ran.err
