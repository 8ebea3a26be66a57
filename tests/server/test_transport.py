"""The transport on loopback sockets, with real Noise and yamux. Each of py-libp2p's hazards has a test."""

import contextlib
import os
import struct
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
import structlog
import trio

from refundnet import Key
from refundnet.server.transport import dialer, frames, link, mesh, stack
from refundnet.server.transport.frames import FrameReader, Hello, Kind, encode_frame
from refundnet.server.transport.wire import LinkError, Wire
from refundnet.web.addresses import Address, peer_id
from refundnet.web.listeners import ListenError, listen
from refundnet_protocol.genesis import Validator

NETWORK = b"n" * 32


@pytest.fixture(autouse=True)
def logs(monkeypatch):
    monkeypatch.setattr(dialer, "LAST_REDIAL_S", 0.2)
    monkeypatch.setattr(mesh, "REVIEW_S", 0.05)
    with structlog.testing.capture_logs() as captured:
        yield captured


@pytest.fixture
def quick_ticks(monkeypatch):
    monkeypatch.setattr(link, "TICK_S", 0.1)


async def until(condition):
    with trio.fail_after(60):
        while not condition():
            await trio.sleep(0.01)


async def logged(logs, words):
    await until(lambda: any(words in str(entry.get("reason")) for entry in logs))


class Peer:
    def __init__(self, network=NETWORK, max_peers=8, validators=(), key=None):
        self.key = key or Key.generate()
        self.id = self.key.public
        self.listed = [Validator("v", key) for key in validators]
        self.events = []
        self.messages = []
        self.reading = trio.Event()
        self.reading.set()
        self.socket = listen(Address("127.0.0.1", 0), "p2p_listen")
        self.address = Address(*self.socket.getsockname(), self.id)
        self.mesh = mesh.Mesh(self.key.seed, network, self, max_peers)

    def start(self, nursery, *peers):
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(self.socket))
        nursery.start_soon(self.mesh.run, [listener], peers)
        return self

    def validators(self):
        return self.listed

    def is_validator(self, key):
        return any(validator.key == key for validator in self.listed)

    def required_version(self):
        return 1

    def connected(self, key, newest_version):
        self.events.append(("connected", key))

    def disconnected(self, key):
        self.events.append(("disconnected", key))

    async def received(self, key, messages):
        self.messages += messages
        await self.reading.wait()

    async def linked(self, other):
        await until(lambda: other.id in self.mesh.links and self.id in other.mesh.links)

    async def still_serves(self, nursery):
        other = Peer().start(nursery, self.address)
        await self.linked(other)
        other.mesh.send(self.id, b"still there")
        await until(lambda: b"still there" in self.messages)


@asynccontextmanager
async def by_hand(node, greet=True):
    """A stream to `node` that the test writes itself."""
    key = Key.generate()
    socket = await trio.open_tcp_stream(node.address.host, node.address.port)
    async with socket, trio.open_nursery() as nursery:
        opened, holding = [], trio.CancelScope()

        async def hold():
            with contextlib.suppress(Exception), holding:
                async with stack.open_stream(stack.Identity(key.seed), Wire(socket), dialed=True) as stream:
                    opened.append(stream)
                    await trio.sleep_forever()

        nursery.start_soon(hold)
        await until(lambda: opened)
        if greet:
            await opened[0].write(Hello(NETWORK).encode())
            await until(lambda: key.public in node.mesh.links)
        yield opened[0]
        holding.cancel()


async def test_messages_arrive_whole_and_in_order_both_ways(nursery):
    a = Peer().start(nursery)
    b = Peer().start(nursery, a.address)
    await a.linked(b)
    sent = [os.urandom(size) for size in [1, 65_535, frames.MAX_FRAME_BYTES, *[300] * 500, 3]]
    for message in sent:
        a.mesh.send(b.id, message)
        b.mesh.send(a.id, message)
    await until(lambda: len(a.messages) == len(b.messages) == len(sent))
    assert a.messages == b.messages == sent
    assert a.events == [("connected", b.id)]


