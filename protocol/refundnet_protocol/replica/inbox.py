"""What a replica does with each message from a peer. `Malformed` from here means: drop that peer."""

from refundnet_protocol.consensus.block import ref_of
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.gossip import serving
from refundnet_protocol.gossip.messages import (
    Blocks,
    Commits,
    FetchBlocks,
    FetchCommits,
    FetchRounds,
    Message,
    Operations,
    RollAnswer,
    RollCall,
    Summary,
)
from refundnet_protocol.gossip.peers import Peer
from refundnet_protocol.ledger.machine import Standing
from refundnet_protocol.operation import decode_operation
from refundnet_protocol.replica.output import Event, Output
from refundnet_protocol.replica.parts import Parts


def handle(parts: Parts, peer: Peer, message: Message, output: Output, now_ms: int) -> None:
    match message:
        case Blocks():
            for raw in message.blocks:
                block = parts.intake.receive(raw, peer.key, now_ms)
                if block and block.author == parts.author:
                    _shown_own_block(parts, block.round, output)
        case Summary():
            _check_vector(parts, message)
            if any(author >= parts.committee.size for author in message.hears):
                raise Malformed("the summary names a validator that does not exist")
            parts.fetcher.note_summary(peer, message, now_ms)
        case Operations():
            _take_operations(parts, peer, message)
        case Commits():
            parts.catch_up.receive(peer, message)
        case FetchBlocks() | FetchRounds() | FetchCommits():
            _serve(parts, peer, message, now_ms)
        case RollCall():
            if peer.allowance.admit(now_ms):
                parts.roll_calls.receive_call(peer, message)
        case RollAnswer():
            header = parts.roll_calls.receive_answer(message)
            if header and parts.signer:
                ref, dag = ref_of(parts.committee.network, header), parts.dag
                if ref.round > parts.signer.last_round or (ref.round > dag.floor and ref not in dag.blocks):
                    _shown_own_block(parts, ref.round, output)


def _shown_own_block(parts: Parts, round: int, output: Output) -> None:
    if parts.signer and parts.signer.shown_own_block(round):
        output.events.append(Event("own_block_not_in_log", {"round": round}, warning=True))


def _check_vector(parts: Parts, message: Summary | FetchRounds) -> None:
    committee = parts.committee
    if message.dag != committee.dag or len(message.vector) != committee.size:
        raise Malformed(
            f"the vector is not one of DAG {committee.dag}, which has {committee.size} validators"
        )


def _take_operations(parts: Parts, peer: Peer, message: Operations) -> None:
    pool = parts.pool
    for raw in message.operations:
        operation = decode_operation(raw, parts.committee.network)
        if operation.id in pool.entries:
            continue
        # The rest is let go in silence: the sender may be behind us or ahead, and it will try again.
        standing = parts.ledger.standing(operation)
        if standing in (Standing.READY, Standing.EARLY) and pool.has_room(operation, peer.key, standing):
            pool.verify(operation)
            pool.add(operation, peer.key, standing)


def _serve(parts: Parts, peer: Peer, request: FetchBlocks | FetchRounds | FetchCommits, now_ms: int) -> None:
    if not peer.allowance.admit(now_ms):
        return
    answer: Message | None
    match request:
        case FetchBlocks():
            answer = serving.blocks_by_ref(parts.store, request, peer.allowance)
        case FetchRounds():
            _check_vector(parts, request)
            answer = serving.blocks_by_round(parts.store, request, peer.allowance)
        case FetchCommits():
            answer = serving.certified_commits(parts.store, request, peer.allowance)
    if answer:
        parts.peers.send([peer], answer)
