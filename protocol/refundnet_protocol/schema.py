"""Strict codecs derived from annotated NamedTuples, so that each format is written down once.

A NamedTuple is a fixed array of its fields. A field is one of:

    int                      0 to 2^63-1, or within a `Range`
    Amount, Units            minimal big-endian bytes; an Amount is above zero
    bool
    bytes, str               within a `Size`, in bytes
    a StrEnum                its value
    tuple[T, ...]            within a `Size`, in items
    T | None                 as a field of a record
    another NamedTuple
"""

import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from operator import call
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from refundnet_protocol.encoding import Malformed, pack, unpack, unpack_own

T = TypeVar("T")
MAX_INT = 2**63 - 1


@dataclass(frozen=True)
class Size:
    least: int
    most: int


@dataclass(frozen=True)
class Range:
    least: int
    most: int


class Meaning(StrEnum):
    """What a field stands for, where its Python type does not say."""

    AGENT = "agent"
    UNITS = "units"


Agent = Annotated[bytes, Size(32, 32), Meaning.AGENT]
Digest = Annotated[bytes, Size(32, 32)]
Signature = Annotated[bytes, Size(64, 64)]
Units = Annotated[int, Size(0, 32), Meaning.UNITS]
Amount = Annotated[int, Size(1, 32), Meaning.UNITS]
# Sums of amounts, which no single amount's limit binds.
Total = Annotated[int, Size(0, 48), Meaning.UNITS]

_Convert = Callable[[Any], Any]


class _Field(NamedTuple):
    check: _Convert
    # None where the value and its wire form are the same, which keeps the hot path short.
    to_wire: _Convert | None = None
    from_wire: _Convert | None = None


class _FieldError(Malformed):
    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}")
        self.path = path
        self.problem = problem


class Codec(Generic[T]):
    """Get one from `codec(SomeNamedTuple)`."""

    def __init__(self, hint: Any) -> None:
        field = _field(hint)
        self.check: Callable[[Any], T] = field.check
        self.to_wire: Callable[[T], Any] = field.to_wire or _same
        self.from_wire: Callable[[Any], T] = field.from_wire or _same
        to_wire = field.to_wire
        self.encode: Callable[[T], bytes] = (lambda value: pack(to_wire(value))) if to_wire else pack

    def decode(self, data: bytes) -> T:
        """Read bytes from outside, checking every type and limit. Raises `Malformed`."""
        return self.check(unpack(data))

    def load(self, data: bytes) -> T:
        """Read bytes that this node encoded itself."""
        return self.from_wire(unpack_own(data))

    def validate(self, value: T) -> T:
        """Check a value built in Python as a peer would check it. Raises `Malformed`."""
        try:
            data = self.encode(value)
        except (ValueError, TypeError, OverflowError, AttributeError, IndexError) as error:
            raise Malformed(f"cannot be encoded: {error}") from None
        return self.decode(data)


_codecs: dict[Any, Codec[Any]] = {}


def codec(record: type[T]) -> Codec[T]:
    found = _codecs.get(record)
    if found is None:
        found = _codecs[record] = Codec(record)
    return found


def _same(value: Any) -> Any:
    return value


def _field(hint: Any) -> _Field:
    notes: tuple[Any, ...] = ()
    if typing.get_origin(hint) is Annotated:
        notes = hint.__metadata__
        hint = hint.__origin__
    size = next((note for note in notes if isinstance(note, Size)), Size(0, MAX_INT))
    origin = typing.get_origin(hint)
    if origin in (typing.Union, types.UnionType):
        (inner,) = (member for member in typing.get_args(hint) if member is not type(None))
        return _optional(_field(inner))
    if origin is tuple:
        return _sequence(_field(typing.get_args(hint)[0]), size)
    if hint is int and Meaning.UNITS in notes:
        return _units(size)
    if hint is int:
        return _integer(next((note for note in notes if isinstance(note, Range)), Range(0, MAX_INT)))
    if hint is bool:
        return _Field(_check_bool)
    if hint in (bytes, str):
        return _string(hint, size)
    if issubclass(hint, StrEnum):
        return _choice(hint)
    return _record(hint)


def _check_bool(value: Any) -> bool:
    if type(value) is not bool:
        raise Malformed("must be true or false")
    return value


def _integer(limits: Range) -> _Field:
    least, most = limits.least, limits.most

    def check(value: Any) -> int:
        if type(value) is not int or not least <= value <= most:
            raise Malformed(f"must be an integer from {least} to {most}")
        return value

    return _Field(check)


