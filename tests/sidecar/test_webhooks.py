import json
import threading
from contextlib import contextmanager, nullcontext

import pytest
from standardwebhooks import Webhook

from refundnet import Key
from refundnet.files.documents import FileError
from refundnet.files.keyring import Keyring
from refundnet.sidecar import webhooks
from refundnet.sidecar.webhooks import Webhooks, read_url
from tests.client.test_rollback import back_up, grow
from tests.fixtures import make_trade, wait_until
from tests.sidecar.servers import command, receiver

SECRET = b"s" * 32


@pytest.fixture
def inbox(monkeypatch):
    monkeypatch.setattr(webhooks, "FIRST_PAUSE_S", 0.01)
    monkeypatch.setattr(webhooks, "_OUTAGE_PAUSE_S", 0.05)
    with receiver() as server:
        yield server


@contextmanager
def sending(client, inbox, folder):
    sender = Webhooks(client, read_url(inbox.url), SECRET, folder / "webhook.json", None)
    threading.Thread(target=sender.run, daemon=True).start()
    try:
        yield sender
    finally:
        sender.stop()


def subjects(inbox):
    return [each["data"]["subject"] if each["data"] else each["void_after"] for each in inbox.messages()]


def test_a_server_killed_between_deliveries_loses_and_reorders_nothing(solo, inbox, tmp_path):
    key = Key.generate()
    Keyring(tmp_path / "keys").add_key("shop", key)
    shop, ann = solo.client(key), solo.client()
    make_trade(ann, shop)
    hook = ("--webhook", inbox.url + "?secret=hush")
    with command(solo, tmp_path, "shop", *hook) as api:
        inbox.answer = lambda message: 204 if len(inbox.heard) == 1 else 500
        first, second, third = (make_trade(ann, shop).id for _ in range(3))
        wait_until(lambda: api.read("/webhook")["failures"])
        assert api.read("/webhook")["problem"] == "the receiver answered 500"
    grow(solo, 1)
    fourth, before = make_trade(ann, shop).id, len(inbox.heard)
    inbox.answer = lambda message: 204
    with command(solo, tmp_path, "shop", *hook) as api:
        wait_until(lambda: fourth in subjects(inbox))
        api.process.terminate()
        assert api.process.wait() == 0
    assert subjects(inbox) == [first, *[second] * before, third, fourth]
    assert len({body for body, _ in inbox.heard}) == len({each["id"] for each in inbox.messages()}) == 4
    secret, token = ((tmp_path / "shop" / name).read_text().strip() for name in ("webhook.secret", "token"))
    for body, headers in inbox.heard:
        assert Webhook(secret).verify(body, headers)["id"] == headers["webhook-id"]
    assert inbox.messages()[0]["data"]["receipt"]["proved"]
    log = (tmp_path / "shop.log").read_text()
    assert "webhook failed" in log
    assert [each for each in (secret, token, "hush") if each in log + json.dumps(api.facts)] == []


def test_a_redirect_is_a_failure_and_storage_stays_bounded(solo, inbox, tmp_path, monkeypatch):
    monkeypatch.setattr(webhooks, "MAX_MARKS", 2)
    shop, ann = solo.client(), solo.client()
    inbox.answer = lambda message: 307 if len(inbox.heard) < 3 else 200
    with sending(shop, inbox, tmp_path) as sender:
        trades = [make_trade(ann, shop).id for _ in range(4)]
        wait_until(lambda: trades[-1] in subjects(inbox) and not sender.status.unsent)
    assert subjects(inbox) == [trades[0], trades[0], *trades]
    assert len(json.loads((tmp_path / "webhook.json").read_text())["marks"]) == 2


def test_nothing_is_sent_that_cannot_be_stored_and_nothing_is_lost(solo, inbox, tmp_path):
    shop, folder = solo.client(), tmp_path / "state"
    with sending(shop, inbox, folder) as sender:
        folder.rename(tmp_path / "away")
        folder.touch()
        trade = make_trade(solo.client(), shop)
        wait_until(lambda: sender.status.problem)
        assert inbox.heard == []
        folder.unlink()
        wait_until(lambda: subjects(inbox) == [trade.id])


@pytest.mark.parametrize("is_running", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_rollback_voids_only_the_lost_events(solo, inbox, tmp_path, is_running):
    key, ann = Key.generate(), solo.client()
    with sending(solo.client(key), inbox, tmp_path) as sender:
        kept = make_trade(ann, solo.client(key))
        restore = back_up(solo)
        lost = make_trade(ann, solo.client(key))
        wait_until(lambda: len(inbox.heard) == 2 and not sender.status.unsent)
        if not is_running:
            sender.stop()
        restore()
        # The log is as long as it was, so only a digest shows the loss.
        new = make_trade(solo.client(), solo.client(key))
        with nullcontext() if is_running else sending(solo.client(key), inbox, tmp_path):
            wait_until(lambda: new.id in subjects(inbox))
    first, _, notice, _ = inbox.messages()
    assert subjects(inbox) == [kept.id, lost.id, first["data"]["sequence"], new.id]
    assert notice["type"] == "rolled_back"


def test_events_go_on_after_the_node_comes_back(solo, inbox, tmp_path):
    with sending(solo.client(key := Key.generate(), timeout=0.5), inbox, tmp_path) as sender:
        solo.stop()
        wait_until(lambda: sender.status.problem)
        solo.start()
        wait_until(lambda: sender.status.problem is None)
        trade = make_trade(solo.client(), solo.client(key))
        wait_until(lambda: subjects(inbox) == [trade.id])


def test_a_cursor_of_another_agent_or_a_damaged_one_is_refused(solo, inbox, tmp_path):
    url, file = read_url(inbox.url), tmp_path / "webhook.json"
    Webhooks(solo.client(), url, SECRET, file, None)
    with pytest.raises(FileError, match="another agent"):
        Webhooks(solo.client(), url, SECRET, file, None)
    file.write_text("{")
    with pytest.raises(FileError, match="damaged"):
        Webhooks(solo.client(), url, SECRET, file, None)
