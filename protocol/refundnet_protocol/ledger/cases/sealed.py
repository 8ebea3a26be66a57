"""The ledger's part in sealed evidence: who may read a file, and the sealed keys that let them.

A file is encrypted once, under a key of its own, and cut into pieces that nodes keep off the ledger. The
ledger holds each piece's hash, so a node can tell a piece of evidence from junk without reading it. It also
holds the file's key, sealed once for each reader to an encryption key that the reader has published.

A case's readers change: a panel is drawn or replaced, or a reader loses its key. So any reader may seal a
file's key for any other. The ledger cannot tell whether a box opens, so it keeps each sharer's box apart, and
a false one displaces nothing.
"""

from typing import Annotated, NamedTuple

from refundnet_protocol.encoding import Malformed, ordered
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases import lifecycle, reasons
from refundnet_protocol.ledger.cases.reasons import CaseDetail
from refundnet_protocol.ledger.cases.records import (
    CASES,
    EVIDENCE,
    MAX_PARTIES_TOLD_OF_EACH_STEP,
    PIECE_BYTES,
    SEAL_BYTES,
    Case,
    SealedFile,
)
from refundnet_protocol.ledger.escrow.records import is_depositor
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import Agent, Digest, Size

# In one case, for each of the payer, the payee and whoever opened it, and for each other agent. There is no
# common pool, which free keys could use up.
SIDE_ALLOWANCE_BYTES = 20 << 20
OTHER_ALLOWANCE_BYTES = 2 << 20
# libsodium's sealed box around a key and a hash.
BOX_BYTES = 112

X25519Key = Annotated[bytes, Size(32, 32)]


class PublishEncryptionKey(NamedTuple):
    """It replaces the signer's last one."""

    key: X25519Key


class NameReaders(NamedTuple):
    """Asks for a receipt that lists a case's readers with their keys.

    Whoever seals must not take a node's word for those, or the node could name a key of its own. A receipt
    can be proved, and is fresh.
    """

    case: Digest


class SealedKey(NamedTuple):
    reader: Agent
    # The reader's encryption key that it is sealed to.
    key: X25519Key
    box: Annotated[bytes, Size(BOX_BYTES, BOX_BYTES)]


class ShareEvidence(NamedTuple):
    """It is for one reader, so that one who keeps replacing its key cannot spoil the others' boxes."""

    case: Digest
    # The sequence of the receipt that added the file.
    item: int
    sealed: SealedKey


class Reader(NamedTuple):
    agent: Agent
    key: X25519Key | None


class Readers(NamedTuple):
    case: Digest
    readers: tuple[Reader, ...]


# By the agent's id, so it outlasts a change of signing keys.
ENCRYPTION_KEYS = Table("encryption_keys", bytes)
# item + reader + sharer
_SEALED_KEYS = Table("sealed_keys", SealedKey)
# case + agent: the bytes that it has sealed there.
_SEALED_BYTES = Table("sealed_bytes", int)
# By item: its case.
_SEALED_ITEMS = Table("sealed_items", bytes)

FILE_ADDED = Reason(
    Verdict.EVIDENCE_ADDED,
    "sealed_file_added",
    "The file is named in the case; hand its pieces to a node, and seal its key for the readers.",
    accepted=True,
    detail=CaseDetail,
)
PUBLISHED = Reason(
    Verdict.ENCRYPTION_KEY_PUBLISHED,
    "published",
    "Evidence will now be sealed for you to this key; keep its private half.",
    accepted=True,
)
READERS_NAMED = Reason(
    Verdict.READERS_NAMED,
    "named",
    "These agents may read the case's evidence; seal it to their keys.",
    accepted=True,
    detail=Readers,
)
SHARED = Reason(
    Verdict.EVIDENCE_SHARED,
    "shared",
    "That reader can now fetch the file.",
    accepted=True,
    detail=CaseDetail,
)
TOO_MANY_BYTES = Reason(
    Verdict.LIMIT_REACHED,
    "sealed_bytes",
    "That would pass what you may seal in this case; send a smaller file, or give only its hash.",
)
NO_SUCH_FILE = Reason(
    Verdict.UNKNOWN_EVIDENCE, "unknown_evidence", "This case has no sealed file of that number; check it."
)
NOT_A_READER = Reason(
    Verdict.NOT_AUTHORIZED,
    "not_a_reader",
    "That is no reader of this case, or not its present key; name the readers again, and seal to those.",
    retryable=True,
)


