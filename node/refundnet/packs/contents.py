"""The members of a pack, as a pure function of its evidence. What this writes is frozen."""

import json
from hashlib import sha256
from typing import Any

from refundnet.packs import container, wording
from refundnet.packs.container import FalsePack
from refundnet.packs.evidence import Evidence, Item, Sources
from refundnet.packs.grants import grants_cited
from refundnet.packs.summary import write_summary
from refundnet.views.packs import PackKind
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.cases.reasons import CASE_ENDED, CASE_OPENINGS
from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.payments.findings import DebtKind
from refundnet_protocol.ledger.payments.gate import decide
from refundnet_protocol.plain import to_plain
from refundnet_protocol.proofs import Proof, encode_proof
from refundnet_protocol.schema import codec
from refundnet_protocol.versions import rules_of

Json = dict[str, Any]


def input_and_decision(evidence: Evidence) -> tuple[Json, Json]:
    """What was put to the ledger, and what it answered."""
    first = evidence.items[0]
    if evidence.kind is PackKind.RECEIPT:
        return _signed(evidence, first), _outcome(first)
    if evidence.kind is PackKind.DECISION:
        outcome = _outcome(first)
        facts = outcome["detail"].pop("facts")
        return facts, {**_gate(first), "entry": outcome, "action": first.action and _signed(evidence, first)}
    opening = next(item for item in evidence.items if item.entry.kind in CASE_OPENINGS)
    opened, ended = _outcome(opening), evidence.notices(CASE_ENDED.name)
    ending = _outcome(ended[0])["detail"] if ended else None
    return {"actions": [_signed(evidence, item) for item in evidence.items if item.action is not None]}, {
        "case": evidence.id,
        "kind": opened["detail"]["kind"],
        "trade": opened["detail"]["trade"],
        "asset": opened["asset"],
        "ending": ending,
        "entries": [_outcome(item) for item in evidence.items],
    }


def format_of(proof: Proof) -> int:
    """A pack that release 1 can check stays in its format."""
    return min(proof.attestation.certificate.votes[0].version, container.PACK_FORMAT)


def write_members(
    evidence: Evidence, given: Json, decision: Json, sources: Sources, proof: Proof
) -> dict[str, bytes]:
    members = {
        container.SUMMARY: write_summary(evidence, given, decision).encode(),
        container.INPUT: _json(given),
        container.DECISION: _json(decision),
        container.ENTRIES: codec(Sources).encode(sources),
        container.PROOF: encode_proof(proof),
    }
    manifest = {
        "document": container.DOCUMENT,
        "format": format_of(proof),
        "network": evidence.genesis.network.hex(),
        "kind": evidence.kind.value,
        "id": evidence.id,
        "height": evidence.height,
        "sha256": {name: sha256(data).hexdigest() for name, data in members.items()},
    }
    return {container.MANIFEST: _json(manifest), **members}


def _signed(evidence: Evidence, item: Item) -> Json:
    receipt = item.entry
    assert isinstance(receipt, Receipt)
    rights = [evidence.grants[sequence].to_json() for sequence in grants_cited(receipt)]
    return {
        "sequence": receipt.sequence,
        "receipt": receipt.id,
        "signer": to_did(receipt.signer),
        **({"signing_key": to_did(receipt.signing_key)} if receipt.signing_key else {}),
        **({"key_rights": rights} if rights else {}),
        "idempotency_key": receipt.key,
        "kind": receipt.kind,
        "action": to_plain(item.action, item.decimals or 0),
    }


def _outcome(item: Item) -> Json:
    entry = item.entry
    what: Json = {"notice": entry.kind}
    if isinstance(entry, Receipt):
        what = {"receipt": entry.id, "verdict": entry.verdict.value, "cause": entry.cause}
    return {
        "sequence": entry.sequence,
        "height": entry.height,
        "clock_ms": entry.clock_ms,
        **({} if entry.timestamp_ms is None else {"timestamp_ms": entry.timestamp_ms}),
        **what,
        "subject": entry.subject.hex() if entry.subject else None,
        "asset": entry.asset,
        "decimals": item.decimals,
        "detail": {} if item.detail is None else to_plain(item.detail, item.decimals or 0),
    }


def _gate(item: Item) -> Json:
    recorded, decimals = item.detail, item.decimals or 0
    answer = decide(recorded.facts, rules_of(recorded.protocol_version))
    # A STOP that lists an attempt in doubt lacks the same proof as any other doubt.
    is_in_doubt = any(debt.kind is DebtKind.IN_DOUBT for debt in answer.owed)
    if (answer.decision, answer.rule.name) != (recorded.decision, recorded.rule):
        raise FalsePack(
            f"it records {recorded.decision} by the rule {recorded.rule[:40]!a}, "
            f"but on its facts the gate gives {answer.decision} by {answer.rule.name!a}"
        )
    return {
        "decision": answer.decision.value,
        "rule": answer.rule.name,
        "missing": wording.RULES["outcome_unknown" if is_in_doubt else answer.rule.name][1],
        "findings": to_plain(answer.findings, decimals),
        "attempts": [to_plain(each, decimals) for each in answer.attempts],
        "owed": [to_plain(each, decimals) for each in answer.owed],
    }


def _json(value: Json) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()
