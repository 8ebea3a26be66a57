"""The gate's facts as JSON, read from a file or a receipt.

A field is required if leaving it out could hide an earlier payment.
"""

from collections.abc import Callable, Collection
from enum import StrEnum
from typing import Any, TypeVar

from refundnet.files.formats import FORMAT
from refundnet.views.gate import GateAnswer, gate_view
from refundnet.views.ids import parse_id
from refundnet_protocol import fields
from refundnet_protocol.amounts import MAX_DECIMALS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.fields import Fields
from refundnet_protocol.hashing import ZERO_DIGEST
from refundnet_protocol.ledger.payments.facts import (
    DELIVERIES,
    MAX_ATTEMPTS,
    MAX_SOURCES,
    MAX_SPENDERS,
    OUTSIDE,
    REMEDIES,
    Attempt,
    Authority,
    Delivery,
    Facts,
    Observation,
    PayoutState,
    RailStatus,
    Remedy,
    Retry,
    check_roles,
)
from refundnet_protocol.schema import MAX_INT
from refundnet_protocol.versions import NEWEST_VERSION, OLDEST_VERSION, rules_of

T = TypeVar("T")
E = TypeVar("E", bound=StrEnum)

MAX_REPORTS = 1000
_MAX_NAME_CHARACTERS = 256
_number = fields.integer(0, MAX_INT)


def judge_facts(document: Any) -> GateAnswer:
    """The gate's answer for facts as JSON holds them. Any text can name an agent. Raises `ValueError`."""
    top = Fields(document, "", ("format", "protocol_version", *Facts._fields))
    if top.optional("format", _number, FORMAT) != FORMAT:
        raise top.error("format", f"this release reads format {FORMAT}")
    for name in ("amount", "attempts", "observations"):
        top.required(name, lambda value: value)
    attempts = _rows(top, "attempts", Attempt._fields, MAX_ATTEMPTS)
    remedy = _part(top, "remedy", Remedy._fields)
    # No asset is named, so the finest amount in the file sets the unit.
    spelt = [
        table.data.get(name) for table in (top, remedy, *attempts) if table for name in ("amount", "covers")
    ]
    places = [len(each.strip().partition(".")[2]) for each in spelt if isinstance(each, str)]
    decimals = min(max(places, default=0), MAX_DECIMALS)
    money, attempt_number = fields.amount(decimals), _attempt_number(len(attempts))
    amount = top.required("amount", money)
    authority, retry = _part(top, "authority", Authority._fields), _part(top, "retry", Retry._fields)
    facts = Facts(
        amount=amount,
        authority=_authority(authority) if authority else None,
        now_ms=top.optional("now_ms", _or_null(_number), None),
        sources=top.optional("sources", _each(_name, MAX_SOURCES), ()),
        attempts=tuple(
            Attempt(
                row.required("spender", _name),
                row.optional("amount", money, amount),
                row.optional("rail_key", lambda key: parse_id(fields.text(key), "a key"), ZERO_DIGEST),
            )
            for row in attempts
        ),
        observations=tuple(
            _observation(row, attempt_number)
            for row in _rows(top, "observations", Observation._fields, MAX_REPORTS)
        ),
        retry=Retry(retry.required("attempt", attempt_number), retry.required("granted", _flag))
        if retry
        else None,
        needs_delivery=top.optional("needs_delivery", _flag, True),
        deliveries=tuple(
            Delivery(row.required("source", _name), row.required("status", _one_of(DELIVERIES)))
            for row in _rows(top, "deliveries", Delivery._fields, MAX_REPORTS)
        ),
        remedy=Remedy(remedy.required("status", _one_of(REMEDIES)), remedy.optional("covers", money, amount))
        if remedy
        else None,
        payout=top.optional("payout", _or_null(_one_of(tuple(PayoutState))), None),
        contested=top.optional("contested", _each(attempt_number, MAX_ATTEMPTS + 1), ()),
        required_sources=top.optional("required_sources", _each(_name, MAX_SOURCES), ()),
        provisional_sources=top.optional("provisional_sources", _each(_name, MAX_SOURCES), ()),
    )
    check_roles(facts.sources, facts.required_sources, facts.provisional_sources)
    version = top.optional("protocol_version", fields.integer(OLDEST_VERSION, NEWEST_VERSION), NEWEST_VERSION)
    return gate_view(facts, decimals, rules_of(version), bytes.decode)


