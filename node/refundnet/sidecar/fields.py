"""Derives a route's fields from its call's parameters, and reads a request by them.

Only types that JSON can spell are let through. A parameter that could name a file or hold a key stops the
server from starting, until its call has a plain form in `calls.py`.
"""

import inspect
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields as dataclass_fields
from difflib import get_close_matches
from functools import cached_property, partial
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, create_model

from refundnet.client.core import check_idempotency_key
from refundnet.client.trades import check_amount
from refundnet.files.documents import unique_fields
from refundnet.files.formats import headed
from refundnet.nesting import load_json
from refundnet.periods import read_period
from refundnet.sidecar.failures import Failure, invalid
from refundnet.sidecar.table import Route
from refundnet.views.cases import Ruling
from refundnet.views.ids import parse_id
from refundnet.views.pages import DEFAULT_PAGE_ITEMS, MAX_PAGE_ITEMS
from refundnet.views.trades import Offer, Trade
from refundnet.web.bodies import MAX_JSON_VALUES
from refundnet_protocol.durations import parse_duration
from refundnet_protocol.keys import from_did
from refundnet_protocol.ledger.log import parse_receipt_id

KEY_HEADER = "Idempotency-Key"

_KEY = "idempotency_key"
# The agent's own work goes under these, and a caller that used one up would stop it.
_RESERVED_KEYS = ("agent:", "trade:", "claim:")
_CONFIG = ConfigDict(extra="forbid")

# The client checks these too, but its errors do not say which argument they are about.
_KINDS: dict[str, tuple[Callable[[str], object], str]] = {
    name: (check, description)
    for names, check, description in (
        (
            "amount bond bound price",
            partial(check_amount, allow_zero=True),
            'In whole units, such as "4.02".',
        ),
        ("trade sale offer case thread payment payout change", parse_id, "Its id, in hex."),
        ("file_hash subject", parse_id, "64 hex digits."),
        ("receipt refusal", parse_receipt_id, "A receipt's id."),
        ("agent payer payee receiver winner sponsor seller signer reader", from_did, "A did:key."),
        ("key_id key_ids new_key_id spenders sources", from_did, "A did:key."),
        ("required_sources provisional_sources", from_did, "A did:key."),
        ("record_within time_lock valid_for per delay", parse_duration, 'A duration, such as "30d".'),
        ("start end", lambda day: read_period(day, None), 'A day such as "2026-12-31", or an instant.'),
        ("tz", lambda zone: read_period("2000-01-01", None, zone), 'A time zone, such as "Europe/Paris".'),
    )
    for name in names.split()
}


