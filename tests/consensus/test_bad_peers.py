"""One replica, and a peer played by hand."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import MAX_PAYLOAD_BYTES, BlockRef, Checkpoint, Envelope
from refundnet_protocol.consensus.certificate import Certificate
from refundnet_protocol.encoding import pack, unpack
from refundnet_protocol.gossip import pool, serving, waiting
from refundnet_protocol.gossip.messages import (
    MAX_FRAME_BYTES,
    MAX_FRAME_SIGNED_BYTES,
    Answer,
    Blocks,
    FetchBlocks,
    FetchCommits,
    FetchHandovers,
    FetchPieces,
    FetchRounds,
    FetchSnapshot,
    Operations,
    RollAnswer,
    RollCall,
    Summary,
    decode_message,
    encode_message,
)
from refundnet_protocol.gossip.peers import Allowance
from refundnet_protocol.schema import codec
from refundnet_testnet.sim.cluster import make_genesis
from tests.consensus.dags import KEYS, build, committee_of, make_block
from tests.consensus.lone import GENESIS, OTHER, PEER, Lone, frame_of, push, sent
from tests.consensus.nets import POLICY, Net, make_operation

COMMITTEE = committee_of(4, GENESIS.network)
BLOCKS = build(COMMITTEE, 3, "twin B1'")
A1, B1, C1, D1, A2 = (BLOCKS[name] for name in ("A1", "B1", "C1", "D1", "A2"))
OPERATION = make_operation(GENESIS)
FORGED = OPERATION._replace(raw=OPERATION.raw[:-64] + bytes(64))


def with_header(block, **changes):
    return Blocks((codec(Envelope).encode(Envelope(block.header._replace(**changes), unpack(block.raw)[1])),))


def with_parents(round, *refs):
    return push(make_block(COMMITTEE, 0, round, [type("Parent", (), {"ref": ref}) for ref in refs]))


BAD = {
    "empty": (b"", "not valid msgpack"),
    "truncated": (encode_message(push(A1))[:-1], "not valid msgpack"),
    "deeply nested": (b"\x91" * 100_000, "not valid msgpack"),
    "oversized": (bytes(MAX_FRAME_BYTES + 1), "the limit is"),
    "not canonical": (b"\x92\xcc\x06\x91\x01", "canonical"),
    "unknown kind": (pack((99, ())), "no message of this protocol"),
    "a list as its kind": (pack(((1,), ())), "no message of this protocol"),
    "negative height": (pack((6, (-1,))), "first_height"),
    "too many blocks": (Blocks((b"x",) * 513), "1 to 512 items"),
    "short vector": (Summary(0, 0, 0, 0, (1,), ()), "4 validators"),
    "short vector in a request": (FetchRounds(0, (1,)), "4 validators"),
    "hears a stranger": (Summary(0, 0, 0, 0, (0,) * 4, (4,)), "does not exist"),
    "forged block": (with_header(A1, signature=bytes(64)), "not signed by validator 0"),
    "block under another's name": (with_header(A1, author=1), "not signed by validator 1"),
    "block of a stranger": (with_header(A1, author=4), "4 validators"),
    "block of round 0": (with_header(A1, round=0), "round"),
    "block of another network": (push(make_block(committee_of(4), 0, 1, [])), "for this network"),
    "swapped body": (Blocks((pack((unpack(A1.raw)[0], unpack(B1.raw)[1])),)), "body is not"),
    "too few parents": (with_parents(2, A1.ref, B1.ref), "needs 3"),
    "twins as parents": (with_parents(2, A1.ref, B1.ref, BLOCKS["B1'"].ref), "one per author"),
    "parent of its own round": (with_parents(2, A2.ref, B1.ref, C1.ref, D1.ref), "lower rounds"),
    "parent of a stranger": (with_parents(2, A1.ref, B1.ref, BlockRef(1, 7, bytes(32))), "not a validator"),
    "forged operation in a block": (push(make_block(COMMITTEE, 0, 1, [], [FORGED])), "signature"),
    "too many operations": (
        push(make_block(COMMITTEE, 0, 1, [], [OPERATION._replace(raw=b"x")] * 2049)),
        "0 to 2048",
    ),
    "too heavy a payload": (
        push(make_block(COMMITTEE, 0, 1, [], [*[make_operation(GENESIS, actions=256)] * 8, OPERATION])),
        "weigh more than 2048",
    ),
    "too big a payload": (
        push(make_block(COMMITTEE, 0, 1, [], [OPERATION._replace(raw=bytes(1025))] * 128)),
        "take more than",
    ),
    "too many bytes of operations": (Operations((bytes(1025),) * 1024), "take more than"),
    "too many bytes of blocks": (Blocks((bytes(2049),) * 512), "take more than"),
    "forged operation": (Operations((FORGED.raw,)), "signature"),
    "operation of another network": (Operations((make_operation(make_genesis(1, POLICY)).raw,)), "network"),
    "forged roll call": (RollCall(0, 1, bytes(16), 1, bytes(64)), "not signed by validator 1"),
    "roll call of a stranger": (RollCall(0, 9, bytes(16), 1, bytes(64)), "does not exist"),
    "forged answer": (RollAnswer(0, 3, bytes(16), 1, 1, 0, None, bytes(64)), "not signed by validator 1"),
}


@pytest.mark.parametrize(("message", "reason"), BAD.values(), ids=BAD)
def test_a_bad_frame_drops_its_sender_and_changes_nothing(message, reason):
    node = Lone(KEYS[3])
    output = node.hear(message, push(A1))
    assert [peer for peer, _ in output.drops] == [PEER]
    assert reason in output.drops[0][1]
    assert not output.writes and not node.parts.waiting.blocks and not node.parts.pool.entries
    assert node.hear(push(A1), peer=OTHER).writes


def test_a_forged_copy_of_a_pending_operation_is_not_taken_for_verified():
    node = Lone()
    node.hear(Operations((OPERATION.raw,)))
    assert node.hear(push(make_block(COMMITTEE, 0, 1, [], [FORGED]))).drops


_GOOD = [push(A1, A2), Summary(0, 0, 0, 5, (1,) * 4, (1,)), Operations((OPERATION.raw,))]
_GOOD += [FetchBlocks(0, (A1.ref,)), FetchRounds(0, (0,) * 4), FetchCommits(1)]


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(_GOOD), st.lists(st.tuples(st.integers(0, 999), st.binary(max_size=2)), max_size=3))
def test_no_damaged_frame_raises_or_stores_a_block_that_nobody_signed(message, edits):
    frame = encode_message(message)
    for at, replacement in edits:
        frame = frame[: at % len(frame)] + replacement + frame[at % len(frame) + 1 :] or b"\0"
    node = Lone(KEYS[3])
    node.hear(frame)
    node.hear(after_ms=1000)
    assert {raw for _, raw in archive.raw_blocks_from(node.store, 1)} <= {A1.raw}


def test_requests_for_the_largest_numbers_go_unanswered():
    most = 2**63 - 1
    requests = (
        FetchCommits(most),
        FetchCommits(0),
        FetchHandovers(most),
        FetchPieces(0, most),
        FetchPieces(most, 0),
        FetchSnapshot(),
        FetchRounds(0, (most,) * 4),
        FetchBlocks(most, (A1.ref,)),
    )
    output = Lone().hear(push(A1), *requests)
    assert not output.drops and not sent(output, Answer)


def test_twins_are_evidence_and_the_second_is_kept_only_when_a_block_refers_to_it():
    node, twin = Lone(), BLOCKS["B1'"]
    assert [event.name for event in node.hear(push(A1, B1, C1, twin)).events] == ["equivocation"]
    assert [each for _, each in archive.read_equivocations(node.store, 10)] == [(B1.header, twin.header)]
    assert twin.ref not in node.parts.dag.blocks
    child = make_block(COMMITTEE, 0, 2, [A1, twin, C1])
    node.hear(push(child))
    assert sent(node.hear(after_ms=50), FetchBlocks) == [FetchBlocks(0, (twin.ref,))]
    assert not node.hear(push(twin)).events
    assert {twin.ref, child.ref} <= set(node.parts.dag.blocks)


def test_a_liar_cannot_fill_the_disk_with_evidence_against_itself(monkeypatch):
    monkeypatch.setattr(archive, "MAX_EQUIVOCATIONS_PER_VALIDATOR", 2)
    node = Lone()
    for name, block in build(COMMITTEE, 4, "twin B1' B2' B3' B4' C4'").items():
        assert node.hear(push(block)).writes or name.endswith("'")
    evidence = archive.read_equivocations(node.store, 10)
    assert [(each.first.author, each.first.round) for _, each in evidence] == [(1, 1), (1, 2), (2, 4)]
    assert archive.read_equivocations(node.store, 1, after=evidence[0][0]) == evidence[1:2]


def test_what_belongs_to_another_dag_is_ignored_since_an_honest_peer_can_be_there():
    call, summary = RollCall(1, 9, bytes(16), 1, bytes(64)), Summary(1, 0, 0, 0, (7,), (0,))
    output = Lone(KEYS[3]).hear(with_header(A1, dag=1, author=9), call, summary, FetchRounds(1, (0,)))
    assert not output.drops and not output.writes


def test_liars_cannot_fill_a_slot_with_twins_but_an_honest_block_gets_any_that_it_needs():
    node = Lone()
    twins = [make_block(COMMITTEE, 1, 1, [], timestamp_ms=at) for at in range(20)]
    node.hear(push(A1, C1, D1, twins[0]))
    for round, twin in enumerate(twins[1:], 3):
        absent = [make_block(COMMITTEE, author, round - 1, []) for author in (0, 2, 3)]
        node.hear(push(make_block(COMMITTEE, 1, round, [twin, *absent]), twin))
    assert len(node.parts.dag.slot(1, 1)) == 4
    honest = make_block(COMMITTEE, 0, 2, [A1, twins[-1], C1])
    node.hear(push(honest, twins[-1]))
    assert honest.ref in node.parts.dag.blocks


def test_blocks_whose_parents_never_come_take_only_their_senders_share(monkeypatch):
    monkeypatch.setattr(waiting, "MAX_BLOCKS_PER_PEER", 5)
    node = Lone()
    node.hear(push(A2), peer=OTHER)
    for round in range(80, 2, -1):
        absent = [make_block(COMMITTEE, author, round - 1, []) for author in range(3)]
        node.hear(push(make_block(COMMITTEE, 3, round, absent)))
    assert sorted(ref.round for ref in node.parts.waiting.blocks) == [2, 3, 4, 5, 6, 7]
    assert len(node.parts.waiting.awaited) == 4 + 5 * 3


def test_operations_are_held_decoded_only_until_their_commit_and_in_few_waiting_blocks(monkeypatch):
    monkeypatch.setattr(waiting, "MAX_DECODED_BYTES", 1)
    node, rounds = Lone(), [[]]
    for round in range(1, 8):
        rounds.append(
            [
                make_block(COMMITTEE, at, round, rounds[-1], [make_operation(GENESIS)], 1000 * round)
                for at in range(4)
            ]
        )
    blocks = [block for round in rounds for block in round]
    node.hear(push(*blocks[4:]))
    assert sum(len(waiter.block.operations) for waiter in node.parts.waiting.blocks.values()) == 1
    node.hear(push(*blocks[:4]))
    for parts in (node.parts, Lone(store=node.store).parts):
        committed = parts.linearizer.vectors
        assert len(committed) == 17
        for block in blocks:
            # The first commit has no time to date a receipt with, so it judges nothing.
            is_judged = block.ref in committed and block.ref[:2] != (1, COMMITTEE.leader(1))
            assert bool(parts.ledger.judged(block.operations[0].id)) == is_judged
            assert parts.dag.blocks[block.ref].operations == (
                () if block.ref in committed else block.operations
            )


def test_a_flood_of_operations_takes_only_its_senders_share_and_waits_its_turn(monkeypatch):
    monkeypatch.setattr(pool, "MAX_BYTES_PER_PEER", 10_000)
    node = Lone()
    node.replica.receive(PEER, frame_of(Operations(tuple(make_operation(GENESIS).raw for _ in range(50)))), 0)
    node.replica.receive(OTHER, frame_of(Operations((OPERATION.raw,))), 0)
    assert len(node.parts.pool.entries) == 8 + 1
    assert [entry.source for entry in node.parts.pool.take(2, 10_000)] == [PEER, OTHER]


def test_an_answer_of_the_largest_blocks_is_one_that_a_peer_takes():
    node = Lone()
    twins = [
        make_block(COMMITTEE, 0, 1, [], [OPERATION._replace(raw=bytes([at]) * MAX_PAYLOAD_BYTES)])
        for at in range(20)
    ]
    node.store.apply(map(archive.write_block, twins))
    (answer,) = sent(node.hear(FetchRounds(0, (0,) * 4)), Blocks)
    assert MAX_FRAME_SIGNED_BYTES / 2 < sum(map(len, answer.blocks)) <= MAX_FRAME_SIGNED_BYTES


def test_a_flood_of_requests_uses_up_only_its_senders_allowance():
    node, request = Lone(), FetchBlocks(0, (A1.ref,))
    node.hear(push(A1))
    assert 900 < len(sent(node.hear(*[request] * 2000), Blocks)) <= 1024
    assert not sent(node.hear(request), Blocks)
    assert sent(node.hear(request, peer=OTHER), Blocks)
    assert sent(node.hear(request, after_ms=10), Blocks)


def test_answers_to_an_earlier_starts_roll_call_do_not_count():
    def answers_to(caller):
        call = sent(caller.first, RollCall)[0]
        return [sent(Lone(KEYS[author]).hear(call), RollAnswer)[0] for author in (1, 2)]

    earlier, later = Lone(KEYS[0]), Lone(KEYS[0], nonce=b"n" * 16)
    assert not sent(later.hear(*answers_to(earlier), after_ms=5000), Blocks)
    assert sent(later.hear(*answers_to(later)), Blocks)


def test_a_liars_high_round_in_a_roll_call_holds_nobody_up():
    net = Net(start=False)
    net.start()
    net.replica(3).parts.dag.highest_round = 200
    net.decide(0, [0, 1, 2])


def test_a_validators_votes_for_false_checkpoints_stop_nobody():
    net = Net()
    signer = net.replica(3).parts.signer
    sign = signer.sign
    signer.sign = lambda *block: sign(*block[:-1], Checkpoint(block[-1].height, bytes(32)))
    height = net.replica(0).ledger.judged(net.decide(0).id).height
    net.wait(lambda: net.status(0).certified_height >= height)


@pytest.fixture(scope="module")
def certified():
    net = Net()
    for _ in range(3):
        net.decide(0)
    return serving.certified_commits(net.machines[0].disk.store, FetchCommits(1), Allowance())


def with_votes(message, change):
    return message._replace(certificate=Certificate(change(message.certificate.votes)))


FALSE_COMMITS = {
    "too few votes": (lambda m: with_votes(m, lambda votes: votes[:2]), "needs 3"),
    "one voter twice": (lambda m: with_votes(m, lambda votes: (*votes[:2], votes[0])), "two votes"),
    "forged vote": (
        lambda m: with_votes(m, lambda votes: (*votes[:2], votes[2]._replace(signature=bytes(64)))),
        "not signed",
    ),
    "false link": (
        lambda m: m._replace(links=(m.links[0]._replace(log_root=bytes(32)), *m.links[1:])),
        "another checkpoint",
    ),
    "missing link": (lambda m: m._replace(links=m.links[:-1]), "not for the heights"),
    "false commit": (lambda m: m._replace(commits=(m.commits[0]._replace(timestamp_ms=1),)), "not the one"),
    "commit past the certificate": (
        lambda m: m._replace(commits=m.commits + m.commits[-1:]),
        "does not cover",
    ),
}


@pytest.mark.parametrize(("falsify", "reason"), FALSE_COMMITS.values(), ids=FALSE_COMMITS)
def test_false_certified_commits_drop_their_sender_and_another_peer_is_believed(certified, falsify, reason):
    node, ahead = Lone(), Summary(0, 0, 0, 50, (50,) * 4, ())
    for peer in (PEER, OTHER):
        assert sent(node.hear(ahead, peer=peer), FetchCommits) == [FetchCommits(1)]
    assert reason in node.hear(falsify(certified)).drops[0][1]
    assert not node.parts.catch_up.active
    assert sent(node.hear(certified, peer=OTHER), FetchBlocks)


def test_catching_up_moves_on_from_a_peer_that_withholds_the_blocks(certified):
    node = Lone()
    node.hear(Summary(0, 0, 0, 50, (50,) * 4, ()))
    node.hear(certified)
    sends = node.hear(after_ms=1000).sends
    assert [peer for peer, frame in sends if isinstance(decode_message(frame), FetchBlocks)] == [OTHER]
