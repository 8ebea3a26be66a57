"""An agent's published name, and the one way in which it is shown."""

import re
import unicodedata
from dataclasses import dataclass

from refundnet_protocol.ledger.membership.names import MAX_NAME_BYTES, short_id

MAX_NAMES_ASKED = 1000
DID = re.compile(r"did:key:z[0-9A-Za-z]{47}")

_PUNCTUATION = frozenset(" .,'&+-_/:!?@#*\u30fc\u3005\u30fb\u00b7")
# Modifier letters are left out, since many look like quotes.
_LETTERS_AND_DIGITS = frozenset(("Lu", "Ll", "Lt", "Lo", "Nd"))
_MARKS = frozenset(("Mn", "Mc"))
# Unicode counts these as letters or marks, and they show as nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
# More marks than this on one letter can pile up over the lines around it.
_MOST_MARKS = 3


@dataclass(frozen=True)
class Name:
    """What an agent calls itself, which anybody can copy. Show `label`, and never `name` alone.

    `sponsor_name` is the policy's name for its sponsor's subgraph. `sponsors` is that of its own, if it is a
    sponsor itself. An agent that has published nothing has an empty `name`, and its whole id as its `label`.
    """

    agent: str
    name: str
    address: str
    sponsor: str | None
    sponsor_name: str | None
    sponsors: str | None
    short_id: str
    label: str


def label_of(agent: str, name: str, sponsor_name: str | None, sponsors: str | None = None) -> str:
    """Such as `"Ann's Books" (sponsor acme, id z6Mk...7Gq2kLmPa1B9xYz4)`.

    Only what is in quotes is the agent's choice, and nothing in it can close them. The rest starts with a
    Latin word, so that a name that is written from right to left cannot draw any of it in.
    """
    if not name:
        return agent
    standing = [f"sponsor {_plain(sponsor_name)}"] if sponsor_name else []
    standing += [f"itself the sponsor {_plain(sponsors)}"] if sponsors else []
    return f'"{_plain(name)}" ({", ".join(standing) or "no sponsor"}, id {short_id(agent)})'


def _plain(text: str) -> str:
    """Letters, digits and common punctuation. Anything else is spelt as an escape."""
    shown, marks_left = [], 0
    for character in text[:MAX_NAME_BYTES]:
        category = "blank" if _BLANK.match(character) else unicodedata.category(character)
        if category in _MARKS:
            is_plain, marks_left = marks_left > 0, marks_left - 1
        else:
            is_plain = category in _LETTERS_AND_DIGITS or character in _PUNCTUATION
            marks_left = _MOST_MARKS if category in _LETTERS_AND_DIGITS else 0
        shown.append(character if is_plain else f"\\u{{{ord(character):x}}}")
    return "".join(shown)
