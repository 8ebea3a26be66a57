"""A replica's state in words, for operators and for agents who wait."""

from refundnet_protocol.genesis import quorum_of
from refundnet_protocol.gossip.pool import Stage
from refundnet_protocol.gossip.skew import NOTABLE_SKEW_MS
from refundnet_protocol.ledger.membership.changes import VoteForChange
from refundnet_protocol.operation import Operation
from refundnet_protocol.replica.output import Status, ValidatorReport
from refundnet_protocol.replica.parts import Parts
from refundnet_protocol.upgrades import split_version
from refundnet_protocol.versions import needs_upgrade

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
        protocol_version=committee.version,
    )


def validator_reports(parts: Parts, now_ms: int, wall_ms: int) -> tuple[ValidatorReport, ...]:
    # Blocks that come late, or from a validator that has gone, say nothing of its clock now.
    timely = () if parts.catch_up.active else parts.peers.reachable_validators(now_ms)
    skews_ms = {author: parts.skews.skew_ms(author, now_ms, wall_ms) for author in timely}
    return tuple(
        ValidatorReport(
            name=validator.name,
            newest_version=parts.supporters.newest_version(validator.key, now_ms),
            skew_ms=0 if author == parts.author else skews_ms.get(author),
        )
        for author, validator in enumerate(parts.succession.validators[parts.committee.dag])
    )


def clock_warning(parts: Parts, now_ms: int, wall_ms: int) -> str | None:
    """Which clocks are far from this node's, in words."""
    skews_ms = {
        f"{each.name}'s clock": each.skew_ms or 0 for each in validator_reports(parts, now_ms, wall_ms)
    }
    # The ledger's time is behind whenever commits are, which says nothing of clocks.
    skews_ms["the ledger's time"] = max(0, parts.linearizer.timestamp_ms - wall_ms)
    notable = [
        f"{whose} is {abs(skew_ms) // 1000} s {'ahead of' if skew_ms > 0 else 'behind'} this node's"
        for whose, skew_ms in skews_ms.items()
        if abs(skew_ms) >= NOTABLE_SKEW_MS
    ]
    return "; ".join(notable) or None


def why_too_early(parts: Parts, operation: Operation, now_ms: int) -> str | None:
    """In words, if it votes for a protocol version that too few validators support to run."""
    for _, action in operation.actions:
        listed = action.change.validators if isinstance(action, VoteForChange) and action.change else None
        validators, version = split_version(listed) if listed else ((), None)
        if version is None:
            continue
        newest = {each.name: parts.supporters.newest_version(each.key, now_ms) for each in validators}
        lacking = [
            f"{name} ({'not heard from' if each is None else f'supports up to {each}'})"
            for name, each in newest.items()
            if (each or 0) < version
        ]
        supporting, needed = len(validators) - len(lacking), quorum_of(len(validators))
        if supporting < needed:
            return (
                f"{supporting} of {len(validators)} validators support protocol version {version}, and "
                f"{needed} must; upgrade {', '.join(lacking)}"
            )
    return None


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
    if (version := parts.succession.versions[-1]) > parts.newest_version:
        return needs_upgrade(version, parts.newest_version)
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
    if signer.suspects_second_node:
        return "not signing: new blocks come with this node's key, so another node seems to run it"
    if not signer.may_sign:
        needed = parts.committee.quorum - 1
        return f"not signing yet: heard from {len(signer.heard)} other validators, {needed} needed"
    if signer.fence >= parts.dag.highest_round:
        return f"not signing until round {signer.fence + 1}, since its log lacked blocks that it had signed"
    return "not signing yet: waiting for the next round"
