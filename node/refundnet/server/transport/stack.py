"""One libp2p stream over one TCP socket: multistream-select, Noise, yamux, multistream-select.

This is the only module that imports py-libp2p. It stacks the library's layers itself, per connection,
and leaves out its `Swarm` and host. On the wire it is any libp2p node. What it gains is that every
task of a connection runs in that connection's nursery, so an error in one ends that connection and
nothing else, and that closing never waits on the peer. There is also no plaintext fallback, dial
blocklist, port sharing, DNS client or discovery service to switch off.
"""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import trio
from libp2p.crypto import ed25519, x25519
from libp2p.protocol_muxer.multiselect import Multiselect
from libp2p.protocol_muxer.multiselect_client import MultiselectClient
from libp2p.protocol_muxer.multiselect_communicator import MultiselectCommunicator
from libp2p.security.noise import transport as noise
from libp2p.stream_muxer.yamux import yamux

from refundnet.server.transport.wire import LinkError, Wire
from refundnet.web.addresses import key_of_peer_id

PROTOCOL_ID = "/refundnet/1"
WINDOW_BYTES = 2 << 20
HANDSHAKE_BYTES = 16 << 10
MAX_OTHER_STREAMS = 16

# The library logs a peer's text unescaped, and only about errors that it also raises.
logging.getLogger("libp2p").setLevel(logging.CRITICAL + 1)


class Identity:
    """The node's Ed25519 key as its libp2p identity. Noise proves it to each peer, for that connection."""

    def __init__(self, seed: bytes) -> None:
        pair = ed25519.create_new_key_pair(seed)
        self.key: bytes = pair.public_key.to_bytes()
        self._noise = noise.Transport(pair, noise_privkey=x25519.create_new_key_pair().private_key)

    async def secure(self, wire: Wire, *, dialed: bool) -> Any:
        await _agree_on(noise.PROTOCOL_ID, wire, dialed=dialed)
        if dialed:
            return await self._noise.secure_outbound(wire, None)
        return await self._noise.secure_inbound(wire)


class _FixedWindow:
    """`YamuxStream.read` would answer every read with a window update, and grow the window to 16 MB."""

    def __init__(self, muxed: Any) -> None:
        self._muxed = muxed
        self.write = muxed.write

    async def read(self, most_bytes: int = -1) -> bytes:
        data: bytes = await self._muxed.conn.read_stream(self._muxed.stream_id, most_bytes)
        return data


class Stream:
    """Bytes to and from the holder of `key`."""

    def __init__(self, key: bytes, wire: Wire, muxed: Any) -> None:
        self.key = key
        self._wire = wire
        self._muxed = muxed
        # The first read widens the window from yamux's default.
        self._owed_bytes: int = WINDOW_BYTES - yamux.DEFAULT_WINDOW_SIZE

    async def read(self) -> bytes:
        """All that has arrived, which may end in the middle of what the peer wrote."""
        if self._owed_bytes >= WINDOW_BYTES // 4:
            owed_bytes, self._owed_bytes = self._owed_bytes, 0
            await self._muxed.send_window_update(owed_bytes)
        data = await _FixedWindow(self._muxed).read()
        self._owed_bytes += len(data)
        self._wire.allow(2 * WINDOW_BYTES)
        return data

    async def write(self, data: bytes) -> None:
        await self._muxed.write(data)


@asynccontextmanager
async def open_stream(identity: Identity, wire: Wire, *, dialed: bool) -> AsyncIterator[Stream]:
    """Raises whatever the library does: a caller must take any `Exception` as the connection's end."""
    wire.allow(HANDSHAKE_BYTES)
    secured = await identity.secure(wire, dialed=dialed)
    remote = secured.get_remote_peer()
    try:
        key = key_of_peer_id(remote.to_bytes())
    except ValueError:
        raise LinkError("its libp2p identity is not an Ed25519 key") from None
    await _agree_on(yamux.PROTOCOL_ID, secured, dialed=dialed)
    muxer = yamux.Yamux(secured, remote, is_initiator=dialed)
    offer, offered = trio.open_memory_channel[Any](1)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(muxer.start)
        nursery.start_soon(_accept_streams, muxer, None if dialed else offer)
        if dialed:
            muxed = await muxer.open_stream()
            await _agree_on(PROTOCOL_ID, _FixedWindow(muxed), dialed=True)
        else:
            muxed = await offered.receive()
        wire.allow(2 * WINDOW_BYTES)
        yield Stream(key, wire, muxed)
        nursery.cancel_scope.cancel()


async def _accept_streams(muxer: Any, offer: trio.MemorySendChannel[Any] | None) -> None:
    """Offers the first stream that asks for our protocol. Stock hosts open others too, such as identify."""

    async def answer(muxed: Any) -> None:
        nonlocal offer
        if offer is not None and await _asks_for_us(muxed) and offer is not None:
            offer.send_nowait(muxed)
            offer = None
        else:
            muxer.stream_buffers.get(muxed.stream_id, bytearray()).clear()
            await muxed.reset()

    async with trio.open_nursery() as nursery:
        for _ in range(MAX_OTHER_STREAMS + 1):
            nursery.start_soon(answer, await muxer.accept_stream())
        await muxer.accept_stream()
        raise LinkError(f"it opened more than {MAX_OTHER_STREAMS} streams of other protocols")


async def _asks_for_us(muxed: Any) -> bool:
    try:
        await _agree_on(PROTOCOL_ID, _FixedWindow(muxed), dialed=False)
    except Exception:
        return False
    return True


async def _agree_on(protocol: str, connection: Any, *, dialed: bool) -> None:
    communicator = MultiselectCommunicator(connection)
    if dialed:
        await MultiselectClient().select_one_of([protocol], communicator)
    else:
        await Multiselect({protocol: None}).negotiate(communicator)
