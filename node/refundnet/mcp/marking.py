"""Marks what other agents wrote, so that a model can tell it from what this server says.

Text is marked unless it is known to be the ledger's own, so a field that is added later starts out marked.
"""

import re
from enum import StrEnum
from typing import Any

from refundnet.text import printable
from refundnet.views.codec import to_json

MARK = "untrusted_text"

# Ids, agents and amounts.
_NO_WORDS = re.compile(r"[0-9a-f]{64}(-[0-9]+)?|did:key:z6Mk[0-9A-Za-z]{44}|[0-9]+(\.[0-9]+)?")
# An agent chooses these, so they are marked even when they look like an id.
_FREE_TEXT = frozenset(
    ("reference", "rail_reference", "note", "answer", "paying_address", "pay_to", "reason", "value")
)
# Fields whose words come from the ledger's code or its policy.
_OWN_WORDS = frozenset(
    (
        "asset",
        "case_state",
        "cause",
        "decision",
        "directive",
        "guard",
        "kind",
        "label",
        "meaning",
        "missing",
        "relation",
        "role",
        "rule",
        "state",
        "status",
        "verdict",
    )
)


def marked(value: object) -> Any:
    """A view or plain data as JSON data, without its empty fields."""
    return _mark(to_json(value), "")


def _mark(value: Any, field: str) -> Any:
    # This recurses only as deep as a view goes.
    if isinstance(value, dict):
        return {name: _mark(item, name) for name, item in value.items() if item not in (None, "", [], {})}
    if isinstance(value, list):
        return [_mark(item, field) for item in value]
    if not isinstance(value, str):
        return value
    is_ours = field in _OWN_WORDS or isinstance(value, StrEnum)
    if is_ours or (field not in _FREE_TEXT and _NO_WORDS.fullmatch(value)):
        return str(value)
    return {MARK: printable(value)}