def _units(size: Size) -> _Field:
    def check(value: Any) -> int:
        if type(value) is not bytes or value[:1] == b"\0":
            raise Malformed("must be an amount in minimal big-endian bytes")
        if len(value) < size.least:
            raise Malformed("must be above zero")
        if len(value) > size.most:
            raise Malformed(f"must be below 2^{8 * size.most}")
        return int.from_bytes(value)

    return _Field(check, _units_to_wire, int.from_bytes)


def _units_to_wire(units: int) -> bytes:
    return units.to_bytes((units.bit_length() + 7) // 8)


# The same, to be written into a record's converter.
_UNITS_SOURCE = "v{0}.to_bytes((v{0}.bit_length() + 7) // 8)"


def _string(kind: Any, size: Size) -> _Field:
    least, most = size.least, size.most
    length = f"{least}" if least == most else f"{least} to {most}"
    noun = "bytes" if kind is bytes else "bytes of text"

    def check(value: Any) -> Any:
        if type(value) is not kind or not least <= len(value if kind is bytes else value.encode()) <= most:
            raise Malformed(f"must be {length} {noun}")
        return value

    return _Field(check)


def _choice(kind: type[StrEnum]) -> _Field:
    members = {member.value: member for member in kind}

    def check(value: Any) -> StrEnum:
        if type(value) is not str or value not in members:
            raise Malformed(f"must be one of {', '.join(members)}")
        return members[value]

    return _Field(check, None, members.__getitem__)


def _optional(inner: _Field) -> _Field:
    """Only a record's field can be optional, and a record converts no None."""
    return inner._replace(check=lambda value: None if value is None else inner.check(value))


def _sequence(item: _Field, size: Size) -> _Field:
    def each(convert: _Convert) -> _Convert:
        return lambda values: tuple(map(convert, values))

    def check(value: Any) -> tuple[Any, ...]:
        if type(value) is not tuple:
            raise Malformed("must be a list")
        if not size.least <= len(value) <= size.most:
            raise Malformed(f"must have {size.least} to {size.most} items, not {len(value)}")
        return tuple(map(item.check, value))

    return _Field(check, item.to_wire and each(item.to_wire), item.from_wire and each(item.from_wire))


def _record(record: Any) -> _Field:
    hints = typing.get_type_hints(record, include_extras=True)
    names: tuple[str, ...] = record._fields
    fields = [_field(hints[name]) for name in names]
    checks = [field.check for field in fields]
    writers, readers = [field.to_wire for field in fields], [field.from_wire for field in fields]

    def check(value: Any) -> Any:
        if type(value) is not tuple or len(value) != len(checks):
            raise Malformed(f"must be a list of {len(checks)} fields ({record.__name__})")
        checked: list[Any] = []
        try:
            # What was checked before a failure stays in the list, and so tells which field it was.
            checked.extend(map(call, checks, value))
        except _FieldError as error:
            raise _FieldError(f"{names[len(checked)]}.{error.path}", error.problem) from None
        except Malformed as error:
            raise _FieldError(names[len(checked)], str(error)) from None
        return tuple.__new__(record, checked)

    return _Field(check, _converter(writers, None) if any(writers) else None, _converter(readers, record))


def _converter(converts: list[_Convert | None], record: Any) -> _Convert:
    """A function that converts each field that is not None, and gives a `record` or else a plain tuple.

    It is written out as source, as `namedtuple` and `dataclasses` do: a loop would take twice as long.
    """
    scope = {"new": tuple.__new__, "record": record, **{f"f{at}": each for at, each in enumerate(converts)}}
    calls = tuple(each and (_UNITS_SOURCE if each is _units_to_wire else "f{0}(v{0})") for each in converts)
    exec(_converter_code(calls, record is not None), scope)
    convert: _Convert = scope["convert"]
    return convert


@lru_cache(maxsize=256)
def _converter_code(calls: tuple[str | None, ...], as_record: bool) -> types.CodeType:
    if not any(calls):
        return compile("def convert(value): return new(record, value)", "<codec>", "exec")
    names = "".join(f"v{at}, " for at in range(len(calls)))
    items = "".join(
        f"None if v{at} is None else {source.format(at)}, " if source else f"v{at}, "
        for at, source in enumerate(calls)
    )
    result = f"new(record, ({items}))" if as_record else items
    return compile(f"def convert(value): {names} = value; return {result}", "<codec>", "exec")
