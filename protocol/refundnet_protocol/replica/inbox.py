"""What a replica does with each message from a peer. `Malformed` from here means: drop that peer."""

from refundnet_protocol.consensus.block import ref_of
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.gossip import serving
from refundnet_protocol.gossip.messages import (
    MAX_FRAME_SIGNED_BYTES,
    Blocks,
    Commits,
    FetchRounds,
    Handovers,
    Message,
    Operations,
    Pieces,
    Request,
    RollAnswer,
    RollCall,
    Summary,
    Support,
)
from refundnet_protocol.gossip.peers import Peer
from refundnet_protocol.ledger.machine import Standing
from refundnet_protocol.operation import read_operation, verify_operation
from refundnet_protocol.replica import maintenance
from refundnet_protocol.replica.output import Event, Output
from refundnet_protocol.replica.parts import Parts
from refundnet_protocol.snapshots.manifest import Snapshot
from refundnet_protocol.versions import rules_of


def handle(parts: Parts, peer: Peer, message: Message, output: Output, now_ms: int) -> None:
    match message:
        case Summary():
            _take_summary(parts, peer, message, now_ms)
        case Pieces():
            parts.restorer.receive_pieces(peer, message, parts.seams.frame_pieces)
        case Blocks() | Operations() | Commits() | RollCall() | RollAnswer() if (
            parts.restorer.download or parts.needs_upgrade
        ):
            pass
        case Blocks():
            _take_blocks(parts, peer, message, output, now_ms)
        case Operations():
            _take_operations(parts, peer, message)
        case Commits() if parts.ancestry.awaits(peer, message):
            if parts.ancestry.receive(peer, message, parts.certifier.latest.height):
                parts.fetcher.compare_all(now_ms)
        case Commits():
            parts.catch_up.receive(peer, message)
            parts.intake.follow_floors(now_ms)
        case Handovers():
            _take_handovers(parts, message, output, now_ms)
        case Snapshot():
            if parts.restorer.receive_snapshot(peer, message, now_ms):
                output.events.append(Event("fetching_snapshot", {"height": message.height}))
        case Support():
            parts.supporters.receive(peer, message, now_ms)
        case RollCall():
            if message.dag == parts.committee.dag and peer.allowance.admit(now_ms):
                parts.roll_calls.receive_call(peer, message, now_ms)
        case RollAnswer():
            header = parts.roll_calls.receive_answer(message) if message.dag == parts.committee.dag else None
            if header and parts.signer:
                ref, dag = ref_of(parts.committee.network, header), parts.dag
                if ref.round > parts.signer.last_round or (ref.round > dag.floor and ref not in dag.blocks):
                    _shown_own_block(parts, ref.round, output)
        case _:
            _serve(parts, peer, message, now_ms)


def _take_summary(parts: Parts, peer: Peer, summary: Summary, now_ms: int) -> None:
    _check_vector(parts, summary)
    if any(author >= len(summary.vector) for author in summary.hears):
        raise Malformed("the summary names a validator that does not exist")
    if peer.claims and peer.claims.dag < summary.dag == parts.committee.dag:
        # The peer has just reached our DAG. It ignored our roll call while it was in the one before.
        parts.roll_calls.call_again(now_ms)
    parts.fetcher.note_summary(peer, summary, now_ms)


def _take_blocks(parts: Parts, peer: Peer, message: Blocks, output: Output, now_ms: int) -> None:
    if sum(map(len, message.blocks)) > MAX_FRAME_SIGNED_BYTES:
        raise Malformed(f"the frame's blocks take more than {MAX_FRAME_SIGNED_BYTES} bytes")
    for raw in message.blocks:
        block = parts.intake.receive(raw, peer.key, now_ms)
        # A block that the peer's summary already showed was fetched, and may be of any age.
        if block and peer.summary and block.round > peer.summary.vector[block.author]:
            parts.skews.note(block, now_ms)
        if block and parts.signer and block.author == parts.author:
            parts.signer.check_for_second_node(block)
            _shown_own_block(parts, block.round, output)


def _take_handovers(parts: Parts, message: Handovers, output: Output, now_ms: int) -> None:
    known = parts.succession.latest_dag
    try:
        for handover in message.handovers:
            if handover.attestation.dag == parts.succession.latest_dag:
                parts.succession.extend(handover)
                output.writes += parts.restorer.note_retired(handover.attestation.dag)
                if handover.attestation.dag == parts.committee.dag:
                    parts.catch_up.forget_plan()
    finally:
        if parts.succession.latest_dag > known:
            output.events.append(maintenance.new_validators(parts))
            parts.fetcher.compare_all(now_ms)


def _shown_own_block(parts: Parts, round: int, output: Output) -> None:
    if parts.signer and parts.signer.shown_own_block(round):
        output.events.append(Event("own_block_not_in_log", {"round": round}, warning=True))


def _check_vector(parts: Parts, message: Summary | FetchRounds) -> None:
    committee = parts.committee
    if message.dag == committee.dag and len(message.vector) != committee.size:
        raise Malformed(
            f"the vector is not one of DAG {committee.dag}, which has {committee.size} validators"
        )


def _take_operations(parts: Parts, peer: Peer, message: Operations) -> None:
    if sum(map(len, message.operations)) > MAX_FRAME_SIGNED_BYTES:
        raise Malformed(f"the frame's operations take more than {MAX_FRAME_SIGNED_BYTES} bytes")
    pool = parts.pool
    for raw in message.operations:
        try:
            operation = read_operation(raw, parts.committee.network, parts.committee.rules)
        except Malformed:
            # It is no fault if the peer has switched before us, and its version takes the operation.
            read_operation(raw, parts.committee.network, rules_of(peer.newest_version))
            continue
        if operation.id in pool.entries or not parts.ledger.admits(operation.signer):
            continue
        if not parts.ledger.knows_key(operation):
            continue
        # An operation that we cannot take is ignored, and its sender is not dropped. That peer may be behind
        # us or ahead of us, and it will try again.
        standing = parts.ledger.standing(operation)
        if standing in (Standing.READY, Standing.EARLY) and pool.has_room(operation, peer.key, standing):
            try:
                pool.verify(operation)
            except Malformed:
                # A later version also accepts more signatures. The peer will send the rest again.
                verify_operation(operation, rules_of(peer.newest_version))
                return
            pool.add(operation, peer.key, standing)


def _serve(parts: Parts, peer: Peer, request: Request, now_ms: int) -> None:
    if isinstance(request, FetchRounds):
        _check_vector(parts, request)
    if not peer.allowance.admit(now_ms):
        return
    if answer := serving.answer(parts.store, request, peer.allowance, parts.seams.frame_pieces):
        parts.peers.send([peer], answer)
