"""Our decoders, with what lies behind them. A target gives its seeds, and a function that must not raise."""

import io
import json
import zipfile
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from refundnet.api.rendering import event_view
from refundnet.files.genesis import load_genesis
from refundnet.packs import FalsePack, container, verify_pack
from refundnet_protocol.consensus.block import Header, open_envelope
from refundnet_protocol.consensus.commit import Checkpoint
from refundnet_protocol.encoding import Malformed, pack, unpack
from refundnet_protocol.gossip.messages import (
    Blocks,
    Handovers,
    Pieces,
    Summary,
    decode_message,
    encode_message,
)
from refundnet_protocol.hashing import digest, tagged
from refundnet_protocol.ledger.envelope import Carrier, Keyed
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.operation import decode_operation
from refundnet_protocol.schema import codec
from refundnet_protocol.signatures import SIGNATURE_BYTES
from refundnet_protocol.snapshots.manifest import Snapshot
from refundnet_protocol.snapshots.pieces import Piece
from refundnet_protocol.store import MemoryStore
from refundnet_testnet.sim.cluster import node_key
from refundnet_testnet.sim.run import Run
from refundnet_testnet.sim.scenario import draw_scenario
from tests.consensus.lone import Lone
from tests.consensus.nets import OFTEN, Net
from tests.fuzz import version_2

RELEASED = Path(__file__).parents[1] / "formats/released"


@cache
def _story():
    """A network that works, changes a validator and restores a node. Gives an early disk, and every frame."""
    net = Net(4, followers=1, policy=OFTEN, keep_ms=0)
    net.work(3, node=4)
    early = net.store(0).copy()
    net.outputs.clear()
    net.work(3, node=4)
    net.restart(2)
    net.change([0, 1, 2, 4], through=0)
    net.work(8)
    before_wipe = len(net.outputs)
    net.wipe(3)
    net.wait_ready([3])
    frames = [frame for _, output in net.outputs for _, frame in output.sends]
    wiped = node_key(3).public
    restoring = [
        frame for _, output in net.outputs[before_wipe:] for to, frame in output.sends if to == wiped
    ]
    return net.genesis, early, list(dict.fromkeys(frames)), restoring


def _a_few_of_each(items, kind, most):
    found = {}
    for item in items:
        found.setdefault(kind(item), []).append(item)
    return [item for same in found.values() for item in same[:most]]


def _play(node, frames):
    for frame in frames:
        node.hear(frame, after_ms=10)
    for _ in range(2):
        node.hear(after_ms=600)


def frames():
    """Any frame, to a validator that has some history."""
    genesis, early, sent, _ = _story()

    def run(data):
        _play(Lone(node_key(0), early.copy(), genesis=genesis), [data, data])

    return _a_few_of_each(sent, lambda frame: frame[1], 8), run


def blocks():
    """Any block that a validator could sign, among honest ones."""
    genesis, early, sent, _ = _story()
    messages = (message for message in map(decode_message, sent) if isinstance(message, Blocks))
    honest = list(dict.fromkeys(raw for message in messages for raw in message.blocks))[:16]
    envelopes = [open_envelope(genesis.network, raw)[1] for raw in honest]

    def run(data):
        try:
            fields, added, body = unpack(data)
            header = codec(Header).check((*fields, digest(b"block-body/1", pack(body)), bytes(64), *added))
            signature = node_key(1).sign(tagged(b"block/1", header.signed_bytes(genesis.network)))
            raw = pack((codec(Header).to_wire(header._replace(signature=signature)), pack(body)))
        except (ValueError, TypeError):
            raw = data
        pushes = [Blocks((raw,)), Blocks(tuple(honest))]
        _play(Lone(node_key(0), early.copy(), genesis=genesis), map(encode_message, pushes))

    seeds = [
        pack(((h.dag, h.round, 1, Checkpoint(*h.vote)), (h.version,), unpack(body)))
        for h, body in envelopes
        if h.author == 1
    ]
    return seeds + honest[:2], run