def test_frames_are_found_in_reads_of_one_byte():
    reader, found = FrameReader(), []
    for byte in encode_frame(Kind.MESSAGE, b"abc") + encode_frame(Kind.KEEP_ALIVE):
        reader.feed(bytes([byte]))
        found += filter(None, [reader.take()])
    assert found == [(Kind.MESSAGE, b"abc"), (Kind.KEEP_ALIVE, b"")]


async def test_a_noise_message_survives_more_than_a_hundred_short_reads():
    class Trickle:
        async def receive_some(self, _):
            return b"x"

    wire = Wire(Trickle())
    wire.allow(1000)
    assert await wire.read(1000) == b"x" * 1000


async def test_two_that_dial_each_other_keep_the_same_one_connection(nursery):
    a, b = Peer(), Peer()
    a.start(nursery, b.address)
    b.start(nursery, a.address)

    def settled():
        ours, theirs = a.mesh.links.get(b.id), b.mesh.links.get(a.id)
        return ours and theirs and ours.dialed != theirs.dialed and ours.dialed == (a.id < b.id)

    await until(settled)
    a.mesh.send(b.id, b"once")
    await until(lambda: b.messages)
    assert b.messages == [b"once"]
    assert [kind for kind, _ in a.events] in (["connected"], ["connected", "disconnected", "connected"])


async def test_a_failed_dial_does_not_block_the_peer(nursery, logs):
    a = Peer()
    a.socket.close()
    b = Peer().start(nursery, a.address)
    await until(lambda: any(entry["event"] == "cannot connect" for entry in logs))
    a.socket = listen(a.address, "p2p_listen")
    await a.start(nursery).linked(b)


async def test_a_dropped_peer_hears_why_and_is_dialled_again(nursery, logs):
    a = Peer().start(nursery)
    b = Peer().start(nursery, a.address)
    await a.linked(b)
    a.mesh.drop(b.id, "a forged block")
    await logged(logs, "it said goodbye: a forged block")
    await a.linked(b)
    assert [kind for kind, _ in b.events] == ["connected", "disconnected", "connected"]


async def test_a_name_from_the_hosts_file_is_dialled(nursery):
    a = Peer().start(nursery)
    await Peer().start(nursery, Address("localhost", a.address.port)).linked(a)


async def test_another_network_is_turned_away_and_both_sides_log_why(nursery, logs):
    a = Peer().start(nursery)
    b = Peer(network=b"o" * 32).start(nursery, a.address)
    for ours, theirs in ("6e", "6f"), ("6f", "6e"):
        await logged(logs, f"another network: its genesis is {theirs * 8}, ours is {ours * 8}")
    assert a.events == b.events == []


def test_a_hello_gives_the_peers_newest_version_if_they_share_one():
    def agree(ours, theirs, extra=b""):
        return Hello(NETWORK, *ours).agree(Kind.HELLO, Hello(NETWORK, *theirs).encode()[5:] + extra)

    assert agree((1, 3), (2, 5), b"fields of a later release") == 5
    assert agree((2, 5), (1, 3)) == 3
    with pytest.raises(LinkError, match="it speaks 2 to 3, we speak 1 to 1"):
        agree((1, 1), (2, 3))


async def test_another_key_at_a_validators_address_is_refused(nursery, logs):
    a = Peer().start(nursery)
    b = Peer().start(nursery, Address(a.address.host, a.address.port, Key.generate().public))
    await logged(logs, f"{peer_id(a.id)} answered, not the peer that the address names")
    assert b.events == []


async def test_a_peer_cannot_claim_a_key_that_it_does_not_hold(nursery, logs):
    validator = stack.Identity(Key.generate().seed)
    a, b = Peer().start(nursery), Peer()
    private = b.mesh._identity._noise.libp2p_privkey
    private.get_public_key = validator._noise.libp2p_privkey.get_public_key
    b.start(nursery, a.address)
    await logged(logs, "InvalidSignature")
    assert a.events == []


async def test_a_node_does_not_connect_to_itself(nursery, logs):
    a = Peer()
    a.start(nursery, Address(a.address.host, a.address.port))
    await logged(logs, "both ends hold the same key")
    assert a.events == []


