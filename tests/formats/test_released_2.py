"""What release 2 stored must open in every release. `freeze.py` made the samples; never change them."""

import json
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest

from refundnet import Client, EncryptionKey, Key, Offer, Trade
from refundnet.files.genesis import load_genesis, load_policy
from refundnet.packs import verify_pack
from refundnet.rails import journal as reconciler
from refundnet.sidecar.home import Home
from refundnet.sidecar.outbox import load_outbox
from refundnet.views.codec import to_json
from refundnet.x402 import journal as seller
from refundnet_protocol.policy import Policy
from refundnet_protocol.schema import codec
from tests.fixtures import PATIENCE_S
from tests.formats import freeze
from tests.formats.test_released import PASSPHRASE, kept_fields, node_on, unpacked

SAMPLE = Path(__file__).parent / "released/2"


@pytest.fixture
def node(tmp_path):
    return unpacked(SAMPLE / "node", tmp_path)


def test_a_data_folder_keeps_every_receipt_and_sealed_file_and_its_network_goes_on(node, cli):
    log, trade = json.loads((node / "log.json").read_text()), Trade.load(node / "trade.json")
    sealed = json.loads((node / "evidence.json").read_text())
    options = {"timeout": PATIENCE_S, "genesis": node / "home/genesis.json"}
    with (
        node_on(node / "home") as api,
        Client(api, Key.load(node / "shop.key"), timeout=PATIENCE_S) as shop,
        Client(api, Key.load(node / "ann.key", PASSPHRASE), **options) as ann,
    ):
        assert kept_fields(log, to_json(list(shop.events(follow=False)))[: len(log)]) == log
        key = EncryptionKey.load(node / "ann.encryption.key", PASSPHRASE)
        assert ann.fetch_evidence(sealed["case"], sealed["number"], key) == freeze.EVIDENCE
        assert ann.accept(Offer.load(node / "offer.json")).id == trade.id
        assert shop.refund(trade, "31", idempotency_key="more").verdict == "AMOUNT_EXCEEDED"
        assert shop.refund(trade, "30", idempotency_key="rest").verdict == "REFUND_APPROVED"
        assert ann.claim(trade, idempotency_key="claim").detail["amount"] == "50"
    assert cli("audit", "--home", node / "home").status == 0


@pytest.mark.parametrize("name", ["receipt", "case", "sealed", "decision"])
def test_a_pack_verifies(name):
    genesis = load_genesis(SAMPLE / "packs/genesis.json")
    verified = verify_pack((SAMPLE / f"packs/{name}.zip").read_bytes(), genesis)
    assert (genesis.protocol_version, verified.network) == (2, genesis.network.hex())


def test_a_reconcilers_journal_keeps_its_place_and_its_work(tmp_path):
    file = unpacked(SAMPLE / "journals", tmp_path) / "reconciler.db"
    with closing(reconciler.Journal(file, freeze.OWNER)) as journal:
        assert journal.cursors() == ("cursor", 9)
        assert journal.attempts_due(time.time(), 9) == [freeze.WATCHED]
        assert journal.incoming_due(time.time(), 9) == [freeze.INCOMING]
        assert journal.is_payout_to_us("ours") and journal.claim_sale(freeze.INCOMING)


def test_a_sellers_journal_keeps_what_is_owed_and_what_is_in_doubt(tmp_path):
    with closing(
        seller.Journal(unpacked(SAMPLE / "journals", tmp_path) / "seller.db", freeze.OWNER)
    ) as journal:
        assert journal.in_doubt() == [freeze.NOTE]
        owed = journal.entry("settled")
        assert (asdict(owed.sale), owed.trade, owed.is_owed) == (asdict(freeze.SALE), "trade", True)
        assert journal.waiting() == 2


def test_an_agents_server_keeps_its_secrets_and_its_unsent_message(tmp_path):
    home = Home(unpacked(SAMPLE / "agent", tmp_path))
    assert json.loads((SAMPLE / "agent.json").read_text()) == {
        "token": home.token(),
        "webhook_secret": home.webhook_secret().hex(),
        "encryption_key": home.encryption_key().id,
    }
    assert load_outbox(home.outbox_file) == freeze.OUTBOX


def test_a_policy_file_comes_to_the_same_bytes():
    encoded = codec(Policy).encode(load_policy(SAMPLE / "policy.toml"))
    assert encoded.hex() == (SAMPLE / "policy.hex").read_text().strip()
