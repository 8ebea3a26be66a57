"""Work that mixes a client's calls with the user's own, written once for blocking and async code.

A routine is a generator. It yields a call to make, and is sent what that returned or thrown what it raised.
"""

import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

T = TypeVar("T")
Routine = Generator[Callable[[], Any], Any, T]


def run_routine(routine: Routine[T]) -> T:
    run = _Run(routine)
    while step := run.next_step():
        try:
            run.outcome = step()
        except BaseException as error:
            run.error = error
    return cast(T, run.outcome)


async def run_routine_async(routine: Routine[T]) -> T:
    """A routine that is cancelled may make one more call, to record that, before it passes it on."""
    import anyio

    run, cancelled = _Run(routine), False
    while step := run.next_step():
        try:
            with anyio.CancelScope(shield=cancelled):
                outcome = step()
                run.outcome = await outcome if inspect.isawaitable(outcome) else outcome
        except GeneratorExit:
            raise
        except BaseException as error:
            run.error, cancelled = error, not isinstance(error, Exception)
    return cast(T, run.outcome)


class _Run:
    """A routine, and what its last step gave or raised. At the end `outcome` is its result."""

    def __init__(self, routine: Routine[Any]) -> None:
        self._routine = routine
        self.outcome: Any = None
        self.error: BaseException | None = None

    def next_step(self) -> Callable[[], Any] | None:
        error, self.error = self.error, None
        try:
            return self._routine.send(self.outcome) if error is None else self._routine.throw(error)
        except StopIteration as end:
            self.outcome = end.value
            return None