def judge_detail(detail: dict[str, Any]) -> GateAnswer:
    """The answer that a receipt's `detail` holds, by the gate of its own version. Raises `ValueError`."""
    if not isinstance(detail["facts"], dict):
        raise Malformed("facts: must be a table")
    version = _number(detail.get("protocol_version", OLDEST_VERSION))
    facts = {**detail["facts"], "protocol_version": min(version, NEWEST_VERSION)}
    if unconfirmed := _each(_number, MAX_REPORTS)(detail.get("needs_source", [])):
        rows = Fields(facts, "", facts).tables("observations", Observation._fields)
        facts["observations"] = [
            {**row.data, "needs_source": at in unconfirmed} for at, row in enumerate(rows)
        ]
    return judge_facts(facts)


def _authority(table: Fields) -> Authority:
    expires = _or_null(lambda value: None if value == "never" else _number(value))
    return Authority(
        table.required("spenders", _each(_name, MAX_SPENDERS)),
        table.required("expires_ms", expires),
        table.required("revoked", _flag),
    )


def _observation(row: Fields, attempt_number: Callable[[Any], int]) -> Observation:
    status = _one_of(tuple(RailStatus))
    return Observation(
        row.required("source", _name),
        row.required("attempt", attempt_number),
        row.required("status", status),
        row.optional("correction", _flag, False),
        row.optional("replaces", _or_null(status), None),
        row.optional("receipt", _or_null(_number), None),
        row.optional("needs_source", _flag, False),
    )


def _part(table: Fields, name: str, known: Collection[str]) -> Fields | None:
    return None if table.data.get(name) is None else table.table(name, known)


def _rows(table: Fields, name: str, known: Collection[str], most: int) -> list[Fields]:
    rows = table.tables(name, known)
    if len(rows) > most:
        raise table.error(name, f"has {len(rows)} items; the limit is {most}")
    return rows


def _or_null(parse: Callable[[Any], T]) -> Callable[[Any], T | None]:
    return lambda value: None if value is None else parse(value)


def _each(parse: Callable[[Any], T], most: int) -> Callable[[Any], tuple[T, ...]]:
    def parse_all(value: Any) -> tuple[T, ...]:
        if not isinstance(value, list) or len(value) > most:
            raise Malformed(f"must be a list of at most {most} items")
        items = tuple(map(parse, value))
        if len(set(items)) < len(items):
            raise Malformed("lists an item twice")
        return items

    return parse_all


def _one_of(choices: tuple[E, ...]) -> Callable[[Any], E]:
    def parse(value: Any) -> E:
        for choice in choices:
            if fields.text(value).strip().lower() == choice.lower():
                return choice
        raise Malformed(f"must be one of {', '.join(choices)}, not {value[:40]!r}")

    return parse


def _attempt_number(attempts: int) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        if _number(value) > attempts:
            raise Malformed(
                f"is {value}, but `attempts` lists {attempts}; {OUTSIDE} is for one outside the gate"
            )
        return int(value)

    return parse


def _name(value: Any) -> bytes:
    name = fields.text(value).strip()
    if not 1 <= len(name) <= _MAX_NAME_CHARACTERS or not name.isprintable():
        raise Malformed(f"a name is 1 to {_MAX_NAME_CHARACTERS} printable characters")
    return name.encode()


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise Malformed("must be true or false, with no quotes")
    return value
