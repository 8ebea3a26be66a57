"""What routes take. A route is always `async def`: the service may be used only from the event loop."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, NamedTuple, TypeVar

from fastapi import Depends, Query, Request
from pydantic import BaseModel, ConfigDict

from refundnet.api.answers import MAX_PAGE_BYTES, json_of
from refundnet.api.problems import behind
from refundnet.server.service import Service
from refundnet.views.ids import parse_id
from refundnet.views.pages import DEFAULT_PAGE_ITEMS, MAX_PAGE_ITEMS, Page
from refundnet.views.receipts import MAX_WAIT_S
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.keys import from_did

__all__ = ["MAX_NUMBER", "Node", "Paging", "StrictBody", "Wait", "from_did", "parse_id", "service_of"]

R = TypeVar("R")
V = TypeVar("V")

# The most that a height, a sequence or an epoch in a request may be. Adding to it still fits 63 bits.
MAX_NUMBER = 2**53
_CATCH_UP_S = 2
_NUMBER = re.compile(r"[0-9]{1,16}")
_KEY = re.compile(r"(?:[0-9a-f]{2}){0,256}")
_BAD_CURSOR = "after: pass the `next` of the page before, as it came"

Wait = Annotated[
    float, Query(ge=0, le=MAX_WAIT_S, description="How many seconds to wait for it, before answering.")
]


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _caught_up(
    request: Request,
    seen: Annotated[int, Query(ge=0, le=MAX_NUMBER, description="Answer from this height or later.")] = 0,
) -> Service:
    service = service_of(request)
    if seen > service.ledger.height and not await service.wait_for_height(seen, _CATCH_UP_S):
        raise behind(service.ledger.height, seen)
    return service


Node = Annotated[Service, Depends(_caught_up)]


class PageRequest(NamedTuple):
    cursor: str | None
    limit: int

    @property
    def after(self) -> int | None:
        """The cursor of a list that is ordered by a number."""
        if self.cursor is not None and not _NUMBER.fullmatch(self.cursor):
            raise Malformed(_BAD_CURSOR)
        return None if self.cursor is None else int(self.cursor)

    @property
    def after_key(self) -> bytes | None:
        """The cursor of a list that is ordered by bytes."""
        if self.cursor is not None and not _KEY.fullmatch(self.cursor):
            raise Malformed(_BAD_CURSOR)
        return None if self.cursor is None else bytes.fromhex(self.cursor)

    def page(self, rows: Iterable[R], view: Callable[[R], V], place: Callable[[R], int | bytes]) -> Page[V]:
        """Takes up to `limit` of `rows`, and fewer if they are large. `place` gives a row's cursor."""
        items: list[V] = []
        size_bytes = 0
        for row in rows:
            items.append(view(row))
            size_bytes += len(json_of(items[-1]))
            if len(items) == self.limit or size_bytes >= MAX_PAGE_BYTES:
                last = place(row)
                return Page(tuple(items), last.hex() if isinstance(last, bytes) else str(last))
        return Page(tuple(items))


async def _paging(
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_ITEMS, description="The most items.")] = DEFAULT_PAGE_ITEMS,
) -> PageRequest:
    return PageRequest(after, limit)


Paging = Annotated[PageRequest, Depends(_paging)]


class StrictBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