def operations():
    """Any operation that an agent could sign, run on a ledger that has every kind of record, and shown."""
    simulation = Run(draw_scenario(1, 1))
    assert not simulation.play().violations
    genesis, commits = simulation.history.genesis, simulation.history.commits
    judged = [commit for commit in commits if commit.judged]
    # Stopped halfway, so that cases, threads and payments are still open.
    store, halfway = MemoryStore(), judged[len(judged) // 2].height
    ledger = Ledger(genesis, store)
    for commit in commits[:halfway]:
        carried = [Carrier(0, 0, (0,), block.operations) for block in commit.blocks]
        ledger.execute(commit.height, commit.timestamp_ms, bytes(32), 0, carried)
        store.apply(ledger.take_writes())

    def run(data):
        try:
            operation = decode_operation(data + bytes(SIGNATURE_BYTES), genesis.network)
        except Malformed:
            return
        fresh = Ledger(genesis, store)
        actions = tuple(Keyed(f"new {key}", action) for key, action in operation.actions)
        operation = operation._replace(id=bytes(32), epoch=fresh.epoch, seen=0, actions=actions)
        now_ms = fresh.state.timestamp_ms
        execution = fresh.execute(halfway + 1, now_ms, bytes(32), 0, [Carrier(0, 0, (0,), [operation])])
        for entry in execution.entries:
            event_view(fresh.state, entry)
        fresh.execute(halfway + 2, now_ms + 60_000, bytes(32), 0, [])

    sent = sorted(simulation.history.sent.values(), key=lambda each: abs(each.seen - halfway))
    seeds = _a_few_of_each(sent, lambda each: type(each.actions[-1].action), 6)
    return [each.raw[:-SIGNATURE_BYTES] for each in seeds], run


def snapshots():
    """Any frame, in the place of a true one, to an empty node that is taking a snapshot."""
    genesis, _, _, restoring = _story()
    kinds = (Summary, Handovers, Snapshot, Pieces)
    true = [frame for frame in restoring if isinstance(decode_message(frame), kinds)]
    true = sorted(
        _a_few_of_each(true, lambda frame: frame[1], 1), key=lambda f: kinds.index(type(decode_message(f)))
    )
    node = Lone(genesis=genesis)
    _play(node, true)
    assert node.replica.ledger.height, "the true frames must restore a node"

    def run(data):
        with suppress(Malformed):
            codec(Piece).decode(data)
        _play(Lone(genesis=genesis), [data if frame[1:2] == data[1:2] else frame for frame in true])

    return [*true, *decode_message(true[-1]).pieces], run


def packs():
    """Any file; or any members, with the manifest's hashes made right. Only a true pack may verify."""
    files = sorted(RELEASED.glob("*/packs/*.zip"))
    networks = {file.parent: load_genesis(file.with_name("genesis.json")) for file in files}
    true = [file.read_bytes() for file in files]
    verified = [verify_pack(file.read_bytes(), networks[file.parent]) for file in files]

    def members_of(data):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return [archive.read(name) for name in container.MEMBERS]

    def run(data):
        with suppress(ValueError, TypeError, RecursionError):
            members = dict(zip(container.MEMBERS, unpack(data), strict=True))
            hashes = {name: sha256(members[name]).hexdigest() for name in container.MEMBERS[1:]}
            manifest = {**json.loads(members[container.MANIFEST]), "sha256": hashes}
            members[container.MANIFEST] = json.dumps(manifest, indent=2).encode() + b"\n"
            data = container.write_zip(members)
        for genesis in networks.values():
            with suppress(FalsePack):
                assert verify_pack(data, genesis) in verified

    return [*true, *(pack(members_of(data)) for data in true)], run


TARGETS = {each.__name__: each for each in (frames, blocks, operations, snapshots, packs, *version_2.TARGETS)}
