"""The work that follows a stored certificate: offering a snapshot, ending a DAG, and pruning history.

It reads the store, so it runs first in a flush, before there are any writes that the store does not show yet.
"""

from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.certifier import Diverged
from refundnet_protocol.consensus.handovers import build_handover, read_handovers
from refundnet_protocol.replica.output import Event, Output
from refundnet_protocol.replica.parts import Parts
from refundnet_protocol.snapshots import manifest

_SWEEP_MS = 20


def keep_up(parts: Parts, output: Output) -> None:
    _certify_snapshots(parts, output)
    if _can_hand_over(parts):
        height = parts.linearizer.height
        attestation = manifest.attestation_covering(parts.store, parts.committee.network, height)
        assert attestation is not None
        parts.succession.extend(
            build_handover(parts.store, attestation, parts.ledger.encoded_entries_at(height))
        )
        output.events.append(new_validators(parts))
    interval = parts.ledger.state.policy.snapshot_heights
    # An index that is being built may still need the old commits.
    if not parts.indexer.is_behind:
        output.writes += parts.pruner.step(parts.snapshot_height, interval, parts.linearizer.timestamp_ms)


def due_ms(parts: Parts, now_ms: int) -> int | None:
    if _can_hand_over(parts) or (parts.has_ended and parts.is_superseded):
        return now_ms
    return now_ms + _SWEEP_MS if parts.pruner.sweeping or parts.indexer.is_behind else None


def close_dag(parts: Parts, output: Output) -> bool:
    """Whether the next DAG can start once this output is stored. Raises `Diverged`."""
    end, latest = parts.succession.end_of(parts.committee.dag), parts.certifier.latest
    if end is None or not (parts.has_ended or latest.height >= end.height):
        return False
    if latest != end:
        raise Diverged(min(latest.height, end.height))
    if parts.certifier.certified_height < end.height:
        # The last votes are in blocks that were never committed, so we may have them only from a peer.
        stored = read_handovers(parts.store, parts.committee.dag, 1)
        if not stored:
            return False
        output.writes.append(archive.write_certificate(stored[0].attestation.certificate))
    return True


def new_validators(parts: Parts) -> Event:
    succession = parts.succession
    names = ",".join(validator.name for validator in succession.validators[-1])
    details = {"dag": succession.latest_dag, "after_height": succession.ends[-1].height}
    return Event("new_validators", {**details, "names": names, "protocol_version": succession.versions[-1]})


def _can_hand_over(parts: Parts) -> bool:
    height = parts.certifier.latest.height
    if not parts.has_ended or parts.is_superseded or parts.certifier.certified_height != height:
        return False
    # A certificate that came with a snapshot may hold a liar's vote for a later height. No handover can be
    # built from that, so we wait for a peer's.
    attestation = manifest.attestation_covering(parts.store, parts.committee.network, height)
    return attestation is None or len(attestation.links) == 1


def _certify_snapshots(parts: Parts, output: Output) -> None:
    heights, certified_height = parts.uncertified_snapshots, parts.certifier.certified_height
    if heights and heights[0] <= certified_height:
        parts.snapshot_height = max(height for height in heights if height <= certified_height)
        heights[:] = (height for height in heights if height > certified_height)
        snapshot = manifest.certify_snapshot(parts.store, parts.committee.network, parts.snapshot_height)
        output.writes += manifest.write_snapshot(parts.store, snapshot)
