"""Writes out the functions that turn one type of record into its wire form and back.

A refund converts ten records, and a loop over their fields would be slow. So each conversion is
compiled from text with one expression for each field, as `dataclasses` compiles an `__init__`. The text holds
only this module's own words and the numbers of fields. For two fields, the second added later, it is:

    def to_wire(value):
        f0, f1 = value
        wire = [f0, None if f1 is None else convert1(f1)]
        if f1 != default1: return wire
        return wire[:1]
"""

from collections.abc import Callable, Sequence
from typing import Any

Convert = Callable[[Any], Any]


def units_to_wire(units: int) -> bytes:
    return units.to_bytes((units.bit_length() + 7) // 8)


def writer(converts: Sequence[Convert | None], defaults: Sequence[Any]) -> Convert:
    """`converts` has None for a field that is its own wire form. `defaults` are those of the last fields."""
    count, least = len(converts), len(converts) - len(defaults)
    lines = [f"{_names(count)} = value", f"wire = [{_converted(converts)}]"]
    for at in reversed(range(least, count)):
        lines.append(f"if f{at} != default{at}: return {_first(at + 1, count)}")
    lines.append(f"return {_first(least, count)}")
    names = {f"default{at}": default for at, default in enumerate(defaults, least)}
    return _compile("to_wire", lines, converts, names)


def reader(record: type[Any], converts: Sequence[Convert | None], wire_defaults: Sequence[Any]) -> Convert:
    """`wire_defaults` are the wire forms of the last fields, for when they are left out."""
    count, least = len(converts), len(converts) - len(wire_defaults)
    whole = "[*value, *left_out[len(value)]]" if wire_defaults else "value"
    lines = [f"{_names(count)} = {whole}", f"return new(record, [{_converted(converts)}])"]
    left_out = {length: wire_defaults[length - least :] for length in range(least, count + 1)}
    return _compile(
        "from_wire", lines, converts, {"new": tuple.__new__, "record": record, "left_out": left_out}
    )


def _names(count: int) -> str:
    return f"[{', '.join(f'f{at}' for at in range(count))}]"


def _first(length: int, count: int) -> str:
    return "wire" if length == count else f"wire[:{length}]"


def _converted(converts: Sequence[Convert | None]) -> str:
    return ", ".join(_expression(at, convert) for at, convert in enumerate(converts))


def _expression(at: int, convert: Convert | None) -> str:
    field = f"f{at}"
    if convert is None:
        return field
    # Amounts are most of what is converted, so they are spared the call.
    if convert is units_to_wire:
        return f"None if {field} is None else {field}.to_bytes(({field}.bit_length() + 7) // 8)"
    return f"None if {field} is None else convert{at}({field})"


def _compile(
    name: str, lines: list[str], converts: Sequence[Convert | None], names: dict[str, Any]
) -> Convert:
    scope: dict[str, Any] = names | {f"convert{at}": convert for at, convert in enumerate(converts)}
    exec("\n    ".join([f"def {name}(value):", *lines]), scope)
    compiled: Convert = scope[name]
    return compiled
