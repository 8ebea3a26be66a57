"""Fills a view from ledger records, so that no field is mapped by hand.

A view's field takes the record's field of the same name, and the record's annotation says how to spell it:

    Amount, Units, Total     a decimal string in whole units
    Agent                    did:key
    other bytes              lower-case hex
    `x_ppm`, for a field `x` a share, such as "12.5%"
    another record           the view that the field names or, for a `dict`, `to_plain`'s table
    tuple[T, ...], T | None  the same, for each value that is there
    int, str, bool, an enum  as it is

So showing a record's new field takes one typed line in its view. A view never gains a field by itself,
because a field that has been shown once must be shown in every later release.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from refundnet_protocol.amounts import format_amount
from refundnet_protocol.fields import format_share
from refundnet_protocol.keys import to_did
from refundnet_protocol.plain import to_plain
from refundnet_protocol.policy import Policy, policy_to_dict
from refundnet_protocol.schema import Meaning

V = TypeVar("V")
# Takes a record's value and the asset's decimals, and returns the view's value.
_Spell = Callable[[Any, int | None], Any]


class _Copy(NamedTuple):
    view_field: str
    record_index: int
    record_field: str
    spell: _Spell


def derive(view: type[V], /, *records: object, decimals: int | None = None, **computed: object) -> V:
    """Build `view`. Each field comes from `computed`, or else from the first of `records` that has it.

    `decimals` are those of the asset that the amounts are in. Raises `TypeError` for a field that has no
    source, even if it has a default, and for one whose type does not fit its source.
    """
    plan = _plan(cast(Any, view), tuple(map(type, records)), frozenset(computed))
    copied = {
        copy.view_field: copy.spell(getattr(records[copy.record_index], copy.record_field), decimals)
        for copy in plan
    }
    return view(**copied, **computed)


@cache
def _plan(view: Any, records: tuple[type, ...], computed: frozenset[str]) -> tuple[_Copy, ...]:
    shown = get_type_hints(view)
    stored = [get_type_hints(record, include_extras=True) for record in records]
    plan = []
    for name in (field.name for field in fields(view) if field.name not in computed):
        try:
            plan.append(_find(name, shown[name], stored))
        except TypeError as error:
            raise TypeError(f"{view.__name__}.{name}: {error}; pass its value to `derive`") from None
    return tuple(plan)


def _find(name: str, shown: Any, stored: list[dict[str, Any]]) -> _Copy:
    for index, hints in enumerate(stored):
        if name in hints:
            return _Copy(name, index, name, _speller(hints[name], shown))
        if (share := f"{name}_ppm") in hints:
            return _Copy(name, index, share, _speller(hints[share], shown, is_share=True))
    raise TypeError("no record has this field")


def _speller(stored: Any, shown: Any, *, is_share: bool = False) -> _Spell:
    if get_origin(stored) is Annotated and _present(inner := get_args(stored)[0]) is not inner:
        # An optional field that a later version added has its `Since` outside the `| None`.
        stored = inner
    if _present(stored) is not stored:
        if _present(shown) is shown:
            raise TypeError("the record's value may be None, and the view's may not")
        spell = _speller(_present(stored), shown, is_share=is_share)
        return lambda value, decimals: None if value is None else spell(value, decimals)
    shown, notes = _present(shown), ()
    if get_origin(stored) is Annotated:
        stored, notes = get_args(stored)[0], get_args(stored)[1:]
    if get_origin(stored) is tuple and get_origin(shown) is tuple:
        item = _speller(get_args(stored)[0], get_args(shown)[0], is_share=is_share)
        return lambda values, decimals: tuple(item(value, decimals) for value in values)
    if is_share or Meaning.UNITS in notes or stored is bytes:
        if shown is not str:
            raise TypeError("amounts, shares, agents and ids are shown as `str`")
        if is_share:
            return lambda value, _: format_share(value)
        if Meaning.UNITS in notes:
            return lambda value, decimals: format_amount(value, _required(decimals))
        return (lambda value, _: to_did(value)) if Meaning.AGENT in notes else (lambda value, _: value.hex())
    if stored == shown:
        return lambda value, _: value
    if shown is str and isinstance(stored, type) and issubclass(stored, Enum):
        return lambda value, _: value.value
    if isinstance(shown, type) and is_dataclass(shown):
        return lambda value, decimals: derive(shown, value, decimals=decimals)
    if get_origin(shown) is dict and stored is Policy:
        return lambda value, _: policy_to_dict(value)
    if get_origin(shown) is dict:
        return lambda value, decimals: to_plain(value, _required(decimals))
    raise TypeError(f"the record holds {stored}, which cannot be shown as {shown}")


def _present(hint: Any) -> Any:
    """`T` for `T | None`, and any other annotation as it is."""
    if get_origin(hint) in (Union, UnionType):
        (hint,) = (member for member in get_args(hint) if member is not NoneType)
    return hint


def _required(decimals: int | None) -> int:
    if decimals is None:
        raise TypeError("a view with amounts needs `decimals`")
    return decimals
