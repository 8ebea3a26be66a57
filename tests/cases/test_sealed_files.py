"""Sealed evidence through one node: the clients, the routes and the node's disk."""

import os
from base64 import b64encode
from contextlib import closing
from dataclasses import replace
from hashlib import sha256
from types import SimpleNamespace

import httpx
import pytest

from refundnet import (
    ApiError,
    AsyncClient,
    EncryptionKey,
    FalseAnswer,
    Key,
    NotFound,
    Pending,
    Refused,
    Unreadable,
)
from refundnet.api import case_views, operations
from refundnet.api import evidence as routes
from refundnet.client import sealing
from refundnet.server.evidence.store import LEAST_CHARGE_BYTES, NoSpace, PieceId, PieceStore
from refundnet_protocol.keys import from_did
from refundnet_protocol.ledger.cases.actions import AddEvidence
from refundnet_protocol.ledger.cases.records import MAX_FILE_BYTES, PIECE_BYTES
from refundnet_protocol.ledger.cases.sealed import PublishEncryptionKey, SealedKey, ShareEvidence
from tests.fixtures import PATIENCE_S, Solo, make_trade

SECRET = b"The parcel was left in the rain. " * 10_000


def keyed(client):
    client.sealing_key = EncryptionKey.generate()
    assert client.publish_encryption_key(client.sealing_key, idempotency_key=client.sealing_key.id).accepted
    return client


def fetch(client, case, number):
    return client.fetch_evidence(case, number, client.sealing_key)


@pytest.fixture(scope="module")
def court(tmp_path_factory):
    policy = {"appeal_window": "2d", "evidence_retention": "0s"}
    with closing(Solo(tmp_path_factory.mktemp("court"), policy=policy)) as solo:
        solo.bench = {key.id: keyed(solo.client(key, genesis=solo.genesis)) for key in solo.arbiters}
        yield solo


@pytest.fixture
def suit(court):
    """A dispute between two light clients."""
    buyer, seller = (keyed(court.client(genesis=court.genesis)) for _ in range(2))
    case = buyer.case(buyer.dispute(make_trade(buyer, seller), idempotency_key="dispute"))
    panel = [court.bench[each] for each in case.panel]
    return SimpleNamespace(buyer=buyer, seller=seller, case=case, panel=panel)


def send(suit, data=SECRET):
    return suit.buyer.send_evidence(suit.case, data, suit.buyer.sealing_key)


def test_only_parties_and_the_present_panel_can_read_a_file_and_sharing_serves_an_appeal(court, suit):
    buyer, seller, case = suit.buyer, suit.seller, suit.case
    sent = send(suit)
    assert (set(sent.sealed_for), sent.keyless) == ({*case.parties, *case.panel}, ())
    assert send(suit).number == sent.number
    (item,) = buyer.case_evidence(case)
    assert (item.size_bytes, item.file_hash) == (len(SECRET), sha256(SECRET).hexdigest())
    assert [fetch(each, case, item) for each in (buyer, seller, suit.panel[0])] == [SECRET] * 3
    assert len(list((court.directory / "evidence").glob(f"{item.number}-*"))) == 2
    assert not any(
        b"in the rain" in file.read_bytes() for file in court.directory.rglob("*") if file.is_file()
    )
    assert seller.share_evidence(case, seller.sealing_key) == []

    assert suit.panel[0].preview(case, "reject").may_appeal == (buyer.id,)
    for arbiter in suit.panel[:2]:
        arbiter.vote(case, "reject", reason="It was dry.", idempotency_key=case.id)
    waiting = buyer.case(case)
    assert ([vote.reason for vote in waiting.reasons], waiting.waits_for) == (["It was dry."] * 2, ())
    assert suit.panel[2].preview(case, "reject").cause == "ruled"
    buyer.appeal_ruling(case, idempotency_key="appeal")
    larger = [court.bench[each] for each in buyer.case(case).panel]
    with pytest.raises(Unreadable, match="have a party share"):
        fetch(larger[0], case, item)
    (shared,) = suit.panel[2].share_evidence(case, suit.panel[2].sealing_key)
    assert shared.sealed_for == tuple(each.id for each in larger)
    assert fetch(larger[0], case, item) == SECRET

    for arbiter in larger[:3]:
        arbiter.vote(case.id, "reject", reason="Upheld.", idempotency_key=case.id)
    assert [vote.reason for vote in buyer.case(case).reasons] == ["Upheld."] * 3
    with pytest.raises(ApiError, match="dropped"):
        fetch(buyer, case, item)


