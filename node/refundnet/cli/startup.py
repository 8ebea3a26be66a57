"""Keeps a command's start short. Most of a client command's time would go on imports that it never uses."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def importing() -> Iterator[None]:
    """What imports make lives until the end, so the collector need not look at it, then or at exit."""
    gc.disable()
    try:
        # httpx imports its own command line, with Rich and Pygments, unless that import fails.
        with _hidden("httpx._main"):
            yield
    finally:
        gc.freeze()
        gc.enable()


def load_blocking_http() -> None:
    """httpcore imports trio and anyio if it can. Without them it then serves only `Client`."""
    if not {"httpcore", "trio", "anyio"} & sys.modules.keys():
        with importing(), _hidden("trio", "anyio"):
            import_module("httpcore")


@contextmanager
def _hidden(*names: str) -> Iterator[None]:
    absent = [name for name in names if name not in sys.modules]
    sys.modules.update(dict.fromkeys(absent))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]
