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

A record grows by fields at its end that have a default and are marked `Since(version)`. The encoding leaves
out those last fields that hold their defaults. So a value that uses nothing new has the bytes, the id and the
signature that it always had, and every value still has one encoding. An enum grows by `added_in`.
"""

import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from operator import call
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from refundnet_protocol.encoding import Malformed, pack, unpack, unpack_own
from refundnet_protocol.unrolling import Convert, reader, units_to_wire, writer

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


@dataclass(frozen=True)
class Since:
    """The protocol version that added a field."""

    version: int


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

_new_tuple = tuple.__new__


class _Field(NamedTuple):
    check: Convert
    # None where the value and its wire form are the same, which keeps the hot path short.
    to_wire: Convert | None = None
    from_wire: Convert | None = None
    # The protocol version that a value needs. None where that is always the first.
    version_of: Callable[[Any], int] | None = None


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
        # The first protocol version that can spell a value.
        self.version_of: Callable[[T], int] = field.version_of or _first_version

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
    try:
        return _codecs[record]
    except KeyError:
        return _codecs.setdefault(record, Codec(record))


_added_members: dict[type[StrEnum], dict[StrEnum, int]] = {}


def added_in(version: int, *members: StrEnum) -> None:
    """Call it just below an enum that actions or the policy hold, for members that a version added."""
    for member in members:
        _added_members.setdefault(type(member), {})[member] = version


@cache
def added_fields(record: Any) -> dict[str, int]:
    """The fields that a record has grown by, in order, each with its version."""
    hints = typing.get_type_hints(record, include_extras=True)
    notes = ((name, note) for name in record._fields for note in getattr(hints[name], "__metadata__", ()))
    added = {name: note.version for name, note in notes if isinstance(note, Since)}
    is_last = tuple(added) == record._fields[len(record._fields) - len(added) :]
    in_order = list(added.values()) == sorted(added.values())
    if not (is_last and in_order and added.keys() <= record._field_defaults.keys()):
        raise TypeError(f"{record.__name__}: added fields come last, oldest first, and have defaults")
    return added


def _same(value: Any) -> Any:
    return value


def _first_version(value: Any) -> int:
    return 1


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

    return _Field(check, units_to_wire, int.from_bytes)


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

    added = _added_members.get(kind)
    return _Field(check, None, members.__getitem__, (lambda value: added.get(value, 1)) if added else None)


def _optional(inner: _Field) -> _Field:
    """Only a record's field can be optional, and a record converts no None."""
    return inner._replace(check=lambda value: None if value is None else inner.check(value))


def _sequence(item: _Field, size: Size) -> _Field:
    def each(convert: Convert) -> Convert:
        return lambda values: tuple(map(convert, values))

    def check(value: Any) -> tuple[Any, ...]:
        if type(value) is not tuple:
            raise Malformed("must be a list")
        if not size.least <= len(value) <= size.most:
            raise Malformed(f"must have {size.least} to {size.most} items, not {len(value)}")
        return tuple(map(item.check, value))

    version_of = item.version_of
    return _Field(
        check=check,
        to_wire=item.to_wire and each(item.to_wire),
        from_wire=item.from_wire and each(item.from_wire),
        version_of=version_of and (lambda values: max(map(version_of, values), default=1)),
    )


@cache
def _record(record: Any) -> _Field:
    hints = typing.get_type_hints(record, include_extras=True)
    fields = [_field(hints[name]) for name in record._fields]
    added = added_fields(record)
    # How many fields it had at first and has now, and the defaults of those that it has grown by.
    least, most = len(fields) - len(added), len(fields)
    defaults = tuple(record._field_defaults[name] for name in added)
    # By the length of a wire form: the defaults that it leaves out.
    left_out = {length: defaults[length - least :] for length in range(least, most + 1)}
    checks, writers = [field.check for field in fields], [field.to_wire for field in fields]
    wire_defaults = [
        default if write is None or default is None else write(default)
        for write, default in zip(writers[least:], defaults, strict=True)
    ]
    growing = [(at, field.version_of) for at, field in enumerate(fields) if field.version_of]

    def length_of(value: Any) -> int:
        return next(length for length, rest in left_out.items() if value[length:] == rest)

    def check(wire: Any) -> Any:
        if type(wire) is not tuple or (length := len(wire)) not in left_out:
            count = f"{least} to {most}" if added else least
            raise Malformed(f"must be a list of {count} fields ({record.__name__})")
        items: list[Any] = []
        try:
            # What was checked before a failure stays in the list, and so tells which field it was.
            items.extend(map(call, checks, wire))
        except _FieldError as error:
            raise _FieldError(f"{record._fields[len(items)]}.{error.path}", error.problem) from None
        except Malformed as error:
            raise _FieldError(record._fields[len(items)], str(error)) from None
        if length > least and items[-1] == defaults[length - least - 1]:
            raise _FieldError(record._fields[length - 1], "must be left out when it has its default")
        items += left_out[length]
        return _new_tuple(record, items)

    def version_of(value: Any) -> int:
        version = 1 if value[least:] == defaults else added[record._fields[length_of(value) - 1]]
        for at, inner in growing:
            if value[at] is not None:
                version = max(version, inner(value[at]))
        return version

    return _Field(
        check=check,
        to_wire=writer(writers, defaults) if any(writers) or added else None,
        from_wire=reader(record, [field.from_wire for field in fields], wire_defaults),
        version_of=version_of if growing or added else None,
    )