def check_file(file: SealedFile) -> None:
    """Raises `Malformed` unless it has as many pieces as its size needs."""
    if len(file.pieces) != -(-file.size_bytes // PIECE_BYTES):
        raise Malformed(f"a sealed file has one piece for each {PIECE_BYTES} bytes")


def has_room(state: State, case: Case, agent: bytes, file: SealedFile) -> bool:
    """Whether the file fits in what is left of this agent's own allowance in the case."""
    is_side = agent == case.started_by or agent in state.need(TRADES, case.trade).parties
    used_bytes = state.get(_SEALED_BYTES, case.id + agent) or 0
    return used_bytes + file.size_bytes - SEAL_BYTES <= (
        SIDE_ALLOWANCE_BYTES if is_side else OTHER_ALLOWANCE_BYTES
    )


def add_file(state: State, call: Call, case: Case, file: SealedFile) -> None:
    """Count the file against its giver, and let nodes take its pieces."""
    used_bytes = state.get(_SEALED_BYTES, case.id + call.signer) or 0
    state.put(_SEALED_BYTES, case.id + call.signer, used_bytes + file.size_bytes - SEAL_BYTES)
    state.put(_SEALED_ITEMS, ordered(call.sequence), case.id)


def kept_file(state: State, item: int) -> SealedFile | None:
    """The sealed file that this receipt added, unless nodes are to have dropped it by now."""
    case_id = state.get(_SEALED_ITEMS, ordered(item))
    if case_id is None or _is_dropped(state, state.need(CASES, case_id)):
        return None
    return state.need(EVIDENCE, case_id + ordered(item)).sealed


def kept_until_ms(state: State, case: Case) -> int | None:
    """When nodes drop the case's files. None while it is open."""
    ended = None if case.ended_by_notice is None else log.entry_at(state, case.ended_by_notice)
    return None if ended is None else ended.clock_ms + state.policy.evidence_retention_ms


def readers_of(state: State, case: Case) -> tuple[Reader, ...]:
    """The parties and the sitting arbiters. Of very many parties, only the trade's own and the starter.

    An arbiter may have been struck from the policy because its key was stolen, so it reads no more.
    """
    parties, panel = case.parties, lifecycle.sitting_arbiters(state, case)
    if len(parties) > MAX_PARTIES_TOLD_OF_EACH_STEP:
        parties = (*state.need(TRADES, case.trade).parties, *filter(None, [case.started_by]))
    return tuple(Reader(each, state.get(ENCRYPTION_KEYS, each)) for each in sorted({*parties, *panel}))


def sealed_for(state: State, item: int, reader: bytes) -> dict[bytes, SealedKey]:
    """By sharer, the file's key as each last sealed it for this reader."""
    return dict(state.walk(_SEALED_KEYS, ordered(item) + reader))


def has_shared(state: State, item: int, reader: Reader, sharer: bytes) -> bool:
    """Whether this agent has sealed the file's key to the reader's present key."""
    sealed = state.get(_SEALED_KEYS, ordered(item) + reader.agent + sharer)
    return sealed is not None and sealed.key == reader.key


def _is_dropped(state: State, case: Case) -> bool:
    until_ms = kept_until_ms(state, case)
    return until_ms is not None and until_ms <= state.clock_ms


def _publish(state: State, call: Call, action: PublishEncryptionKey) -> Outcome:
    state.put(ENCRYPTION_KEYS, call.signer, action.key)
    return Outcome(PUBLISHED)


def _why_not(state: State, call: Call, case_id: bytes) -> Outcome | None:
    case = state.get(CASES, case_id)
    if case is None:
        return Outcome(reasons.UNKNOWN_CASE, subject=case_id)
    if _is_dropped(state, case):
        return Outcome(reasons.CLOSED, None, case.id, case.asset)
    is_in_it = call.signer in case.audience or call.signer in case.earlier_arbiters
    if not (is_in_it or is_depositor(state, case.trade, call.signer)):
        return Outcome(reasons.NOT_A_PARTY, None, case.id, case.asset)
    return None


def _name_readers(state: State, call: Call, action: NameReaders) -> Outcome:
    if refusal := _why_not(state, call, action.case):
        return refusal
    case = state.need(CASES, action.case)
    return Outcome(READERS_NAMED, Readers(case.id, readers_of(state, case)), case.id, case.asset)


def _share(state: State, call: Call, action: ShareEvidence) -> Outcome:
    """It stays out of the case's history, which sharing again and again would grow without bound."""
    if refusal := _why_not(state, call, action.case):
        return refusal
    case, item = state.need(CASES, action.case), state.get(EVIDENCE, action.case + ordered(action.item))
    if item is None or item.sealed is None:
        return Outcome(NO_SUCH_FILE, None, case.id, case.asset)
    keys = {reader.agent: reader.key for reader in readers_of(state, case)}
    keys[item.party] = state.get(ENCRYPTION_KEYS, item.party)
    # A panel that has been replaced may hand its files on to the next.
    if call.signer not in keys and call.signer not in case.earlier_arbiters:
        return Outcome(reasons.NOT_A_PARTY, None, case.id, case.asset)
    sealed = action.sealed
    if keys.get(sealed.reader) != sealed.key:
        return Outcome(NOT_A_READER, None, case.id, case.asset)
    state.put(_SEALED_KEYS, ordered(action.item) + sealed.reader + call.signer, sealed)
    return Outcome(SHARED, CaseDetail(case.id), case.id, case.asset, (sealed.reader,))


ACTIONS = (
    ActionKind("publish_encryption_key", PublishEncryptionKey, _publish, since=2),
    ActionKind("name_readers", NameReaders, _name_readers, since=2),
    ActionKind("share_evidence", ShareEvidence, _share, since=2),
)