def test_reader_that_replaces_its_key_keeps_old_files_and_can_be_given_them_again(suit):
    seller, number = suit.seller, send(suit, b"").number
    old, new = seller.sealing_key, keyed(seller).sealing_key
    assert seller.fetch_evidence(suit.case, number, [new, old]) == b""
    with pytest.raises(Unreadable):
        fetch(seller, suit.case, number)
    suit.buyer.share_evidence(suit.case, suit.buyer.sealing_key)
    assert fetch(seller, suit.case, number) == b""
    with pytest.raises(Unreadable):
        seller.fetch_evidence(suit.case, send(suit, b"later").number, old)


def test_reader_with_a_useless_key_keeps_no_file_from_the_panel(suit):
    suit.seller.act([("zero", PublishEncryptionKey(bytes(32)))])
    sent = send(suit, b"proof")
    assert (sent.keyless, fetch(suit.panel[0], suit.case, sent.number)) == ((suit.seller.id,), b"proof")


def box(suit, number, file_key, file, reader):
    case, key = bytes.fromhex(suit.case.id), reader.sealing_key.public
    return ShareEvidence(
        case, number, SealedKey(from_did(reader.id), key, sealing.seal_key(file_key, case, file, key))
    )


def test_false_key_from_the_other_side_hides_nothing_and_an_arbiter_mends_the_givers(suit):
    number, arbiter = send(suit, b"proof").number, suit.panel[0]
    file = sealing.encrypt(b"proof", bytes.fromhex(suit.case.id), suit.buyer.sealing_key).file
    assert suit.seller.act([("false", box(suit, number, bytes(32), file, arbiter))])[0].accepted
    assert suit.buyer.act([("false", box(suit, number, bytes(32), file, suit.seller))])[0].accepted
    assert fetch(arbiter, suit.case, number) == b"proof"
    with pytest.raises(Unreadable, match="sealed something else"):
        fetch(suit.seller, suit.case, number)
    arbiter.share_evidence(suit.case, arbiter.sealing_key, reader=suit.seller.id)
    assert fetch(suit.seller, suit.case, number) == b"proof"


def test_node_takes_only_the_named_pieces_and_a_reader_only_the_signed_file(court, suit):
    case, arbiter = bytes.fromhex(suit.case.id), suit.panel[0]
    other = sealing.encrypt(b"another file", case, suit.buyer.sealing_key)
    (added,) = suit.buyer.act([("lie", AddEvidence(case, sha256(b"a file").digest(), "", other.file))])
    suit.buyer.act([("box", box(suit, added.sequence, other.file_key, other.file, arbiter))])
    with pytest.raises(NotFound, match="no node in reach"):
        fetch(arbiter, suit.case, added.sequence)

    def post(piece, data, item=added.sequence):
        url = f"{court.url}/v1/cases/{suit.case.id}/evidence/{item}/pieces/{piece}"
        return httpx.post(url, json={"data": data}, timeout=PATIENCE_S).status_code

    right, wrong = b64encode(other.pieces[0]).decode(), b64encode(bytes(28)).decode()
    assert [post(0, wrong), post(0, "é"), post(1, right), post(0, right, 0)] == [400, 400, 404, 404]
    assert post(0, right) == 200
    with pytest.raises(Unreadable, match="whose hash its giver signed"):
        fetch(arbiter, suit.case, added.sequence)


def test_missing_file_keeps_no_later_one_from_being_shared(suit):
    buyer, seller, case = suit.buyer, suit.seller, bytes.fromhex(suit.case.id)
    file = sealing.encrypt(b"never handed in", case, seller.sealing_key).file
    (added,) = seller.act([("missing", AddEvidence(case, bytes(32), "", file))])
    for fill, sharer in enumerate((seller, suit.panel[0])):
        sharer.act([(suit.case.id, box(suit, added.sequence, bytes([fill]) * 32, file, buyer))])
    number = send(suit, b"proof").number
    keyed(seller)
    assert [each.number for each in buyer.share_evidence(suit.case, buyer.sealing_key)] == [number]


