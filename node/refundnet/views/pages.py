"""One page of a list."""

from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

DEFAULT_PAGE_ITEMS = 100
MAX_PAGE_ITEMS = 1000


@dataclass(frozen=True)
class Page(Generic[T]):
    """Pass `next` as `after` until it is null. A page may be short, or empty, before the end."""

    items: tuple[T, ...]
    next: str | None = None
