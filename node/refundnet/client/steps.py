"""How one implementation serves both `Client` and `AsyncClient`.

A client's method is a generator that does no I/O. It yields effects, such as "make this request", and is sent
their results. `@call` and `@stream` hand it to the blocking or the async runner, with the matching type.
"""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from dataclasses import dataclass
from types import GenericAlias
from typing import (
    Any,
    Concatenate,
    Generic,
    NamedTuple,
    ParamSpec,
    Self,
    TypeVar,
    get_args,
    get_origin,
    overload,
)

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after_s: float | None = None


@dataclass(frozen=True, slots=True)
class Request:
    """Gives a `Reply`, or raises `NoAnswer`. A streamed success leaves its body to `NextChunk`.

    A stream stays open during other requests, until the next streamed one.
    """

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


class Behind(TimedOut):
    """The node has not reached what the client has seen, or cannot prove its answer yet."""


class Lied(NoAnswer):
    """The node's answer is not what was signed or what the validators certified."""


Effect = Request | NextChunk | Sleep
Steps = Generator[Effect, Any, T]
Items = Generator[Effect | Emit[T], Any, None]


class Blocking:
    """Marks a client whose methods block."""


class Awaiting:
    """Marks a client whose methods are awaited."""


class _Method:
    """Stands in a class for a generator of steps, and shows each kind of client an ordinary method."""

    def __init__(self, steps: Callable[..., Any], blocking: Any, awaiting: Any) -> None:
        self._for_kind = {Blocking: blocking, Awaiting: awaiting}
        self.__doc__ = steps.__doc__

    def _bind(self, client: object, owner: type) -> Any:
        for kind, method in self._for_kind.items():
            if issubclass(owner, kind):
                return method.__get__(client, owner)
        return self


class call(_Method, Generic[P, T]):
    """A method with one result. Other methods reach it by `yield from Owner.method.steps(self, ...)`."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        def blocking(client: Any, /, *args: Any, **kwargs: Any) -> Any:
            return client._runner.run(steps(client, *args, **kwargs))

        async def awaiting(client: Any, /, *args: Any, **kwargs: Any) -> Any:
            return await client._runner.run(steps(client, *args, **kwargs))

        _, _, result = get_args(steps.__annotations__["return"])
        super().__init__(steps, _described(blocking, steps, result), _described(awaiting, steps, result))
        self.steps = steps

    @overload
    def __get__(self, client: None, owner: type[Blocking]) -> Callable[Concatenate[Any, P], T]: ...
    @overload
    def __get__(
        self, client: None, owner: type[Awaiting]
    ) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, client: Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self._bind(client, owner)


class stream(_Method, Generic[P, T]):
    """A method whose results are iterated over, with `for` or `async for`."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Items[T]]) -> None:
        def iterating(result: object) -> Any:
            def method(client: Any, /, *args: Any, **kwargs: Any) -> Any:
                return client._runner.iterate(steps(client, *args, **kwargs))

            return _described(method, steps, result)

        effects, _, _ = get_args(steps.__annotations__["return"])
        (item,) = (get_args(each)[0] for each in get_args(effects) if get_origin(each) is Emit)
        blocking, awaiting = (
            GenericAlias(Generator, (item, None, None)),
            GenericAlias(AsyncGenerator, (item, None)),
        )
        super().__init__(steps, iterating(blocking), iterating(awaiting))
        self.steps = steps

    @overload
    def __get__(
        self, client: None, owner: type[Blocking]
    ) -> Callable[Concatenate[Any, P], Generator[T, None, None]]: ...
    @overload
    def __get__(
        self, client: None, owner: type[Awaiting]
    ) -> Callable[Concatenate[Any, P], AsyncGenerator[T, None]]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(self, client: Awaiting, owner: type) -> Callable[P, AsyncGenerator[T, None]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self._bind(client, owner)


def _described(method: Any, steps: Callable[..., Any], result: object) -> Any:
    """Gives a method the name, docstring and parameters of its steps, and the result that its caller gets."""
    functools.update_wrapper(method, steps)
    method.__signature__ = inspect.signature(steps).replace(return_annotation=result)
    method.__annotations__ = {**steps.__annotations__, "return": result}
    return method
