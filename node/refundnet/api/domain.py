"""What one part of the ledger adds to the API."""

from collections.abc import Callable
from typing import NamedTuple

from fastapi import APIRouter

from refundnet.server.service import Service
from refundnet.views.explanations import Explanation


class Domain(NamedTuple):
    router: APIRouter
    # Given any 32-byte id. None if it is not one of this domain's.
    explain: Callable[[Service, bytes], Explanation | None] | None = None
    # Given every explanation, such as a trade's or an agent's. Returns it, with what this domain can add.
    amend: Callable[[Service, Explanation], Explanation] | None = None
