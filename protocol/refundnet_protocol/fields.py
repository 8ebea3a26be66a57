"""Reading documents that people type (genesis, policy), with errors that name the field."""

import re
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from refundnet_protocol.amounts import format_amount, parse_amount
from refundnet_protocol.durations import FOREVER_MS, format_duration, parse_duration
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.keys import from_did
from refundnet_protocol.limits import MAX_NAME_BYTES
from refundnet_protocol.schema import MAX_INT

T = TypeVar("T")
# A share is held in parts per million.
WHOLE_PPM = 1_000_000

_NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9._:/-]{{0,{MAX_NAME_BYTES - 1}}}")


class Fields:
    """One table of a document. A field outside `known` is an error: it is most likely misspelt."""

    def __init__(self, data: Any, path: str, known: Collection[str] | None) -> None:
        if not isinstance(data, Mapping):
            raise Malformed(f"{path or 'the document'}: must be a table of fields")
        self.data: Mapping[str, Any] = data
        self._prefix = f"{path}." if path else ""
        for name in data:
            if known is not None and name not in known:
                close = get_close_matches(name.lower(), known, n=1)
                hint = f"did you mean {close[0]}?" if close else f"the fields are {', '.join(known)}"
                raise Malformed(f"unknown field {self.path(name)[:80]!r}; {hint}")

    def path(self, name: str) -> str:
        return self._prefix + name

    def error(self, name: str, problem: str) -> Malformed:
        return Malformed(f"{self.path(name)}: {problem}")

    def required(self, name: str, parse: Callable[[Any], T]) -> T:
        if name not in self.data:
            raise self.error(name, "is missing")
        try:
            return parse(self.data[name])
        except Malformed as error:
            raise self.error(name, str(error)) from None

    def optional(self, name: str, parse: Callable[[Any], T], default: T) -> T:
        return self.required(name, parse) if name in self.data else default

    def check_format(self, newest: int) -> None:
        """Call it first: a newer format may have fields that this release does not know."""
        version = self.required("format", integer(1, MAX_INT))
        if version > newest:
            raise self.error("format", f"{version} is newer than this release reads; upgrade refundnet")

    def table(self, name: str, known: Collection[str] | None) -> "Fields":
        return Fields(self.data.get(name, {}), self.path(name), known)

    def named_tables(self, name: str, known: Collection[str]) -> dict[str, "Fields"]:
        """Tables under names of the writer's choosing, such as `[assets.credit]`."""
        outer = self.table(name, None)
        try:
            names = [plain_name(inner) for inner in outer.data]
        except Malformed as error:
            raise self.error(name, str(error)) from None
        return {inner: outer.table(inner, known) for inner in names}

    def tables(self, name: str, known: Collection[str]) -> list["Fields"]:
        """A list of tables, counted from 1 in errors."""
        items: list[Any] = self.optional(name, _list, [])
        return [Fields(item, f"{self.path(name)}[{at}]", known) for at, item in enumerate(items, 1)]


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise Malformed("must be text in quotes")
    return value


def plain_name(value: Any) -> str:
    if not _NAME.fullmatch(text(value)):
        raise Malformed(
            f"{value[:80]!r} is not a name: use up to {MAX_NAME_BYTES} ASCII letters, digits and . _ : / -"
        )
    return text(value)


def hexadecimal(value: Any) -> bytes:
    spelling = text(value)
    try:
        return bytes.fromhex(spelling)
    except ValueError:
        raise Malformed("must be hexadecimal") from None


def agent(value: Any) -> bytes:
    return from_did(text(value).strip())


def agents(most: int) -> Callable[[Any], tuple[bytes, ...]]:
    """A set of agents, sorted so that the order in which they were typed does not matter."""

    def parse(value: Any) -> tuple[bytes, ...]:
        listed = [agent(item) for item in _list(value)]
        if len(listed) > most:
            raise Malformed(f"lists {len(listed)} agents; the limit is {most}")
        if len(set(listed)) < len(listed):
            raise Malformed("lists an agent twice")
        return tuple(sorted(listed))

    return parse


def integer(least: int, most: int) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        if type(value) is not int or not least <= value <= most:
            raise Malformed(f"must be a whole number from {least} to {most}")
        return value

    return parse


def amount(decimals: int, *, allow_zero: bool = False) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        if not isinstance(value, str):
            raise Malformed('must be an amount in quotes, such as "4.02"')
        return parse_amount(value.strip(), decimals, allow_zero=allow_zero)

    return parse


def duration(least_ms: int, most_ms: int = FOREVER_MS) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        if not isinstance(value, str) and not (type(value) is int and value == 0):
            raise Malformed('must be a duration with its unit, in quotes, such as "30d"')
        duration_ms = parse_duration(str(value))
        if not least_ms <= duration_ms <= most_ms:
            raise Malformed(f"must be from {format_duration(least_ms)} to {format_duration(most_ms)}")
        return duration_ms

    return parse


def share(least_ppm: int) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        spelling = "0%" if value == "0" or (type(value) is int and value == 0) else value
        if not isinstance(spelling, str) or not spelling.endswith("%"):
            raise Malformed('must be a percentage in quotes, such as "10%"')
        try:
            share_ppm = parse_amount(spelling[:-1].strip(), 4, allow_zero=True)
        except Malformed:
            raise Malformed('must be a percentage with up to 4 decimals, such as "2.5%"') from None
        if not least_ppm <= share_ppm <= WHOLE_PPM:
            raise Malformed(f"must be from {format_share(least_ppm)} to 100%")
        return share_ppm

    return parse


def format_share(share_ppm: int) -> str:
    return f"{format_amount(share_ppm, 4)}%"


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise Malformed("must be a list")
    return value
