"""The clients' calls for refund requests."""

from refundnet.client.errors import NotFound
from refundnet.client.matching import having
from refundnet.client.steps import Items, Steps, call, stream
from refundnet.client.trades import TradeCalls, TradeLike, TradeRef, check_amount
from refundnet.views.ids import parse_id
from refundnet.views.receipts import Event, OperationStatus, Receipt
from refundnet.views.threads import EscalationCount, Grouping, Thread
from refundnet_protocol.ledger.requests.opening import Delegate, RequestRefund
from refundnet_protocol.ledger.requests.records import TurnKind
from refundnet_protocol.ledger.requests.turns import TakeTurn
from refundnet_protocol.ledger.verdicts import Verdict

# A thread, its id, or the receipt of an accepted request or turn in it.
ThreadLike = Thread | Receipt | str


class RequestCalls(TradeCalls):
    @call
    def request_refund(
        self,
        trade: TradeLike,
        amount: str,
        *,
        idempotency_key: str,
        note: str = "",
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Ask the other party for a refund. An accepted receipt stands for the new thread."""
        check_amount(amount)
        _check_note(note)
        ref = yield from self._trade(trade)
        action = RequestRefund(ref.id, (yield from self._trade_units(ref, amount)), note)
        return (yield from self._act_on(ref, action, idempotency_key, timeout))

    @call
    def delegate(
        self,
        thread: ThreadLike,
        trade: TradeLike,
        amount: str | None = None,
        *,
        idempotency_key: str,
        note: str = "",
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Pass a request on, along a trade that you paid for. By default it asks for the same amount."""
        thread_id = _thread_id(thread)
        _check_note(note)
        ref = yield from self._trade(trade)
        units = None if amount is None else (yield from self._trade_units(ref, amount))
        self._saw(getattr(thread, "height", None))
        return (
            yield from self._act_on(ref, Delegate(thread_id, ref.id, units, note), idempotency_key, timeout)
        )

    @call
    def take_turn(
        self,
        thread: ThreadLike,
        kind: str,
        note: str = "",
        *,
        idempotency_key: str,
        amount: str | None = None,
        file_hash: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Speak in a thread: `ask`, `clarify`, `offer`, `decline`, `evidence` or `withdraw`.

        An offer has an `amount`. Evidence has a `file_hash`, which is the file's SHA-256 in hex.
        """
        thread_id = _thread_id(thread)
        _check_note(note)
        if kind not in list(TurnKind):
            raise ValueError(f"a turn's kind is one of {', '.join(TurnKind)}, not {str(kind)[:40]!r}")
        if (kind == TurnKind.OFFER) != (amount is not None):
            raise ValueError("an offer has an amount, and no other turn has one")
        if (kind == TurnKind.EVIDENCE) != (file_hash is not None):
            raise ValueError("evidence has a file_hash, and no other turn has one")
        digest = None if file_hash is None else parse_id(file_hash, "a file's SHA-256")
        units = None if amount is None else (yield from self._thread_units(thread, amount))
        self._saw(getattr(thread, "height", None))
        action = TakeTurn(thread_id, TurnKind(kind), note, units, digest)
        return (yield from self._act(action, idempotency_key, timeout))

    @call
    def thread(self, thread: ThreadLike) -> Steps[Thread]:
        """Where a thread stands. Raises `NotFound`."""
        return (yield from self._get(Thread, self._thread_path(thread), having(id=_thread_id(thread).hex())))

    @stream
    def thread_history(self, thread: ThreadLike) -> Items[Event]:
        """A thread's turns, oldest first, with its blocks, its refunds and news of its delegations."""
        yield from self._items(Event, f"{self._thread_path(thread)}/history")

    @stream
    def inbox(self, agent: str | None = None) -> Items[Thread]:
        """The threads that wait for an agent, by default this one, oldest first."""
        yield from self._items(Thread, f"/v1/agents/{self._agent(agent)}/inbox")

    @stream
    def threads(self, agent: str | None = None) -> Items[Thread]:
        """Every thread that an agent, by default this one, has been a side of, oldest first."""
        yield from self._items(Thread, f"/v1/agents/{self._agent(agent)}/threads")

    @stream
    def escalations(self, by: str = "guard") -> Items[EscalationCount]:
        """Past escalations of threads, counted by `guard`, or by `pair` of agents and guard."""
        if by not in list(Grouping):
            raise ValueError(f"escalations are grouped by {' or '.join(Grouping)}, not {str(by)[:40]!r}")
        yield from self._items(EscalationCount, "/v1/escalations", by=str(by))

    def _thread_path(self, thread: ThreadLike) -> str:
        thread_id = _thread_id(thread)
        self._saw(getattr(thread, "height", None))
        return f"/v1/threads/{thread_id.hex()}"

    def _thread_units(self, thread: ThreadLike, amount: str) -> Steps[int]:
        check_amount(amount)
        try:
            asset = (
                (yield from RequestCalls.thread.steps(self, thread)).asset
                if isinstance(thread, str)
                else thread.asset
            )
        except NotFound:
            # It may be known by the time that the turn runs, so its decimals must not be guessed.
            if (yield from self._shared_decimals()) is None:
                raise
            asset = None
        return (yield from self._trade_units(TradeRef(b"", asset), amount))


def _thread_id(thread: ThreadLike) -> bytes:
    if isinstance(thread, Receipt):
        # A dry run has a verdict too, but opened nothing.
        outcome = thread.verdict if thread.status is OperationStatus.FINAL else thread.status
        if outcome not in (Verdict.REQUEST_ACCEPTED, Verdict.TURN_ACCEPTED):
            raise ValueError(f"this receipt is {outcome}, so it stands for no thread")
        return parse_id(thread.subject or "")
    if not isinstance(thread, Thread | str):
        raise TypeError(f"give a thread, its id or a request's receipt, not {type(thread).__name__}")
    return parse_id(thread if isinstance(thread, str) else thread.id, "a thread's id")


def _check_note(note: str) -> None:
    if not isinstance(note, str):
        raise TypeError(f"note is a string, not {type(note).__name__}")
