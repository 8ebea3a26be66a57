"""What an id stands for, in words."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Fact:
    """One labelled line of an explanation."""

    label: str
    value: str


@dataclass(frozen=True)
class Related:
    """Another id worth explaining. For the role `cause`, `relation` is `before` or `concurrent`."""

    role: str
    id: str
    summary: str = ""
    relation: str | None = None


@dataclass(frozen=True)
class Explanation:
    """`data` is the thing itself, as its own route gives it. `settled` is false while an outcome is open."""

    id: str
    kind: str
    summary: str
    facts: tuple[Fact, ...] = ()
    related: tuple[Related, ...] = ()
    data: dict[str, Any] = field(default_factory=dict)
    settled: bool = True


def facts(*pairs: tuple[str, object]) -> tuple[Fact, ...]:
    """Labelled values, leaving out those that are None or empty."""
    return tuple(Fact(label, _words(value)) for label, value in pairs if value not in (None, "", (), [], {}))


def _words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(_words, value))
    if isinstance(value, dict):
        return "; ".join(f"{fact.label} {fact.value}" for fact in facts(*value.items()))
    return str(value)
