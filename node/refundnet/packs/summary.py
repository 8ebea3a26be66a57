"""The summary that a customer reads, in format 1. Its layout is frozen, like its wording."""

import re
from collections.abc import Iterator
from typing import Any

from refundnet.packs import wording
from refundnet.packs.evidence import Evidence
from refundnet.times import format_time
from refundnet.views.packs import PackKind

# Controls, line breaks, and what is invisible or turns the direction of text. They are listed, because
# what `str.isprintable` says changes with each version of Unicode.
_UNSAFE = re.compile(
    r'["\\\x00-\x1f\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f\ufeff\ufff9-\uffff'
    r"\U000e0000-\U000e007f]"
)
_ONE_WORD = re.compile(r"[A-Za-z0-9_.:-]+")
_FREE_TEXT = frozenset(
    {"note", "answer", "reference", "rail_reference", "pay_to", "paying_address", "address"}
)
# They mean nothing to a reader, and the JSON members have them.
_LEFT_OUT = frozenset(
    {
        "network",
        "payer_signature",
        "payee_signature",
        "refund_dependency_graph_hash",
        "path_edge_count",
        "token",
    }
    | {"fingerprint", "turns", "deadline_ms", "record_by_ms", "history", "key_grants"}
)
_LABELS = {"original_transaction_id": "trade"}


def headline(evidence: Evidence, decision: dict[str, Any]) -> tuple[str, str]:
    """The outcome in one word, and in one sentence."""
    if evidence.kind is PackKind.RECEIPT:
        return decision["verdict"], wording.VERDICTS[decision["verdict"]]
    if evidence.kind is PackKind.DECISION:
        return decision["decision"], wording.RULES[decision["rule"]][0]
    if decision["ending"] is None:
        return "OPEN", wording.NO_ENDING
    if decision["ending"].get("moot"):
        return decision["ending"]["state"], wording.MOOT
    return decision["ending"]["state"], wording.CASE_STATES[decision["ending"]["state"]]


def does_not_prove(evidence: Evidence) -> tuple[str, ...]:
    sentences = wording.DOES_NOT_PROVE[evidence.kind]
    if all(item.entry.timestamp_ms is None for item in evidence.items):
        return sentences
    return tuple(wording.DATED if each == wording.UNDATED else each for each in sentences)


def write_summary(evidence: Evidence, given: dict[str, Any], decision: dict[str, Any]) -> str:
    kind, genesis = evidence.kind.value, evidence.genesis
    lines = [wording.TITLE.format(kind=kind, network=genesis.name), ""]
    lines += [": ".join(headline(evidence, decision)), ""]
    lines += _fields({"id": evidence.id, "height": evidence.height, "network_id": genesis.network.hex()}, 2)
    if evidence.kind is PackKind.RECEIPT:
        outcomes, actions = [decision], [given]
        if decision["decimals"] is not None and (amount := given["action"].get("amount")):
            lines.append(f"  amount: {amount} {decision['asset']}")
    elif evidence.kind is PackKind.DECISION:
        outcomes, actions = [decision["entry"]], [decision["action"]] if decision["action"] else []
        found = {
            "payment": decision["entry"]["subject"],
            "amount": given["amount"],
            "asset": decision["entry"]["asset"],
            **decision["findings"],
            "attempts": decision["attempts"],
            "still_owed": decision["owed"] or "nothing",
        }
        lines += ["", wording.HEADINGS["findings"], *_fields(found, 2)]
        lines += [f"  missing proof: {decision['missing']}"] if decision["missing"] else []
    else:
        outcomes, actions = decision["entries"], given["actions"]
        lines += _fields({name: decision[name] for name in ("kind", "trade", "asset", "ending")}, 2)
    lines += ["", wording.HEADINGS["record"], f"  {wording.QUOTES}"]
    signed = {action["sequence"]: action for action in actions}
    for outcome in outcomes:
        lines += ["", *_entry(outcome, signed.get(outcome["sequence"]))]
    for heading, sentences in (("proves", wording.PROVES[kind]), ("limits", does_not_prove(evidence))):
        lines += ["", wording.HEADINGS[heading], *(f"  - {sentence}" for sentence in sentences)]
    return "\n".join([*lines, "", wording.HOW_TO_CHECK, ""])


def _entry(outcome: dict[str, Any], signed: dict[str, Any] | None) -> Iterator[str]:
    sentence = wording.VERDICTS[outcome["verdict"]] if signed else wording.NOTICES[outcome["notice"]]
    yield f"  Entry {outcome['sequence']}, at height {outcome['height']}. {sentence}"
    if "timestamp_ms" in outcome:
        yield f"    time: {format_time(outcome['timestamp_ms'])}"
    if signed:
        yield f"    verdict: {outcome['verdict']} ({outcome['cause']})"
        who = {"signed_by": signed["signer"]}
        if "signing_key" in signed:
            who = {"account": signed["signer"], "signed_by": signed["signing_key"]}
        yield from _fields(
            {**who, "key_rights": signed.get("key_rights"), signed["kind"]: signed["action"]}, 4
        )
    else:
        yield from _fields({"about": outcome["subject"]}, 4)
    yield from _fields({"result": outcome["detail"]}, 4)
    yield f"    amounts are in: {wording.SMALLEST_UNITS if outcome['decimals'] is None else outcome['asset']}"


def _fields(record: dict[str, Any], indent: int) -> Iterator[str]:
    for name, value in record.items():
        if name in _LEFT_OUT or value in (None, "", [], {}):
            continue
        label = " " * indent + _spell(_LABELS.get(name, name)).replace("_", " ") + ":"
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict):
                yield label
                yield from _fields(each, indent + 2)
            else:
                yield f"{label} {_spell(each, quoted=name in _FREE_TEXT)}"


def _spell(value: object, *, quoted: bool = False) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not quoted and _ONE_WORD.fullmatch(str(value)):
        return str(value)
    return '"' + _UNSAFE.sub(_escape, str(value)) + '"'


def _escape(match: re.Match[str]) -> str:
    return '\\"' if match[0] == '"' else match[0].encode("unicode_escape").decode()
