"""A name and an address that an agent publishes for people to read.

Names are not unique, since free keys would take every good one. Nothing here makes one trustworthy: whoever
shows a name must show its sponsor and its id beside it. These rules only keep out what has no honest use.
They ask nothing of Python's Unicode tables, which differ between the versions that nodes run.
"""

import re
from typing import Annotated, NamedTuple

from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.agents import sponsor_of
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import Size

MAX_NAME_BYTES = 96
MAX_ADDRESS_BYTES = 256
# These hold 93 bits, so nobody can search for a key with another's.
SHORT_ID_CHARACTERS = 16
SHORT_ID_PREFIX = "z6Mk..."

# Control characters, line breaks, and marks that are invisible or that change the direction of text.
_HIDDEN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u00ad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\ufff9-\ufffb"
    "\U000e0000-\U000e007f]"
)
_LABEL_MARKS = re.compile(r'["()\[\]{}<>\\]')
_LIKE_AN_ID = re.compile(rb"did:|z6mk|[0-9a-f]{16}")
_SEPARATORS = re.compile(rb"[^a-z0-9\x80-\xff]")


class SetName(NamedTuple):
    """It replaces the signer's earlier one. An empty name and address take that back."""

    name: Annotated[str, Size(0, MAX_NAME_BYTES)]
    # Where people can reach it, such as a web page. No payment ever goes there.
    address: Annotated[str, Size(0, MAX_ADDRESS_BYTES)] = ""


NAMES = Table("names", SetName)
# A search term + a zero byte + the agent: that agent. Each has two terms: its name and its short id.
_BY_TERM = Table("names_by_term", bytes)

NAME_SET = Reason(
    Verdict.NAME_SET, "name_set", "Your name is shown from now on, beside your sponsor and id.", accepted=True
)
NAME_REMOVED = Reason(Verdict.NAME_SET, "name_removed", "You are shown by your id alone.", accepted=True)
HIDDEN_CHARACTERS = Reason(
    Verdict.INVALID_NAME,
    "hidden_characters",
    "A name or an address holds no control, invisible or direction-changing characters; leave them out.",
)
BAD_SPELLING = Reason(
    Verdict.INVALID_NAME,
    "bad_spelling",
    "A name is words with single spaces between them, and has no quotes, brackets or backslashes.",
)
LIKE_AN_ID = Reason(Verdict.INVALID_NAME, "like_an_id", "This name looks like an id; choose another.")
LIKE_A_SPONSOR = Reason(
    Verdict.INVALID_NAME,
    "like_a_sponsor",
    "This is a sponsor's name, which only it and its agents may take; choose another, or join it.",
    retryable=True,
)


def short_id(did: str) -> str:
    return SHORT_ID_PREFIX + did[-SHORT_ID_CHARACTERS:]


def search(state: State, text: str, *, after: bytes | None = None, limit: int) -> list[tuple[bytes, bytes]]:
    """Each agent whose name or short id starts with this text, in any ASCII case, after its cursor."""
    return state.scan(_BY_TERM, text.encode().lower(), after=after, limit=limit)


def _set_name(state: State, call: Call, action: SetName) -> Outcome:
    agent = call.signer
    if refusal := _why_not(state, agent, action):
        return Outcome(refusal)
    if earlier := state.get(NAMES, agent):
        for key in _search_keys(agent, earlier.name):
            state.delete(_BY_TERM, key)
        state.delete(NAMES, agent)
    if not action.name:
        return Outcome(NAME_REMOVED)
    state.put(NAMES, agent, action)
    for key in _search_keys(agent, action.name):
        state.put(_BY_TERM, key, agent)
    return Outcome(NAME_SET)


def _why_not(state: State, agent: bytes, action: SetName) -> Reason | None:
    name = action.name
    if not name and not action.address:
        return None
    if _HIDDEN.search(name + action.address):
        return HIDDEN_CHARACTERS
    if _LABEL_MARKS.search(name) or "" in name.split(" "):
        return BAD_SPELLING
    if _LIKE_AN_ID.search(name.encode().lower()):
        return LIKE_AN_ID
    bare, own = _bare(name), (agent, sponsor_of(state, agent))
    namesakes = [
        each.sponsor for each in state.policy.named_subgraphs if each.sponsor and _bare(each.name) == bare
    ]
    return LIKE_A_SPONSOR if namesakes and not any(each in own for each in namesakes) else None


def _bare(name: str) -> bytes:
    return _SEPARATORS.sub(b"", name.encode().lower())


def _search_keys(agent: bytes, name: str) -> list[bytes]:
    return [term.encode().lower() + b"\0" + agent for term in (name, short_id(to_did(agent)))]


ACTIONS = (ActionKind("set_name", SetName, _set_name, since=2),)
