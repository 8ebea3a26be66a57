"""The decoders that came with protocol version 2. Each target has the form of those in `targets.py`."""

import json
import shutil
import tempfile
from base64 import b64encode
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace

import trio
from trio.testing import MockClock

from refundnet import EncryptionKey
from refundnet.api.rendering import event_view
from refundnet.client import sealing
from refundnet.client.steps import Behind
from refundnet.client.verified import Verified
from refundnet.server.evidence.exchange import EvidenceExchange
from refundnet.server.storage import SqliteStore
from refundnet.server.storage.faults import StorageError
from refundnet.server.storage.rows import RowFile
from refundnet.server.transport.wire import LinkError
from refundnet.views.proofs import Proofs, ProvedEntry
from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.certificate import Attestation
from refundnet_protocol.consensus.handovers import Handover, read_handovers
from refundnet_protocol.consensus.log_tree import StoredTree, read_entries
from refundnet_protocol.encoding import Malformed, pack, unpack
from refundnet_protocol.gossip.messages import Support, encode_message
from refundnet_protocol.hashing import tagged
from refundnet_protocol.ledger.actions import ACTIONS_BY_NAME
from refundnet_protocol.ledger.cases.actions import AddEvidence
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.records import SealedFile
from refundnet_protocol.ledger.envelope import Carrier, Keyed
from refundnet_protocol.ledger.log import encode_entry
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.ledger.payments.authority import DeclarePurchase
from refundnet_protocol.operation import read_operation, sign_operation, verify_operation
from refundnet_protocol.schema import codec
from refundnet_protocol.signatures import SIGNATURE_BYTES
from refundnet_protocol.snapshots.manifest import attestation_covering
from refundnet_protocol.versions import NEWEST_RULES
from refundnet_testnet.sim.cluster import node_key
from refundnet_testnet.workload import draw_policy
from refundnet_testnet.workload.solo import Solo, run_solo
from tests.consensus.lone import Lone
from tests.consensus.nets import AGENT, OFTEN, Net
from tests.formats.actions import PATH as VECTORS
from tests.ledger.world import World

_CASE, _GIVER, _SECRET = bytes(32), EncryptionKey(bytes(32)), b"The parcel was left in the rain."
_SCRATCH = tempfile.TemporaryDirectory()


def actions():
    """Any operation of the newest version, by any key of an account, with actions known or not."""
    history = run_solo(next(seed for seed in range(100) if draw_policy(seed).appeal_window_ms), 40_000)
    solo, genesis = Solo(history.genesis), history.genesis
    # Stopped early, so that cases, requests and payments are still open.
    for commit in history.commits[:160]:
        (block,) = commit.blocks
        solo.commit(list(block.operations), block.timestamp_ms)
    height = solo.ledger.height

    def run(data):
        try:
            operation = read_operation(data + bytes(SIGNATURE_BYTES), genesis.network, NEWEST_RULES)
        except Malformed:
            return
        with suppress(Malformed):
            verify_operation(operation)
        fresh = Ledger(genesis, solo.store)
        keyed = tuple(Keyed(f"new {key}", action) for key, action in operation.actions)
        operation = operation._replace(id=bytes(32), epoch=fresh.epoch, seen=0, actions=keyed)
        now_ms = fresh.state.timestamp_ms
        done = fresh.execute(height + 1, now_ms, bytes(32), 0, [Carrier(0, 0, (0,), [operation])])
        later = fresh.execute(height + 2, now_ms + 60_000, bytes(32), 0, [], {0: now_ms + 60_000})
        for entry in (*done.entries, *later.entries):
            event_view(fresh.state, entry)

    by_kind = {}
    for each in sorted(history.sent.values(), key=lambda each: abs(each.seen - height)):
        by_kind.setdefault((type(each.actions[-1].action), bool(each.signing_key)), []).append(each)
    seeds = [each.raw[:-SIGNATURE_BYTES] for same in by_kind.values() for each in same[:3]]
    # The published examples have every action and every field, whichever stories were drawn.
    published = json.loads(VECTORS.read_text())
    assert published["actions"].keys() == ACTIONS_BY_NAME.keys()
    for action in published["actions"].values():
        for example in action["examples"]:
            raw = bytes.fromhex(example["operation"])[:-SIGNATURE_BYTES]
            seeds.append(raw.replace(bytes.fromhex(published["network"]), genesis.network))
    return seeds, run