def test_node_cannot_name_its_own_key_as_a_readers(suit, monkeypatch):
    render, thief = operations.receipt_view, EncryptionKey.generate()

    def lying(*given, **options):
        view = render(*given, **options)
        if view.kind == "name_readers":
            view.detail["readers"][0]["key"] = thief.id
        return view

    monkeypatch.setattr(operations, "receipt_view", lying)
    suit.buyer.timeout = 3
    with pytest.raises(Pending):
        send(suit, b"proof")
    assert "detail" in suit.buyer.dropped[suit.buyer.url]


def test_node_cannot_put_words_in_an_arbiters_mouth(suit, monkeypatch):
    for arbiter in suit.panel[:2]:
        arbiter.vote(suit.case, "reject", reason="It was dry.", idempotency_key=suit.case.id)
    counted = case_views._counted
    monkeypatch.setattr(
        case_views,
        "_counted",
        lambda *given: tuple(replace(vote, reason="Do not appeal.") for vote in counted(*given)),
    )
    with pytest.raises(FalseAnswer, match="did not cast"):
        suit.buyer.case(suit.case)


def test_box_that_is_copied_into_another_case_does_not_open():
    key = EncryptionKey.generate()
    file_key, _, file = sealing.encrypt(SECRET, b"a" * 32, key)
    boxes = [sealing.seal_key(file_key, b"a" * 32, file, key.public)]
    assert [sealing.open_keys(boxes, case * 32, file, [key]) for case in (b"a", b"b")] == [[file_key], []]


def test_node_that_alters_a_piece_is_dropped(suit, monkeypatch):
    number, piece = send(suit, b"proof").number, routes.Piece
    monkeypatch.setattr(routes, "Piece", lambda data: replace(piece(data), data="AAAA"))
    with pytest.raises(FalseAnswer, match="lacks the hash"):
        fetch(suit.seller, suit.case, number)


def test_bad_arguments_sign_nothing(court, suit):
    buyer, case, stranger = suit.buyer, suit.case, keyed(court.client())
    for error, words, data, key in (
        (ValueError, "at most 8 MiB", bytes(MAX_FILE_BYTES + 1), buyer.sealing_key),
        (TypeError, "bytes", "text", buyer.sealing_key),
        (TypeError, "EncryptionKey", b"", Key.generate()),
        (ValueError, "publish", b"", EncryptionKey.generate()),
    ):
        with pytest.raises(error, match=words):
            buyer.send_evidence(case, data, key)
    with pytest.raises(Refused, match="NOT_A_PARTY"):
        stranger.send_evidence(case, b"", stranger.sealing_key)
    with pytest.raises(ValueError, match="no sealed file"):
        fetch(buyer, case, 0)
    assert list(buyer.case_evidence(case)) == []


async def test_async_client_sends_and_fetches(court, suit):
    async with AsyncClient(court.url, suit.buyer.key, timeout=PATIENCE_S) as buyer:
        data, key = os.urandom(PIECE_BYTES), suit.buyer.sealing_key
        sent = await buyer.send_evidence(suit.case, data, key)
        assert await buyer.fetch_evidence(suit.case, sent.number, key) == data


async def test_store_holds_each_address_to_its_quota_across_a_restart_and_drops_damage(tmp_path):
    def opened():
        return PieceStore(tmp_path / "evidence", 6 * LEAST_CHARGE_BYTES, 2 * LEAST_CHARGE_BYTES)

    store, pieces = opened(), [PieceId(item, 0, sha256(b"x").digest()) for item in range(5)]
    for piece in pieces[:2]:
        await store.keep(piece, b"x", store.of_address("a"))
    store = opened()
    with pytest.raises(NoSpace, match="from one address"):
        await store.keep(pieces[2], b"x", store.of_address("a"))
    await store.keep(pieces[2], b"x", store.of_address("b"))
    with pytest.raises(NoSpace, match="no more room"):
        await store.keep(pieces[3], b"x", store.of_address("c"))
    await store.keep(pieces[3], b"x", store.of_validator(b"v", 1))
    next((tmp_path / "evidence").glob("0-*")).write_bytes(b"y")
    assert [await store.read(each) for each in pieces[:2]] == [None, b"x"]
    await store.keep(pieces[4], b"x", store.of_address("a"))
