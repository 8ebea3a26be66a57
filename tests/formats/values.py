"""Hypothesis strategies derived from the same annotations as the codecs."""

import types
import typing
from enum import StrEnum

from hypothesis import strategies as st

from refundnet_protocol.schema import MAX_INT, Meaning, Range, Size


def values_of(hint):
    notes = getattr(hint, "__metadata__", ())
    hint = hint.__origin__ if notes else hint
    size = next((note for note in notes if isinstance(note, Size)), Size(0, 40))
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return st.one_of(st.none() if each is type(None) else values_of(each) for each in arguments)
    if origin is tuple:
        return st.lists(values_of(arguments[0]), min_size=size.least, max_size=min(size.most, 2)).map(tuple)
    if Meaning.UNITS in notes:
        return st.integers(size.least, 256**size.most - 1)
    if hint is int:
        limits = next((note for note in notes if isinstance(note, Range)), Range(0, MAX_INT))
        return st.integers(limits.least, limits.most)
    if hint is bool:
        return st.booleans()
    if hint is bytes:
        return st.binary(min_size=size.least, max_size=size.most)
    if hint is str and size.least == size.most:
        return st.text(st.characters(codec="ascii"), min_size=size.least, max_size=size.most)
    if hint is str:
        return st.text(min_size=size.least, max_size=min(size.most // 4, 10))
    if issubclass(hint, StrEnum):
        return st.sampled_from(hint)
    hints = typing.get_type_hints(hint, include_extras=True)
    return st.tuples(*(values_of(hints[name]) for name in hint._fields)).map(hint._make)