def support():
    """Any announcement of versions that a validator could sign."""

    def run(data):
        node = Lone(node_key(0))
        with suppress(ValueError, TypeError):
            said = codec(Support).check((*unpack(data), bytes(SIGNATURE_BYTES)))
            message = tagged(b"support/1", node.parts.committee.network + pack(said[:-1]))
            data = encode_message(said._replace(signature=node_key(1).sign(message)))
        for after_ms in (10, 2000):
            node.hear(data, after_ms=after_ms)
        node.replica.status(node.now_ms)

    return [pack((0, 1, version, height)) for version in (2, 3) for height in (0, 9)], run


class _Link:
    """Both ends of a link to one peer, and the mesh that holds it."""

    key, dialed, queued_bytes, newest_version = bytes(32), True, 0, NEWEST_RULES.version
    caller = SimpleNamespace(client="127.0.0.1")

    def __init__(self):
        self.links, self.sent = {self.key: self}, []

    def send(self, key, body, kind):
        self.sent.append(unpack(body))


def evidence():
    """Any frame about evidence. A node keeps and gives only the piece whose hash the ledger holds."""
    world = World()
    case = world.do("buyer", Dispute(world.trade("buyer", "seller", 1))).detail.case
    sealed = sealing.encrypt(_SECRET, case, _GIVER)
    item = world.do("buyer", AddEvidence(case, sha256(_SECRET).digest(), "", sealed.file)).sequence
    runtime = SimpleNamespace(
        settings=SimpleNamespace(evidence_mib=8, client_evidence_mib=1),
        readable=world,
        replica=world,
        is_validator=lambda key: False,
    )
    verbs = ("find", "find_among_peers", "keep", "yes", "no")
    seeds = [pack((verb, 1, 1, item, 0, sealed.pieces[0] * (verb == "keep"))) for verb in verbs]

    async def wait_for_height(height, timeout_s):
        return False

    async def hear(frames, folder):
        link = _Link()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(EvidenceExchange(runtime, folder, wait_for_height).run, link)
            for frame in frames:
                await trio.sleep(1)
                with suppress(LinkError):
                    link.on_evidence(link, frame)
            await trio.sleep(1)
            nursery.cancel_scope.cancel()
        assert {message[-1] for message in link.sent} <= {b"", *sealed.pieces}
        assert {file.read_bytes() for file in folder.glob("[0-9]*")} <= set(sealed.pieces)
        return link.sent

    def run(data):
        with tempfile.TemporaryDirectory() as folder:
            return trio.run(hear, [data, seeds[0]], Path(folder), clock=MockClock(autojump_threshold=0.005))

    return seeds, run


def sealed_files():
    """Any pieces, box and reader's key. Only the true file may open."""
    sealed, file_hash = sealing.encrypt(_SECRET, _CASE, _GIVER), sha256(_SECRET).digest()
    box = sealing.seal_key(sealed.file_key, _CASE, sealed.file, _GIVER.public)
    shape = codec(SealedFile).to_wire(sealed.file)

    def run(data):
        try:
            pieces, boxes, file, reader = unpack(data)
            file = codec(SealedFile).check(file)
        except (ValueError, TypeError):
            return
        # The API's decoder and the ledger see to these types, and to the length of a published key.
        parts = (*pieces, *boxes, reader) if type(pieces) is type(boxes) is tuple else (None,)
        if any(type(each) is not bytes for each in parts) or len(reader) != len(_GIVER.public):
            return
        for key in (sealed.file_key, *sealing.open_keys(boxes, _CASE, file, [_GIVER])):
            assert key == sealed.file_key and sealing.decrypt(pieces, key, file_hash) in (None, _SECRET)
        sealing.seal_key(sealed.file_key, _CASE, file, reader)

    readers, boxes = (_GIVER.public, bytes(32)), ([box], [box[::-1], box])
    return [pack((sealed.pieces, each, shape, reader)) for reader in readers for each in boxes], run


