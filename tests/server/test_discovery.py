"""Finding peers, on loopback sockets."""

import pytest
import trio

from refundnet import Key
from refundnet.server.transport import book, dialer, mesh
from refundnet.server.transport.book import Book, Cards, Reach, reach_of
from refundnet.server.transport.discovery import Discovery
from refundnet.server.transport.frames import Kind, encode_frame
from refundnet.web.addresses import Address
from refundnet_protocol.genesis import Validator
from refundnet_protocol.schema import codec
from tests.server.test_transport import NETWORK, Peer, by_hand, logged, logs, until

__all__ = ["logs"]


class Finder(Peer):
    def __init__(self, file=None, **options):
        super().__init__(**options)
        self.discovery = Discovery(self.key, NETWORK, self.is_validator, self.address, file)
        self.mesh = mesh.Mesh(self.key.seed, NETWORK, self, 8, self.discovery)


def card_of(key, host="127.0.0.1", port=1, network=NETWORK, serial=1):
    own = Book(key, network, bool)
    own.advertise(Address(host, port), serial)
    return own.own


async def test_a_node_finds_a_validator_and_a_follower_beyond_its_settings(nursery, monkeypatch):
    key = Key.generate()
    validator = Finder(key=key, validators=[key.public]).start(nursery)
    middle = Finder(validators=[key.public]).start(nursery, validator.address)
    other = Finder(validators=[key.public]).start(nursery, middle.address)
    newcomer = Finder(validators=[key.public]).start(nursery, middle.address)
    await newcomer.linked(validator)
    await newcomer.linked(other)


async def test_a_peer_that_moves_is_followed_and_remembered(nursery, tmp_path, monkeypatch):
    monkeypatch.setattr(dialer, "ENOUGH_PEERS", 0)
    hub, key = Finder().start(nursery), Key.generate()
    async with trio.open_nursery() as first_life:
        async with trio.open_nursery() as old_home:
            before = Finder(key=key).start(old_home)
            node = Finder(tmp_path / "peers.json").start(
                first_life, Address("localhost", before.address.port), hub.address
            )
            await node.linked(before)
            old_home.cancel_scope.cancel()
        after = Finder(key=key).start(nursery, hub.address)
        await node.linked(after)
        assert node.mesh.links[key.public].dialed
        first_life.cancel_scope.cancel()
    await Finder(tmp_path / "peers.json").start(nursery, before.address).linked(after)


async def test_a_new_validator_is_dialled_at_the_ledgers_address(nursery):
    node, newcomer = Peer(), Peer().start(nursery)
    nursery.start_soon(
        node.mesh.run, [trio.SocketListener(trio.socket.from_stdlib_socket(node.socket))], None
    )
    await trio.sleep(mesh.REVIEW_S)
    node.listed = [
        Validator("bad", Key.generate().public, "/udp"),
        Validator("new", newcomer.id, newcomer.address.multiaddr),
    ]
    await node.linked(newcomer)


async def test_a_node_that_listens_everywhere_gives_the_address_that_its_peers_use(nursery):
    hub, node = Finder().start(nursery), Finder()
    node.discovery._own = Address("0.0.0.0", node.address.port)
    node.start(nursery, hub.address)
    await until(lambda: node.id in hub.discovery.book.known)
    assert hub.discovery.book.known[node.id].address == node.address


@pytest.mark.parametrize("network", [NETWORK, b"o" * 32])
async def test_a_forged_or_foreign_card_costs_its_bearer_the_connection(nursery, logs, network):
    node, card = Finder().start(nursery), card_of(Key.generate(), network=network)
    if network == NETWORK:
        card = card._replace(multiaddr="/ip4/127.0.0.1/tcp/2")
    async with by_hand(node) as stream:
        await stream.write(encode_frame(Kind.ADDRESSES, codec(Cards).encode(Cards((card,)))))
        await logged(logs, "an address that its node did not sign")
    assert node.discovery.book.known == {}


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_far_peer_cannot_aim_our_dials_at_our_own_machine(nursery, logs, host):
    local = Peer().start(nursery)
    node = Finder(validators=[local.id])
    node.discovery.book.hear(card_of(local.key, host, local.address.port), b"f" * 32, Reach.WORLD)
    node.start(nursery)
    await logged(logs, "more private than its own")
    assert local.events == []


def test_addresses_are_ranked_by_who_can_use_them():
    hosts = [
        "0.0.0.0",
        "fe80::1%eth0",
        "::ffff:127.0.0.1",
        "::1",
        "10.0.0.1",
        "fd00::1",
        "100.64.0.1",
        "2001:db9::1",
    ]
    assert [reach_of(host) for host in hosts] == [0, 0, 1, 1, 2, 2, 2, 3]


def test_an_old_card_never_replaces_a_newer_and_a_node_outbids_its_own():
    key, ours = Key.generate(), Key.generate()
    held = Book(ours, NETWORK, lambda key: False)
    for serial in 5, 4:
        held.hear(card_of(key, port=serial, serial=serial), key.public, Reach.MACHINE)
    assert held.known[key.public].address.port == 5
    held.advertise(Address("127.0.0.1", 7), 10)
    held.hear(card_of(ours, serial=99), key.public, Reach.MACHINE)
    assert (held.own.serial, held.own.multiaddr) == (100, "/ip4/127.0.0.1/tcp/7")


def test_made_up_followers_push_out_only_one_another(monkeypatch):
    monkeypatch.setattr(book, "MAX_FOLLOWERS", 5)
    validator, honest = Key.generate(), Key.generate()
    held = Book(Key.generate(), NETWORK, lambda key: key == validator.public)
    held.hear(card_of(honest), b"h" * 32, Reach.WORLD)
    for key in validator, *(Key.generate() for _ in range(20)):
        held.hear(card_of(key), b"x" * 32, Reach.WORLD)
    assert len(held.known) == 6 and {validator.public, honest.public} <= held.known.keys()


@pytest.mark.parametrize("known", ["7", '["zz"]', '["c1"]', "[[]]", "{"])
def test_a_bad_address_book_counts_as_empty(tmp_path, known):
    file = tmp_path / "peers.json"
    file.write_text(f'{{"document": "refundnet address book", "format": 1, "known": {known}}}')
    held = Book(Key.generate(), NETWORK, bool)
    held.load(file)
    assert held.known == {}


async def test_a_dead_host_that_fails_in_two_ways_by_turns_is_logged_twice(nursery, logs, monkeypatch):
    reasons = ["no answer", "no route"] * 3

    async def fail(self, place):
        return (None, reasons.pop()) if reasons else await trio.sleep_forever()

    monkeypatch.setattr(dialer.Dialer, "_connect", fail)
    Peer().start(nursery, Address("127.0.0.1", 1))
    await until(lambda: not reasons)
    assert [entry["reason"] for entry in logs] == ["no route", "no answer"]
