"""Records as people and JSON see them: agents as did:key, bytes as hex, amounts in whole units."""

import types
import typing
from enum import StrEnum
from functools import cache
from typing import Annotated, Any, TypeVar

from refundnet_protocol import fields
from refundnet_protocol.amounts import format_amount, parse_amount
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.keys import to_did
from refundnet_protocol.policy import Policy, policy_from_dict, policy_to_dict
from refundnet_protocol.schema import Meaning, added_fields, codec

T = TypeVar("T")


def to_plain(record: Any, decimals: int) -> dict[str, Any]:
    """A NamedTuple as a dict. `decimals` are those of the asset that its amounts are in.

    A field that a later version added is left out while it has its default, so that an old receipt or
    evidence pack reads as it always did.
    """
    kind: Any = type(record)
    added, defaults = added_fields(kind), kind._field_defaults
    return {
        name: _write(value, hint, decimals)
        for (name, hint), value in zip(_hints(kind).items(), record, strict=True)
        if name not in added or value != defaults[name]
    }


def from_plain(kind: type[T], data: Any, decimals: int) -> T:
    """The inverse of `to_plain`; a field with a default may be left out. Raises `Malformed`."""
    return codec(kind).validate(_read(data, kind, decimals))


@cache
def _hints(kind: Any) -> dict[str, Any]:
    return typing.get_type_hints(kind, include_extras=True)


@cache
def _unwrap(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    """The type inside any `Annotated` and `| None`, and its notes, with `NoneType` if it is optional."""
    if typing.get_origin(hint) is Annotated:
        inner, notes = hint.__origin__, hint.__metadata__
    elif typing.get_origin(hint) in (typing.Union, types.UnionType):
        (inner,) = (member for member in typing.get_args(hint) if member is not types.NoneType)
        notes = (types.NoneType,)
    else:
        return hint, ()
    kind, inner_notes = _unwrap(inner)
    return kind, (*notes, *inner_notes)


def _write(value: Any, hint: Any, decimals: int) -> Any:
    if value is None:
        return None
    kind, notes = _unwrap(hint)
    if Meaning.UNITS in notes:
        return format_amount(value, decimals)
    if kind is bytes:
        return to_did(value) if Meaning.AGENT in notes else value.hex()
    if typing.get_origin(kind) is tuple:
        return [_write(item, typing.get_args(kind)[0], decimals) for item in value]
    if isinstance(value, Policy):
        # Its amounts are in several assets.
        return policy_to_dict(value)
    if isinstance(value, tuple):
        return to_plain(value, decimals)
    return value.value if isinstance(value, StrEnum) else value


def _read(value: Any, hint: Any, decimals: int) -> Any:
    kind, notes = _unwrap(hint)
    if value is None and types.NoneType in notes:
        return None
    if Meaning.UNITS in notes:
        return parse_amount(fields.text(value), decimals, allow_zero=True)
    if Meaning.AGENT in notes:
        return fields.agent(value)
    if kind is bytes:
        return fields.hexadecimal(value)
    if typing.get_origin(kind) is tuple:
        if not isinstance(value, list):
            raise Malformed("must be a list")
        return tuple(_read(item, typing.get_args(kind)[0], decimals) for item in value)
    if kind is Policy:
        return policy_from_dict(value)
    if issubclass(kind, tuple):
        return _read_record(value, kind, decimals)
    return value


def _read_record(data: Any, kind: Any, decimals: int) -> Any:
    table = fields.Fields(data, "", kind._fields)

    def read(name: str, hint: Any) -> Any:
        return table.required(name, lambda value: _read(value, hint, decimals))

    given = (item for item in _hints(kind).items() if item[0] in data or item[0] not in kind._field_defaults)
    return kind(**{name: read(name, hint) for name, hint in given})
