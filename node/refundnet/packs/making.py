"""Makes a pack from a node's store.

Each node certifies a height with the votes that reached it first, so its own certificate is not another's.
A pack takes instead the first votes in the committed order, which is the same everywhere.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from refundnet.packs import container
from refundnet.packs.contents import input_and_decision, write_members
from refundnet.packs.evidence import Sources, detail_type, read_evidence
from refundnet.packs.grants import grants_cited
from refundnet_protocol.consensus import archive
from refundnet_protocol.consensus.block import Header, open_envelope
from refundnet_protocol.consensus.certificate import Attestation, Certificate
from refundnet_protocol.consensus.handovers import validators_of
from refundnet_protocol.encoding import ordered
from refundnet_protocol.genesis import Genesis, quorum_of
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases.reasons import CASE_OPENINGS
from refundnet_protocol.ledger.membership.records import asset_subject
from refundnet_protocol.ledger.payments.reasons import GateDetail
from refundnet_protocol.ledger.state import State
from refundnet_protocol.proofs import MAX_PROVED, Proof, build_proof
from refundnet_protocol.store import Store

# A quorum's votes are committed within a few heights. Past this many, the node's own certificate serves.
_MAX_HEIGHTS_TO_VOTES = 64


class TooLarge(ValueError):
    """No pack can hold it."""


def case_entries(state: State, case: bytes, height: int) -> list[log.Entry]:
    """Its history up to that height, which is empty if it had not opened."""
    entries, size_bytes = [], 0
    for entry in islice(_history(state, case, height), MAX_PROVED + 1):
        if (size_bytes := size_bytes + len(log.encode_entry(entry))) > container.MAX_PACK_BYTES:
            raise TooLarge(f"a pack holds at most {container.MAX_PACK_BYTES} bytes")
        entries.append(entry)
    opened = any(isinstance(each, log.Notice) and each.kind in CASE_OPENINGS for each in entries)
    return entries if opened or len(entries) > MAX_PROVED else []


def decision_entries(state: State, payment: bytes, height: int) -> list[log.Entry]:
    """The last decision in its history up to that height, if there is one."""
    decisions = (each for each in _history(state, payment, height) if detail_type(each) is GateDetail)
    return list(deque(decisions, maxlen=1))


def _history(state: State, subject: bytes, height: int) -> Iterator[log.Entry]:
    return takewhile(lambda entry: entry.height <= height, log.walk_history(state, subject))


def definitions_for(state: State, entries: Sequence[log.Entry]) -> list[log.Entry]:
    """The votes that added their assets, and the entries that gave their keys rights.

    An asset that is added later must not change the pack of a refusal that named it before.
    """
    last_use = {entry.asset: entry.height for entry in entries if entry.asset is not None}
    votes = {
        vote.sequence: vote
        for asset, height in last_use.items()
        for vote in log.history(state, asset_subject(asset), limit=1)
        if vote.height < height
    }
    for sequence in {sequence for entry in entries for sequence in grants_cited(entry)}:
        votes[sequence] = log.load_entry(state.need(log.LOG, ordered(sequence)))
    return [votes[sequence] for sequence in sorted(votes)]


def prove(genesis: Genesis, store: Store, entries: Sequence[log.Entry], *, quick: bool) -> Proof | None:
    """None until the votes are in. With `quick` the node's own certificate serves, which comes sooner."""
    if len(entries) > MAX_PROVED:
        raise TooLarge(f"a pack holds at most {MAX_PROVED} entries")
    last = max(entries, key=lambda entry: entry.sequence)
    # One path is cheap, and this may be asked at every height until the votes are in.
    trial = build_proof(genesis, store, [last.sequence])
    if trial is None:
        return None
    own = trial.attestation
    attestation = own if quick or own.checkpoint.height != last.height else _committed(genesis, store, own)
    proof = attestation and build_proof(genesis, store, [entry.sequence for entry in entries])
    return proof._replace(attestation=attestation) if proof and attestation else None


def make_pack(
    genesis: Genesis, entries: Sequence[log.Entry], definitions: Sequence[log.Entry], proof: Proof
) -> bytes:
    """It reads no store, so it may run in a thread."""
    evidence = read_evidence(genesis, entries, definitions)
    sources = Sources(tuple(map(log.encode_entry, entries)), tuple(map(log.encode_entry, definitions)))
    given, decision = input_and_decision(evidence)
    pack = container.write_zip(write_members(evidence, given, decision, sources, proof))
    if len(pack) > container.MAX_PACK_BYTES:
        raise TooLarge(f"a pack holds at most {container.MAX_PACK_BYTES} bytes")
    return pack


def _committed(genesis: Genesis, store: Store, own: Attestation) -> Attestation | None:
    first = own.checkpoint.height
    quorum = quorum_of(len(validators_of(genesis, store, own.dag) or ()))
    records = archive.read_commits(store, first, _MAX_HEIGHTS_TO_VOTES)
    votes: dict[int, Header] = {}
    for record in records[1:]:
        for ref in record.commit.blocks:
            raw = archive.read_raw_block(store, ref, own.dag)
            # The last votes of a DAG are never committed.
            if raw is None or record.commit.dag != own.dag:
                return own
            header = open_envelope(genesis.network, raw)[1].header
            height, digest = header.vote
            if first <= height < record.height and records[height - first].checkpoint == digest:
                votes.setdefault(header.author, header)
            if len(votes) == quorum:
                certificate = Certificate(tuple(votes[author] for author in sorted(votes)))
                links = tuple(each.link for each in records[: certificate.highest_vote - first + 1])
                return Attestation(own.base, links, certificate)
    return own if len(records) == _MAX_HEIGHTS_TO_VOTES else None