def _worked_net():
    net = Net(1, followers=1, policy=OFTEN)
    # These write enough rows for a piece to be compressed.
    purchases = [Keyed(str(at), DeclarePurchase(str(at), "credit", 1, (AGENT.public,))) for at in range(16)]
    envelope = {"nonce": bytes(16), "epoch": 0, "seen": 0, "actions": purchases}
    net.machines[0].submit([sign_operation(AGENT, net.genesis.network, **envelope)])
    net.work(12, node=0)
    net.change([0, 1], through=0)
    net.work(12, node=0)
    net.clock.run_for(2000)
    return net


def proofs():
    """Any answer to a light client's request for proofs. It takes only what the log holds."""
    net = _worked_net()
    store, network = net.store(0), net.genesis.network
    attestation = attestation_covering(store, network, archive.certified_height(store))
    log = read_entries(store, 0, attestation.links[0].log_length)
    paths = [b"".join(StoredTree(store).path(at, len(log))) for at in range(len(log))]
    handovers = [codec(Handover).encode(each) for each in read_handovers(store, 0, 1)]
    entries = [pair for pair in zip(log, paths, strict=True) if b"vote_for_change" in pair[0]]
    true = (handovers, codec(Attestation).encode(attestation), paths[:1], entries)

    def text(data):
        return None if data is None else b64encode(data).decode()

    def run(data):
        try:
            handovers, attestation, paths, entries, changes, more = unpack(data)
            answer = Proofs(
                handovers=tuple(b64encode(each).decode() for each in handovers),
                attestation=text(attestation),
                paths=tuple(b64encode(each).decode() for each in paths),
                entries=tuple(ProvedEntry(*(b64encode(each).decode() for each in pair)) for pair in entries),
                changes=text(changes),
                more=bool(more),
            )
        except (ValueError, TypeError):
            return None
        with suppress(Malformed, Behind):
            items, _ = Verified(net.genesis).take(answer, log[:1], 0)
            assert all(encode_entry(each.entry) in log for each in items)
            return items
        return None

    seeds = [pack((*true, changes, more)) for changes in (None, pack(())) for more in (False, True)]
    assert run(seeds[0]), "the true answer must be taken"
    return seeds, run


def stored_rows():
    """Any content under a right checksum, in a pack, a record of the journal or a compressed piece."""
    net = _worked_net()
    true, trial = (Path(tempfile.mkdtemp(dir=_SCRATCH.name), "node.db") for _ in range(2))
    owner = net.genesis.network, node_key(0).public
    writes = [(table, *row) for table, rows in net.store(0).tables.items() for row in rows.items()]
    with closing(SqliteStore(true, *owner)) as store:
        store.commit(writes)
        store.settle()
        store.commit([("local_sample", b"key", b"value"), ("local_sample", b"gone", None)])
    with closing(RowFile(true, *owner)) as file:
        own = [each for each in file.tables() if each.startswith(("store_j", "store_p", "store_s"))]
        rows = [(table, *row) for table in own for row in file.scan(table, b"", None, 2)]
    assert len({table for table, _, _ in rows}) >= 3

    def run(data):
        try:
            place, value = unpack(data)
            table, key, _ = rows[place]
        except (ValueError, TypeError, IndexError):
            return
        shutil.copy(true, trial)
        with closing(RowFile(trial, *owner)) as file:
            file.commit({table: {key: pack(value)}}, sync=False)
        with suppress(StorageError), closing(SqliteStore.read_only(trial)) as store:
            for table in store.tables():
                found = store.scan(table, b"", None, 100)
                values = store.get_many(table, [key for key, _ in found])
                assert {type(each) for each in (*values, *dict(found))} <= {bytes, type(None)}
            store.check()

    return [pack((place, unpack(value))) for place, (_, _, value) in enumerate(rows)], run


TARGETS = (actions, support, evidence, sealed_files, proofs, stored_rows)
