"""Turns views (frozen dataclasses) into JSON data and back, by their annotations.

It is not pydantic because client commands must start fast. A reader ignores fields that it does not know, and
keeps an unknown enum value as a string, so an older client can talk to a newer node.
"""

from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")
Reader = Callable[[Any], Any]

# The metadata of a field that only its reader may set, so that no node can claim it.
NEVER_READ = {"never_read": True}

_JSON_NAMES = {str: "a string", int: "an integer", bool: "true or false", list: "a list", dict: "an object"}


class ShapeError(ValueError):
    """JSON data that is not the view that it should be."""

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(f"{path}: {problem}" if path else problem)
        self.problem, self.path = problem, path


def to_json(value: object) -> Any:
    """Plain JSON data for a view, or for lists and dicts that hold views."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {name: to_json(item) for name, item in value.items()}
    if is_dataclass(value):
        return {field.name: to_json(getattr(value, field.name)) for field in fields(value)}
    return str(value)


def from_json(view: type[T], data: object) -> T:
    """Read JSON data as a view, or raise `ShapeError` naming the field."""
    return cast(T, _reader(cast(Any, view))(data))


def _expect(kind: type, data: Any) -> Any:
    if type(data) is not kind:
        raise ShapeError(f"must be {_JSON_NAMES[kind]}")
    return data


@cache
def _reader(annotation: Any) -> Reader:
    # This recurses over our own annotations, never over the depth of the data.
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return lambda data: data
    if origin in (Union, UnionType):
        (present,) = (_reader(argument) for argument in arguments if argument is not NoneType)
        return lambda data: None if data is None else present(data)
    if origin is tuple:
        item = _reader(arguments[0])
        return lambda data: tuple(map(item, _expect(list, data)))
    if origin is dict:
        entry = _reader(arguments[1])
        return lambda data: {name: entry(value) for name, value in _expect(dict, data).items()}
    if is_dataclass(origin or annotation):
        return _view_reader(origin or annotation, arguments)
    if issubclass(annotation, Enum):
        members = {member.value: member for member in annotation}
        return lambda data: members.get(_expect(str, data), data)
    return lambda data: _expect(annotation, data)


def _view_reader(view: Any, arguments: tuple[Any, ...]) -> Reader:
    bound = dict(zip(getattr(view, "__parameters__", ()), arguments, strict=True))
    hints = get_type_hints(view)
    plan = []
    for field in fields(view):
        if field.metadata == NEVER_READ:
            continue
        hint = hints[field.name]
        if get_origin(hint) and (variables := getattr(hint, "__parameters__", ())):
            hint = hint[tuple(bound[variable] for variable in variables)]
        plan.append(
            (field.name, _reader(hint), field.default is MISSING and field.default_factory is MISSING)
        )

    def read(data: Any) -> Any:
        _expect(dict, data)
        values = {}
        for name, reader, required in plan:
            if name in data:
                try:
                    values[name] = reader(data[name])
                except ShapeError as error:
                    raise ShapeError(error.problem, f"{name}.{error.path}".rstrip(".")) from None
            elif required:
                raise ShapeError("is missing", name)
        return view(**values)

    return read
