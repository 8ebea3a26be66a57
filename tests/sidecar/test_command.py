"""`refundnet agent serve` as a user runs it."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from eth_account import Account

from refundnet import Key
from refundnet.files.documents import FileError
from refundnet.files.keyring import Keyring
from refundnet.sidecar.home import Home
from refundnet.sidecar.rail_files import load_rails
from refundnet_testnet.rails.chain import LocalChain
from refundnet_testnet.rails.stripe_api import LocalStripe
from tests.fixtures import PATIENCE_S, wait_until
from tests.manual import examples
from tests.sidecar.servers import command, environment, free_port, receiver

needs_curl = pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")


def new_keys(folder, *names):
    keys = [Key.generate() for _ in names]
    for name, key in zip(names, keys, strict=True):
        Keyring(folder / "keys").add_key(name, key)
    return keys


def save_secret(file, text):
    file.write_text(text + "\n")
    file.chmod(0o600)


def run_script(script, folder, variables):
    options = {"cwd": folder, "env": variables, "text": True, "start_new_session": True}
    with subprocess.Popen(["bash", "-ec", script], stdout=subprocess.PIPE, **options) as shell:
        try:
            printed, _ = shell.communicate(timeout=PATIENCE_S)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, printed
    return printed


@needs_curl
def test_curl_alone_drives_a_whole_dispute(start_solo, tmp_path):
    names = ("ann", "shop", "judge")
    *_, judge = new_keys(tmp_path, *names)
    solo = start_solo(policy={"arbiters": [judge.id], "panel_size": 1})
    with ExitStack() as stack:
        urls = {name: stack.enter_context(command(solo, tmp_path, name)).facts["url"] for name in names}
        script = Path(__file__).with_name("dispute.sh").read_text()
        printed = run_script(script, tmp_path, environment(solo, tmp_path) | urls)
    assert printed.splitlines() == [
        "OFFER_PROPOSED",
        "a broken lamp",
        "pay 50 to pi_1",
        "ACKNOWLEDGED",
        "sale award_sent claim_against payout_sent",
        *"000",
    ]


@needs_curl
def test_the_manual(solo, tmp_path, monkeypatch, capsys):
    with receiver() as inbox:
        script = (
            examples("serve.md").replace("7400", str(free_port())).replace("8000", str(inbox.server_port))
        )
        script = script.replace(
            "kill $SERVER", "until shop /webhook | jq -e '.sequence > 0'; do sleep 0.1; done\nkill $SERVER"
        )
        assert '"verdict": "REFUND_APPROVED"' in run_script(script, tmp_path, environment(solo, tmp_path))
    monkeypatch.chdir(tmp_path)
    exec(examples("serve.md", "python"), names := {})
    names["receive"](*inbox.heard[0])
    assert " record_trade " in capsys.readouterr().out


@pytest.mark.long
def test_a_worker_key_pays_its_accounts_debts_on_the_manuals_rail(start_solo, tmp_path):
    solo, customer = start_solo(policy={"assets": {"usdc": {"decimals": 6}}}), Account.create().address
    owner, till = new_keys(tmp_path, "shop", "till")
    rights = ["record_trade", "refund", "open_attempt", "observe", "record_decision", "decide_retry"]
    assert (
        solo.client(owner)
        .add_key(till.id, actions=rights, limits={"usdc": "50"}, idempotency_key="k")
        .accepted
    )
    with LocalChain() as chain:
        save_secret(tmp_path / "wallet.secret", chain.account("1000").key.hex())
        rail = examples("serve.md", "toml").replace("http://127.0.0.1:8545", chain.url)
        rail = re.sub("0x[0-9a-fA-F]{40}", chain.token, rail.replace("eip155:8453", chain.network))
        (tmp_path / "rail.toml").write_text(rail)
        with command(solo, tmp_path, "till", "--rail", "rail.toml", signer="till@shop") as api:
            sale = solo.client(owner).record_sale(
                amount="9", asset="usdc", reference="1", paying_address=customer
            )
            receipt = api.do("/refunds", trade=sale.id, amount="4.02")
            assert (receipt["signer"], receipt["signing_key"]) == (owner.id, till.id)
            wait_until(lambda: chain.balance(customer) == "4.02")
            assert api.act("/keys", key_id=Key.generate().id, actions=["refund"]).status_code == 402


def test_a_stripe_rail_is_read_from_its_file(tmp_path):
    with LocalStripe() as stripe:
        save_secret(tmp_path / "stripe.secret", stripe.api_key)
        fields = {
            "kind": "stripe",
            "asset": "dollar",
            "currency": "usd",
            "key_file": "stripe.secret",
            "url": stripe.url,
        }
        (file := tmp_path / "rail.json").write_text(json.dumps(fields))
        assert load_rails([file])["dollar"].now() > 0
    with pytest.raises(FileError, match="dollar has a rail already"):
        load_rails([file, file])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "--genesis"),
        (("--listen", "0.0.0.0:7400"), "loopback"),
        (("--webhook", "http://receiver.invalid/hush"), "https"),
        (("--webhook", "file:///hush"), "must be a URL"),
        (("--trust-node", "--rail", "rail.toml"), "wallet.secret: a private key is 64 hex digits"),
        (("--trust-node", "--dir", "open"), "chmod 600"),
        (("--trust-node", "--dir", "taken"), "in use by another server"),
    ],
)
def test_a_bad_start_names_its_cause_and_no_secret(cli, shared_solo, tmp_path, options, words):
    cli("key", "new", "shop")
    (tmp_path / "rail.toml").write_text(examples("serve.md", "toml"))
    save_secret(tmp_path / "wallet.secret", "hush")
    Home(tmp_path / "open").token()
    (tmp_path / "open/token").chmod(0o644)
    usual = ("--as", "shop", "--node", shared_solo.url, "--listen", f"127.0.0.1:{free_port()}")
    with Home(tmp_path / "taken").locked():
        ran = cli("agent", "serve", *usual, *options)
    assert (ran.status, words in ran.err, "hush" in ran.err) == (2, True, False), ran.err


def test_a_webhook_secret_that_is_not_base64_is_refused(tmp_path):
    save_secret(tmp_path / "webhook.secret", "whsec_" + "pass phrase!" * 5)
    with pytest.raises(FileError, match="base64"):
        Home(tmp_path).webhook_secret()