async def test_followers_fill_their_places_but_never_a_validators(nursery, logs):
    validator = Peer()
    a = Peer(max_peers=1, validators=[validator.id]).start(nursery)
    first = Peer().start(nursery, a.address)
    await first.linked(a)
    Peer().start(nursery, a.address)
    await logged(logs, "it said goodbye: no room: max_peers is 1")
    await validator.start(nursery, a.address).linked(a)
    assert set(a.mesh.links) == {first.id, validator.id}


def delimited(name):
    return bytes([len(name) + 1]) + name + b"\n"


MULTISTREAM = delimited(b"/multistream/1.0.0")


async def test_plaintext_is_not_offered(nursery):
    a = Peer().start(nursery)
    async with await trio.open_tcp_stream(a.address.host, a.address.port) as socket:
        await socket.send_all(MULTISTREAM + delimited(b"/plaintext/2.0.0"))
        expected, wire = MULTISTREAM + delimited(b"na"), Wire(socket)
        wire.allow(len(expected))
        assert await wire.read(len(expected)) == expected


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"GET / HTTP/1.1\r\n" * 9, id="an-http-client"),
        pytest.param(MULTISTREAM + delimited(b"\xff\xfe"), id="a-name-that-is-not-utf8"),
        pytest.param(MULTISTREAM + b"\xff\xff\xff\xff\x7f", id="a-name-of-32-gb"),
        pytest.param(MULTISTREAM + delimited(b"/noise") + b"\x00\x03abc", id="a-short-noise-message"),
    ],
)
async def test_a_bad_handshake_ends_only_its_own_connection(nursery, logs, data):
    a = Peer().start(nursery)
    async with await trio.open_tcp_stream(a.address.host, a.address.port) as socket:
        await socket.send_all(data)
        await until(lambda: logs)
    assert logs[0]["event"] == "peer turned away"
    assert "silent" not in logs[0]["reason"]
    await a.still_serves(nursery)


@pytest.mark.parametrize(
    ("greet", "data", "reason"),
    [
        (True, struct.pack(">IB", 2**32 - 1, Kind.MESSAGE), "a frame of 4294967295 bytes, over the limit"),
        (True, struct.pack(">IB", 0, 77), "unknown kind 77"),
        (True, Hello(NETWORK).encode(), "a second hello"),
        (False, encode_frame(Kind.MESSAGE, b"x" * 40), "the first frame is not a hello"),
        (False, encode_frame(Kind.HELLO, b"x"), "the first frame is not a hello"),
    ],
    ids=["oversized", "unknown-kind", "second-hello", "no-hello", "short-hello"],
)
async def test_a_bad_frame_drops_its_sender_with_the_cause(nursery, logs, monkeypatch, greet, data, reason):
    monkeypatch.setattr(link, "GOODBYE_S", 0.05)
    a = Peer().start(nursery)
    async with by_hand(a, greet) as stream:
        await stream.write(data)
        await logged(logs, reason)
    assert a.messages == []
    await a.still_serves(nursery)


async def test_a_stream_whose_name_is_not_utf8_costs_only_that_stream(nursery):
    a = Peer().start(nursery)
    async with by_hand(a) as stream:
        other = await stream._muxed.conn.open_stream()
        with contextlib.suppress(Exception):
            await other.write(MULTISTREAM + delimited(b"\xff\xfe"))
        await until(lambda: other.reset_received)
        await stream.write(encode_frame(Kind.MESSAGE, b"fine"))
        await until(lambda: a.messages == [b"fine"])


async def test_streams_without_end_drop_the_peer(nursery, logs):
    a = Peer().start(nursery)
    async with by_hand(a) as stream:
        with contextlib.suppress(Exception):
            for _ in range(stack.MAX_OTHER_STREAMS + 1):
                await stream._muxed.conn.open_stream()
        await logged(logs, "streams of other protocols")


async def test_an_error_in_the_handler_ends_only_that_connection(nursery, logs):
    a = Peer().start(nursery)

    async def fail(*_):
        del a.received
        raise KeyError("broken")

    a.received = fail
    async with by_hand(a) as stream:
        await stream.write(encode_frame(Kind.MESSAGE, b"x"))
        await logged(logs, "broken")
    await a.still_serves(nursery)


