"""What a light client knows for certain, and how a node's proofs add to it.

    genesis ─handovers→ today's validators ─votes→ a checkpoint ─paths→ entries of the log
                                                                └─hash→ a quiet commit's changes

The entries include the votes that enacted each charter, and so give the policy and every asset's decimals.
All of it is kept, so that a further answer costs one attestation and a path for each entry.

Invariant: nothing is taken from an attestation unless the latest validators that we know of signed it.
Retired validators may have lost their keys, so their word counts only for their own handover.

A proof shows that something happened, never that nothing has happened since. So the head only moves forward,
and is a lower bound on the network's height and clock.
"""

import binascii
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from refundnet.client.recent import Recent
from refundnet.client.steps import Behind
from refundnet.packs.evidence import Item, read_item
from refundnet.views.proofs import Proofs
from refundnet_protocol.consensus.certificate import Attestation
from refundnet_protocol.consensus.commit import Link
from refundnet_protocol.consensus.handovers import Handover, Succession, verify_entry
from refundnet_protocol.encoding import Malformed, unpack
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.payments.facts import Attempt, Facts
from refundnet_protocol.ledger.payments.reasons import GateDetail
from refundnet_protocol.ledger.state import HEAD, Charter
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import codec

_DIGEST_BYTES = 32


class ProvedHead(NamedTuple):
    height: int
    clock_ms: int
    # On this process's monotonic clock: when a node last gave this head, or an older one.
    heard_at: float

    @property
    def age_ms(self) -> int:
        return int((time.monotonic() - self.heard_at) * 1000)


class Enacted(NamedTuple):
    """A charter, which governs the heights after this one."""

    height: int
    charter: Charter


class Decided(NamedTuple):
    """A payment's facts as they stood after an entry."""

    sequence: int
    facts: Facts


