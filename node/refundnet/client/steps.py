"""How one implementation serves both `Client` and `AsyncClient`.

A client's method is a generator that does no I/O. It yields effects, such as "make this request", and is sent
their results. `@call` and `@stream` hand it to the blocking or the async runner, with the matching type.
"""

import functools
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Self, TypeVar, overload

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after_s: float | None = None


@dataclass(frozen=True, slots=True)
class Request:
    """Gives a `Reply`, or raises `NoAnswer`. A streamed success leaves its body to `NextChunk`."""

    url: str
    query: dict[str, Any]
    # With a body the method is POST, and without one GET.
    body: bytes | None
    timeout_s: float
    streamed: bool = False


class NextChunk:
    """Gives more bytes of the last streamed reply, or raises `NoAnswer` when it has ended."""


@dataclass(frozen=True, slots=True)
class Sleep:
    seconds: float


@dataclass(frozen=True, slots=True)
class Emit(Generic[T_co]):
    """Hands one item to whoever iterates over a `@stream` method."""

    item: T_co


class NoAnswer(Exception):
    """The connection failed or timed out. The node may or may not have got the request."""


class TimedOut(NoAnswer):
    """Unlike a refused connection, this may be a node that is only slow."""


Effect = Request | NextChunk | Sleep
Steps = Generator[Effect, Any, T]
Items = Generator[Effect | Emit[T], Any, None]


class Blocking:
    """Marks a client whose methods block."""


class Awaiting:
    """Marks a client whose methods are awaited."""


class call(Generic[P, T]):
    """A method with one result. Other methods reach it by `yield from Owner.method.steps(self, ...)`."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        self.steps = steps
        self.__doc__ = steps.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, client: Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        if client is None:
            return self
        steps: Any = self.steps.__get__(client)

        def blocking(*args: Any, **kwargs: Any) -> Any:
            return client._runner.run(steps(*args, **kwargs))

        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            return await client._runner.run(steps(*args, **kwargs))

        return functools.wraps(steps)(awaiting if isinstance(client, Awaiting) else blocking)


class stream(Generic[P, T]):
    """A method whose results are iterated over, with `for` or `async for`."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Items[T]]) -> None:
        self.steps = steps
        self.__doc__ = steps.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(self, client: Awaiting, owner: type) -> Callable[P, AsyncGenerator[T, None]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        if client is None:
            return self
        steps: Any = self.steps.__get__(client)
        return functools.wraps(steps)(lambda *args, **kwargs: client._runner.iterate(steps(*args, **kwargs)))
