"""A replica's state in words, for operators and for agents who wait."""

from refundnet_protocol.gossip.pool import Stage
from refundnet_protocol.replica.output import Status
from refundnet_protocol.replica.parts import Parts

# Even an idle network commits at every heartbeat.
_STUCK_MS = 10_000


def status(parts: Parts, since_commit_ms: int | None, now_ms: int) -> Status:
    committee = parts.committee
    return Status(
        not_ready=_obstacle(parts, since_commit_ms, now_ms) or _signing_obstacle(parts),
        validator=parts.author,
        dag=committee.dag,
        round=parts.dag.highest_round,
        height=parts.linearizer.height,
        certified_height=parts.certifier.certified_height,
        epoch=parts.ledger.epoch,
        frontier=parts.linearizer.frontier,
        reachable=_reachable(parts, now_ms),
        validators=committee.size,
        needed=committee.quorum,
        peers=len(parts.peers),
        pending=len(parts.pool.entries),
        pruned_height=parts.pruner.height,
        snapshot_height=parts.snapshot_height,
    )


def waits_for(parts: Parts, operation_id: bytes, since_commit_ms: int | None, now_ms: int) -> str | None:
    entry, flying = parts.pool.entries.get(operation_id), parts.pool.in_flight.get(operation_id)
    if entry is None and flying is None:
        return None
    if obstacle := _obstacle(parts, since_commit_ms, now_ms):
        return obstacle
    if parts.has_ended:
        return "the new validators, who take over once the old ones have certified their last commit"
    if flying:
        return f"the commit of validator {flying[1].author}'s block of round {flying[1].round}"
    if entry and entry.stage is Stage.EARLY:
        operation, ledger = entry.operation, parts.ledger
        if operation.seen > ledger.height:
            return f"height {operation.seen}, which its signer has seen; this node is at {ledger.height}"
        return f"epoch {operation.epoch}, in which it was signed; the ledger is in epoch {ledger.epoch}"
    return "a place in a validator's block"


def _reachable(parts: Parts, now_ms: int) -> tuple[int, ...]:
    reachable = parts.peers.reachable_validators(now_ms)
    if parts.author is not None:
        reachable.add(parts.author)
    return tuple(sorted(reachable))


def _obstacle(parts: Parts, since_commit_ms: int | None, now_ms: int) -> str | None:
    committee, height = parts.committee, parts.linearizer.height
    if download := parts.restorer.download:
        fetched, snapshot = download.is_fetched, download.snapshot
        left = (snapshot.manifest.pieces if fetched else download.wanted).length - download.laid.length
        doing = "laying down" if fetched else "fetching"
        return f"{doing} the snapshot of height {snapshot.height}, {left} pieces to go"
    claims = [peer.claims for peer in parts.peers.live(now_ms) if peer.claims] if parts.is_archive else []
    if claims and all(each.pruned_height > height for each in claims):
        return (
            f"this archive node needs height {height + 1}, which its peers have pruned; add an archive peer"
        )
    if parts.is_superseded and not parts.has_ended:
        return f"catching up, at height {height}; the validators have changed since"
    if parts.catch_up.active:
        return f"catching up from certified commits, at height {height}"
    reachable = len(_reachable(parts, now_ms))
    if reachable < committee.quorum:
        return f"{reachable} of {committee.size} validators reachable, {committee.quorum} needed"
    if since_commit_ms is None:
        return f"catching up, at height {height}" if height else "starting: no commit yet"
    if since_commit_ms >= _STUCK_MS:
        return f"stuck: no commit for {since_commit_ms // 1000} s"
    return None


def _signing_obstacle(parts: Parts) -> str | None:
    signer = parts.signer
    if signer is None or signer.has_signed:
        return None
    if not signer.may_sign:
        needed = parts.committee.quorum - 1
        return f"not signing yet: heard from {len(signer.heard)} other validators, {needed} needed"
    if signer.fence >= parts.dag.highest_round:
        return f"not signing until round {signer.fence + 1}, since its log lacked blocks that it had signed"
    return "not signing yet: waiting for the next round"