class Verified:
    """Threads may share it. It does no I/O."""

    def __init__(self, genesis: Genesis) -> None:
        self.genesis = genesis
        founding = Charter(
            number=0,
            dag=0,
            validators=genesis.validators,
            policy=genesis.policy,
            protocol_version=genesis.protocol_version,
        )
        self.charters = [Enacted(height=0, charter=founding)]
        self.head: ProvedHead | None = None
        # By payment. A node cannot show a payment as it stood before the newest facts that we have seen.
        self.newest_facts: Recent[bytes, Decided] = Recent()
        # The id under which a countersigned trade was signed: the id that it has on the ledger.
        self.aliases: Recent[str, str] = Recent()
        self._succession = Succession(genesis)
        self._attested: tuple[str, Attestation] | None = None
        self._lock = threading.Lock()

    @property
    def charter(self) -> Charter:
        return self.charters[-1].charter

    @property
    def dag(self) -> int:
        return self._succession.latest_dag

    def roll_back(self) -> None:
        """Forget what a restore may have undone. Handovers stay, or a liar could revive old validators."""
        with self._lock:
            ended_at = self._succession.ends[-1].height if self._succession.ends else 0
            self.charters = [each for each in self.charters if each.height <= ended_at]
            self.head = None
            self.newest_facts.clear()
            self.aliases.clear()

    def take(self, proofs: Proofs, held: Sequence[bytes], first_dag: int) -> tuple[list[Item], bool]:
        """Verify the answer to a request for the paths of `held`, made when we had `first_dag` handovers.

        Returns `held` and the node's other entries, decoded, and whether the clock was proved.
        Raises `Malformed` if anything is false, and `Behind` if the node is too far back to be checked.
        """
        with self._lock:
            for dag, text in enumerate(proofs.handovers, first_dag):
                if dag == self.dag:
                    self._succession.extend(codec(Handover).decode(from_base64(text)))
                    self._succession.take_writes()
            if proofs.attestation is None:
                return [], self._take_nothing(proofs, held)
            attestation = self._attestation(proofs.attestation)
            if len(proofs.paths) != len(held):
                raise Malformed(f"it gave {len(proofs.paths)} paths for {len(held)} entries")
            pairs = [*zip(held, proofs.paths, strict=True)]
            pairs += [(from_base64(each.encoded), each.path) for each in proofs.entries]
            entries = [verify_entry(encoded, _path(path), attestation.links[0]) for encoded, path in pairs]
            self._take_charters(entries)
            if proofs.more:
                return [], False
            if self.charter.dag < self.dag:
                # An honest node can do this once, if the change passed while it waited for votes.
                raise Behind("its proof lacks the vote that ended the last DAG")
            items = [read_item(entry, self._decimals_of(entry)) for entry in entries]
            self._take_facts(items)
            height = attestation.checkpoint.height
            clock_ms = next((entry.clock_ms for entry in entries if entry.height == height), None)
            if proofs.changes is not None:
                clock_ms = _clock_in(from_base64(proofs.changes), attestation.links[0])
            if clock_ms is not None:
                self._take_head(height, clock_ms)
            return items, clock_ms is not None

    def _take_nothing(self, proofs: Proofs, held: Sequence[bytes]) -> bool:
        if proofs.more:
            return False
        if held or proofs != Proofs(handovers=()):
            raise Malformed("its proof has no attestation")
        self._take_head(0, 0)
        return True

    def _attestation(self, text: str) -> Attestation:
        if self._attested is None or self._attested[0] != text:
            decoded = codec(Attestation).decode(from_base64(text))
            self._succession.verify(decoded)
            self._attested = text, decoded
        _, attestation = self._attested
        if attestation.dag < self.dag:
            raise Behind("its proof is signed by validators who have been replaced")
        return attestation

    def _take_charters(self, entries: Sequence[log.Entry]) -> None:
        for entry in sorted(entries, key=lambda entry: entry.sequence):
            if isinstance(entry, log.Receipt) and entry.verdict is Verdict.CHANGE_ENACTED:
                change, old = read_item(entry, None).action.change, self.charter
                if change.charter == old.number:
                    new = old._replace(
                        number=old.number + 1,
                        dag=old.dag + (change.validators is not None),
                        validators=change.validators or old.validators,
                        policy=change.policy or old.policy,
                    )
                    self.charters.append(Enacted(height=entry.height, charter=new.in_force()))

    def _decimals_of(self, entry: log.Entry) -> int | None:
        if entry.asset is None:
            return None
        if asset := self.charter.policy.asset(entry.asset):
            return asset.decimals
        # A refusal may name an asset that never was.
        if isinstance(entry, log.Notice) or entry.reason.accepted:
            raise Malformed(f"it withheld the vote that added the asset {entry.asset!a}")
        return None

    def _take_facts(self, items: Sequence[Item]) -> None:
        for item in items:
            if isinstance(item.detail, GateDetail) and item.entry.subject:
                known = self.newest_facts.get(item.entry.subject)
                if known is None or known.sequence < item.entry.sequence:
                    self.newest_facts.put(item.entry.subject, Decided(item.entry.sequence, facts_after(item)))

    def _take_head(self, height: int, clock_ms: int) -> None:
        if self.head and self.head.height > height:
            height, clock_ms = self.head.height, self.head.clock_ms
        self.head = ProvedHead(height=height, clock_ms=clock_ms, heard_at=time.monotonic())


def facts_after(decision: Item) -> Facts:
    """A payment's facts, without the time, once an entry that holds a decision has taken effect."""
    entry, detail = decision.entry, decision.detail
    facts: Facts = detail.facts._replace(now_ms=None)
    if isinstance(entry, log.Receipt) and entry.verdict is Verdict.ATTEMPT_OPENED:
        # This one receipt holds the facts from just before it.
        opened = Attempt(spender=entry.signer, amount=decision.action.amount, rail_key=detail.rail_key)
        return facts._replace(attempts=(*facts.attempts, opened), retry=None)
    return facts


def from_base64(text: str) -> bytes:
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        raise Malformed("it gave bytes that are not base64") from None


def _path(text: str) -> list[bytes]:
    data = from_base64(text)
    if len(data) % _DIGEST_BYTES or len(data) > 64 * _DIGEST_BYTES:
        raise Malformed("it gave a path that is not a list of digests")
    return [data[at : at + _DIGEST_BYTES] for at in range(0, len(data), _DIGEST_BYTES)]


def _clock_in(changes: bytes, link: Link) -> int:
    if digest(b"changes/1", changes) != link.changes_digest:
        raise Malformed("it gave changes that the validators did not sign")
    return HEAD.codec.load(dict(dict(unpack(changes))[HEAD.name])[b""]).clock_ms
