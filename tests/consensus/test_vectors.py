"""The formats hold still. After a deliberate change: python -m tests.consensus.test_vectors"""

import json
from hashlib import sha256
from pathlib import Path

import msgpack
from nacl.signing import VerifyKey

from refundnet_protocol import merkle
from refundnet_protocol.consensus.certificate import Certificate
from refundnet_protocol.consensus.commit import Link, first_checkpoint, next_checkpoint
from refundnet_protocol.consensus.commit_rule import decide
from refundnet_protocol.consensus.dag import Dag
from refundnet_protocol.consensus.linearizer import Linearizer
from refundnet_protocol.encoding import pack
from refundnet_protocol.gossip import messages
from refundnet_protocol.schema import codec
from refundnet_protocol.snapshots import pieces
from refundnet_protocol.snapshots.manifest import Manifest
from refundnet_protocol.store import MemoryStore
from tests.consensus.dags import KEYS, build, committee_of, make_block

PATH = Path(__file__).parents[2] / "protocol/vectors/consensus.json"


def make_vectors():
    committee = committee_of(4, network=sha256(b"an example network").digest(), version=1)
    blocks = build(committee, 5, "twin A1'; D2 <- A1' B1 C1 D1")
    names = {block.ref: name for name, block in blocks.items()}
    dag = Dag(committee)
    for block in blocks.values():
        dag.add(block)
    linearizer, checkpoint = Linearizer(dag), first_checkpoint(committee.network)
    commits, links, rows = [], [], []
    for decision in decide(dag, 1):
        commit, _ = linearizer.commit(decision.leader)
        link = Link(commit.digest, 0, merkle.EMPTY_ROOT, sha256(bytes([commit.height])).digest(), None)
        checkpoint = next_checkpoint(checkpoint, link)
        commits.append(commit)
        links.append(link)
        rows.append(
            {
                "vectors": {names[ref]: " ".join(map(str, linearizer.vectors[ref])) for ref in commit.blocks},
                "timestamp_ms": commit.timestamp_ms,
                "bytes": pack(commit).hex(),
                "changes_digest": link.changes_digest.hex(),
                "link": pack(link).hex(),
                "checkpoint": checkpoint.digest.hex(),
            }
        )
    parents = [blocks[f"{letter}5"] for letter in "ABC"]
    votes = [make_block(committee, author, 6, parents, vote=checkpoint) for author in range(3)]
    certificate = Certificate(tuple(block.header for block in votes))
    store = MemoryStore()
    for height, changes in enumerate(([(b"b", b"1"), (b"a", b"2")], [(b"a", None)], [(b"c", b"3")]), 1):
        store.apply(("example", key, value) for key, value in changes)
        store.apply(pieces.Cutter(store).add(height, [("example", changes)], cut=height > 1))
    encoded_pieces = (pieces.read_piece(store, 1), pieces.read_piece(store, 0))
    manifest = Manifest(
        commits[-1], pieces.read_chain(store), linearizer.frontier, tuple(sorted(linearizer.vectors.items()))
    )
    frames = [
        messages.Summary(0, 0, 0, 3, (5, 5, 5, 4), (0, 2)),
        messages.Blocks((blocks["A1"].raw,)),
        messages.FetchBlocks(0, (blocks["A1"].ref,)),
        messages.FetchRounds(0, (1, 1, 0, 1)),
        messages.FetchCommits(1),
        messages.Commits(tuple(commits), tuple(links), certificate),
        messages.FetchHandovers(0),
        messages.FetchSnapshot(),
        messages.FetchPieces(0, 2),
        messages.Pieces(2, encoded_pieces),
    ]
    return {
        "format": 1,
        "about": "Formats are in docs/protocol.md. The network and the changes' digests are arbitrary.",
        "network": committee.network.hex(),
        "validators": [{"seed": key.seed.hex(), "key": key.public.hex()} for key in KEYS[:4]],
        "blocks": {
            name: {"bytes": block.raw.hex(), "digest": block.digest.hex()} for name, block in blocks.items()
        },
        "commits": rows,
        "certificate": codec(Certificate).encode(certificate).hex(),
        "manifest": {"bytes": pack(manifest).hex(), "digest": manifest.digest.hex()},
        "frames": {type(message).__name__: messages.encode_message(message).hex() for message in frames},
    }


def test_the_published_vectors_are_what_this_release_makes():
    assert json.loads(PATH.read_text()) == make_vectors()


def test_the_published_vectors_follow_from_the_manual_alone():
    vectors = json.loads(PATH.read_text())
    network = bytes.fromhex(vectors["network"])

    def hashed(tag, data):
        return sha256(b"refundnet/" + tag + b"\0" + data).digest()

    for block in vectors["blocks"].values():
        header, body = msgpack.unpackb(bytes.fromhex(block["bytes"]))
        signed = network + msgpack.packb(header[:5])
        key = VerifyKey(bytes.fromhex(vectors["validators"][header[2]]["key"]))
        key.verify(b"refundnet/block/1\0" + signed, header[5])
        assert (hashed(b"block-body/1", body), hashed(b"block/1", signed).hex()) == (
            header[4],
            block["digest"],
        )
    checkpoint = network
    for height, commit in enumerate(vectors["commits"], 1):
        rest = [0, hashed(b"merkle/1", b""), bytes.fromhex(commit["changes_digest"]), None]
        link = [hashed(b"commit/1", bytes.fromhex(commit["bytes"])), *rest]
        checkpoint = hashed(b"checkpoint/1", msgpack.packb([height, checkpoint, *link]))
        assert checkpoint.hex() == commit["checkpoint"]
    assert [vote[3] for vote in msgpack.unpackb(bytes.fromhex(vectors["certificate"]))[0]] == [
        [3, checkpoint]
    ] * 3
    manifest = bytes.fromhex(vectors["manifest"]["bytes"])
    assert hashed(b"snapshot/1", manifest).hex() == vectors["manifest"]["digest"]
    _, (_, (last, first)) = msgpack.unpackb(bytes.fromhex(vectors["frames"]["Pieces"]))
    assert msgpack.unpackb(manifest)[1] == [2, hashed(b"piece/1", last)]
    assert msgpack.unpackb(last) == [1, hashed(b"piece/1", first), True, [["example", [[b"c", b"3"]]]]]
    assert msgpack.unpackb(first) == [0, bytes(32), True, [["example", [[b"a", None], [b"b", b"1"]]]]]


if __name__ == "__main__":
    PATH.write_text(json.dumps(make_vectors(), indent=1) + "\n")
