"""The two clients: the same calls, on two runners."""

from typing import Self

from refundnet.client.accounts import AccountCalls
from refundnet.client.books import BookCalls
from refundnet.client.bounds import BoundCalls
from refundnet.client.cases import CaseCalls
from refundnet.client.escrow import EscrowCalls
from refundnet.client.events import EventCalls
from refundnet.client.evidence import EvidenceCalls
from refundnet.client.membership import MembershipCalls
from refundnet.client.names import NameCalls
from refundnet.client.offers import OfferCalls
from refundnet.client.operations import OperationCalls
from refundnet.client.packs import PackCalls
from refundnet.client.payments import PaymentCalls
from refundnet.client.reading import ReadingCalls
from refundnet.client.requests import RequestCalls
from refundnet.client.reserves import ReserveCalls
from refundnet.client.runners import AsyncRunner, BlockingRunner
from refundnet.client.steps import Awaiting, Blocking
from refundnet.client.tasks import TaskCalls


class Calls(
    MembershipCalls,
    BookCalls,
    BoundCalls,
    PackCalls,
    PaymentCalls,
    RequestCalls,
    EvidenceCalls,
    CaseCalls,
    EscrowCalls,
    OfferCalls,
    TaskCalls,
    NameCalls,
    ReserveCalls,
    OperationCalls,
    EventCalls,
    ReadingCalls,
    AccountCalls,
):
    """Every call. A new module of calls is added to this list, and nowhere else."""


class Client(Calls, Blocking):
    """An agent's way to a network, through one node or several. It signs locally; threads may share it."""

    _RUNNER = BlockingRunner

    def close(self) -> None:
        """Close the connections. Leaving a `with` block does this."""
        self._runner.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Calls, Awaiting):
    """`Client`, under asyncio or trio."""

    _RUNNER = AsyncRunner

    async def aclose(self) -> None:
        """Close the connections. Leaving an `async with` block does this."""
        await self._runner.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