async def test_a_peer_that_ignores_its_window_is_dropped(nursery, logs):
    a = Peer().start(nursery)
    a.reading = trio.Event()
    async with by_hand(a) as stream:
        stream._muxed.send_window = 2**40
        with contextlib.suppress(Exception):
            await stream.write(encode_frame(Kind.MESSAGE, bytes(1000)) * (4 * stack.WINDOW_BYTES // 1000))
        await logged(logs, "it sent more than it was granted room for")


async def test_a_reader_that_pauses_holds_the_sender_back_and_loses_nothing(nursery):
    a = Peer().start(nursery)
    b = Peer().start(nursery, a.address)
    await a.linked(b)
    a.reading = trio.Event()
    count = 4 * stack.WINDOW_BYTES // 10_000
    for _ in range(count):
        b.mesh.send(a.id, bytes(10_000))
    await until(lambda: a.messages)
    await trio.sleep(0.3)
    a.reading.set()
    await until(lambda: len(a.messages) == count)
    assert a.events == [("connected", b.id)]


async def test_a_peer_that_never_reads_is_dropped_without_blocking_the_sender(nursery):
    a = Peer().start(nursery)
    async with by_hand(a):
        [(key, connection)] = a.mesh.links.items()
        a.mesh.send(key, bytes(1 << 20))
        await trio.sleep(0.05)
        for _ in range(link.MAX_QUEUED_BYTES >> 20):
            a.mesh.send(key, bytes(1 << 20))
        assert "behind in reading" in connection.reason
        await until(lambda: a.events[-1] == ("disconnected", key))


async def test_a_silent_peer_is_dropped_and_a_quiet_one_is_kept(nursery, logs, quick_ticks):
    a = Peer().start(nursery)
    quiet = Peer().start(nursery, a.address)
    await a.linked(quiet)
    before = list(quiet.events)
    async with by_hand(a):
        await until(lambda: len(a.mesh.links) == 1)
    await logged(logs, "it went silent")
    await trio.sleep(link.TICK_S * link.SILENT_TICKS)
    assert quiet.events == before


async def test_held_sockets_are_bounded_and_lock_nobody_out(nursery, logs, monkeypatch):
    monkeypatch.setattr(mesh, "MAX_HANDSHAKES", 3)
    monkeypatch.setattr(link, "TICK_S", 1000)
    a = Peer().start(nursery)
    async with contextlib.AsyncExitStack() as held:
        for _ in range(8):
            await held.enter_async_context(await trio.open_tcp_stream(a.address.host, a.address.port))
        await a.still_serves(nursery)
        assert len(a.mesh._handshakes) <= 3
    assert sum("handshakes at once" in str(entry.get("reason")) for entry in logs) == 1


def test_two_nodes_cannot_share_a_port():
    with listen(Address("127.0.0.1", 0), "p2p_listen") as first:
        taken = Address(*first.getsockname())
        with pytest.raises(ListenError, match=rf"{taken.port} is already in use; .* change p2p_listen"):
            listen(taken, "p2p_listen")


async def test_a_stock_libp2p_host_can_talk_to_a_node(nursery):
    import multiaddr
    from libp2p import new_host
    from libp2p.peer.peerinfo import info_from_p2p_addr

    a = Peer().start(nursery)
    host = new_host()
    async with host.run([]):
        info = info_from_p2p_addr(multiaddr.Multiaddr(a.address.multiaddr))
        await host.connect(info)
        stream = await host.new_stream(info.peer_id, [stack.PROTOCOL_ID])
        await stream.write(Hello(NETWORK).encode() + encode_frame(Kind.MESSAGE, b"from a host"))
        assert await stream.read(41) == Hello(NETWORK).encode()
        await until(lambda: a.messages == [b"from a host"])
        assert peer_id(a.events[0][1]) == str(host.get_id())


def test_making_a_home_imports_neither_libp2p_nor_fastapi():
    check = "import sys, refundnet.cli.commands.node; print(sorted({'libp2p', 'fastapi'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "[]"