class Form:
    """What one route takes."""

    def __init__(self, route: Route, call: Callable[..., Any]) -> None:
        signature = inspect.signature(call)
        parameters = {name: each for name, each in signature.parameters.items() if name != "timeout"}
        key = parameters.pop(_KEY, None) if route.method == "POST" else None
        self.route = route
        self.takes_key, self.needs_key = key is not None, key is not None and key.default is key.empty
        self.in_path: list[str] = re.findall(r"{(\w+)}", route.path)
        self.result: Any = signature.return_annotation
        self.is_list = inspect.isclass(origin := get_origin(self.result)) and hasattr(origin, "__next__")
        self._fields: dict[str, Any] = {
            name: (_json_type(name, each.annotation), ... if each.default is each.empty else each.default)
            for name, each in parameters.items()
        }
        if self.is_list:
            self._fields["limit"] = (Annotated[int, Field(ge=1, le=MAX_PAGE_ITEMS)], DEFAULT_PAGE_ITEMS)
            self._fields.setdefault("after", (str | None, None))
        self.has_own_cursor = "after" in parameters

    @cached_property
    def model(self) -> type[BaseModel]:
        """Made on first use, since making them all would slow the start."""
        return create_model(self.route.call, __config__=_CONFIG, **self._fields)

    def read(
        self, path: Mapping[str, str], query: Sequence[tuple[str, str]], body: bytes, keys: Sequence[str]
    ) -> dict[str, Any]:
        """The call's arguments. `keys` are the values of the Idempotency-Key header. Raises `Failure`."""
        is_post = self.route.method == "POST"
        if is_post and query:
            raise invalid(query[0][0], "a POST takes its fields in a JSON body, and not in its URL")
        given = _parse_body(body) if is_post else _parse_query(query)
        for name in given.keys() & path.keys():
            raise invalid(name, "is in the path already; leave it out")
        if is_post and _KEY in given:
            raise invalid(_KEY, f"goes in the {KEY_HEADER} header")
        try:
            if is_post:
                read = self.model.model_validate_json(json.dumps({**given, **path}), strict=True)
            else:
                read = self.model.model_validate({**given, **path})
        except ValidationError as error:
            raise self._failure(error) from None
        arguments = {name: getattr(read, name) for name in read.model_fields_set}
        if self.takes_key and (keys or self.needs_key):
            arguments[_KEY] = _read_key(keys)
        return arguments

    def _failure(self, error: ValidationError) -> Failure:
        # A misspelt field is also a missing one, and the spelling is the cause.
        fault = min(error.errors(), key=lambda each: each["type"] == "missing")
        place = ".".join(map(str, fault["loc"])) or "the body"
        if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            in_ruling = [each.name for each in dataclass_fields(Ruling)]
            known = (
                in_ruling if fault["loc"][1:] else [each for each in self._fields if each not in self.in_path]
            )
            close = get_close_matches(str(fault["loc"][-1])[:100], known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the fields are: {', '.join(known) or 'none'}"
            return invalid(place, f"is not a field; {hint}")
        return invalid(place, fault["ctx"]["error"] if fault["type"] == "value_error" else fault["msg"])


def blame(error: Exception, arguments: Mapping[str, Any]) -> Failure:
    """For an argument that the client turned down. Its message names the argument, or quotes it."""
    text = str(error)
    named = [name for name in arguments if re.search(rf"\b{name}\b", text)]
    # The ledger's formats put the field just before a colon.
    exact = [name for name in named if f"{name}:" in text]
    quoted = [name for name, value in arguments.items() if _is_quoted(value, text)]
    return Failure(400, "malformed", text, param=next(iter(exact + quoted + named), None))


def _is_quoted(value: Any, text: str) -> bool:
    items = value if isinstance(value, list | dict) else [value]
    return any(isinstance(each, str) and repr(each) in text for each in items)


def _json_type(name: str, hint: Any) -> Any:
    origin, members = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        if any((get_origin(each) or each) is os.PathLike for each in members):
            raise TypeError(f"{name} can name a file, which no request may do")
        # Of the ways to give a thing in Python, JSON has its id.
        chosen = next((each for each in (Ruling, str) if each in members), members[0])
        return _json_type(name, chosen) | None if NoneType in members else _json_type(name, chosen)
    if hint is str and name in _KINDS:
        check, description = _KINDS[name]
        return Annotated[str, AfterValidator(partial(_checked, check)), Field(description=description)]
    if hint in (str, int, bool, Any, Ruling):
        return hint
    if origin in (Iterable, Sequence):
        return list[_json_type(name, members[0])]  # type: ignore[misc]
    if origin in (Mapping, dict):
        return dict[str, _json_type("", members[1])]  # type: ignore[misc]
    if hint in (Offer, Trade):
        about = Field(description=f"A signed {hint.__name__.lower()}, as its maker was given it.")
        return Annotated[dict[str, Any], AfterValidator(partial(_document, hint)), about]
    raise TypeError(f"{name} is a {hint}, which JSON cannot spell")


def _checked(check: Callable[[str], object], text: str) -> str:
    check(text)
    return text


def _document(kind: type[Offer] | type[Trade], data: dict[str, Any]) -> Offer | Trade:
    # One that came inside another answer has no heading.
    return kind.from_dict(headed(kind.__name__.lower(), data))


def _parse_query(query: Sequence[tuple[str, str]]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, value in query:
        if name in given:
            raise invalid(name, "is given twice")
        given[name] = value
    return given


def _parse_body(body: bytes) -> dict[str, Any]:
    if sum(map(body.count, (b",", b"[", b"{"))) > MAX_JSON_VALUES:
        raise Failure(413, "too_large", f"the body holds more than the limit of {MAX_JSON_VALUES} values")
    try:
        given = load_json(body.strip() or b"{}", object_pairs_hook=unique_fields)
    except (ValueError, RecursionError) as error:
        raise Failure(400, "malformed", f"the body is not a JSON object: {error}") from None
    if not isinstance(given, dict):
        raise Failure(400, "malformed", "the body is not a JSON object")
    return given


def _read_key(keys: Sequence[str]) -> str:
    if len(keys) != 1:
        raise invalid(KEY_HEADER, "send this header once, with your own name for the action")
    (key,) = keys
    if not (key.isascii() and key.isprintable()):
        raise invalid(KEY_HEADER, "must be printable ASCII")
    if key.startswith(_RESERVED_KEYS):
        raise invalid(KEY_HEADER, f"the agent keeps {', '.join(_RESERVED_KEYS)} as beginnings for its own")
    try:
        check_idempotency_key(key)
    except ValueError as error:
        raise invalid(KEY_HEADER, error) from None
    return key
