"""Clients and event consumers, when their network goes back to a backup."""

import shutil
from contextlib import closing

import pytest

from refundnet import NotFound, RolledBack
from tests.fixtures import PATIENCE_S, make_trade, wait_until


def back_up(solo):
    """Returns the function that restores it."""
    solo.stop()
    copy = shutil.copytree(solo.directory, solo.directory.with_name(solo.directory.name + "-copy"))
    solo.start()

    def restore():
        solo.stop()
        shutil.rmtree(solo.directory)
        shutil.copytree(copy, solo.directory)
        solo.start()

    return restore


def grow(solo, trades):
    buyer, seller = solo.client(), solo.client()
    return [make_trade(buyer, seller) for _ in range(trades)]


@pytest.mark.parametrize(
    ("is_light", "has_regrown"),
    [
        (True, False),
        (False, True),
        pytest.param(False, False, marks=pytest.mark.long),
        pytest.param(True, True, marks=pytest.mark.long),
    ],
)
def test_a_running_client_says_so_and_sends_its_actions_again(
    solo, caplog, monkeypatch, is_light, has_regrown
):
    monkeypatch.setattr("refundnet.client.history._CONFIRMED_FOR_S", 0)
    shop = solo.client(genesis=solo.genesis_file if is_light else None)
    restore = back_up(solo)
    grow(solo, 8)
    trade = make_trade(solo.client(), shop)
    lost = shop.refund(trade, "60", idempotency_key="r")
    height = shop.status().height
    restore()
    if has_regrown:
        wait_until(lambda: grow(solo, 12) and shop.status().height > height + 5)
    assert shop.last_rollback is None
    shop.record(trade)
    again = shop.refund(trade, "60", idempotency_key="r")
    assert (again.verdict, again.id == lost.id, again.proved) == ("REFUND_APPROVED", False, is_light)
    assert (isinstance(shop.last_rollback, RolledBack), shop.dropped) == (True, {})
    assert "history was rolled back" in caplog.text


def test_a_saved_trade_of_a_lost_height_locks_nobody_out(solo):
    restore = back_up(solo)
    *_, trade = grow(solo, 12)
    restore()
    client = solo.client()
    with pytest.raises(NotFound):
        client.trade(trade)
    assert str(trade.height) in str(client.last_rollback)


@pytest.mark.parametrize("new_trades", [pytest.param(1, marks=pytest.mark.long), 6])
def test_a_consumer_is_told_where_to_read_again_from(solo, new_trades):
    reader = solo.client(timeout=PATIENCE_S)
    grow(solo, 2)
    restore = back_up(solo)
    grow(solo, 3)
    with closing(reader.events(after=-1)) as stream:
        last = [next(stream) for _ in range(5)][-1]
        restore()
        new = grow(solo, new_trades)
        with pytest.raises(RolledBack, match="read again after 1") as caught:
            next(stream)
    with closing(reader.events(after=caught.value.resume_after)) as stream:
        assert [next(stream).subject for _ in new] == [trade.id for trade in new]

    # A consumer that was not running has only what it stored.
    stored = {"after": last.sequence, "after_digest": last.digest if new_trades > 3 else None}
    with pytest.raises(RolledBack) as caught:
        next(solo.client().events(**stored, follow=new_trades > 3))
    assert caught.value.resume_after == -1


def test_a_consumer_that_lost_nothing_goes_on_unwarned(solo, monkeypatch):
    """Its cursor had passed entries that its filter left out, and those are what was lost."""
    monkeypatch.setattr("refundnet.api.events.HEARTBEAT_S", 0.05)
    shop, buyer = solo.client(), solo.client()
    first = make_trade(buyer, shop)
    restore = back_up(solo)
    with closing(shop.events(after=-1, agent=shop.id)) as stream:
        assert next(stream).subject == first.id
        grow(solo, 6)
        restore()
        second = make_trade(solo.client(), solo.client(shop.key))
        grow(solo, 6)
        assert next(stream).subject == second.id
