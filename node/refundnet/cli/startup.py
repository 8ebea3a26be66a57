"""Keeps a command's start short. Most of it would go on imports that the command never uses."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec, module_from_spec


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
    """httpcore imports trio, anyio and h2 if it can. Without them it then serves only `Client`."""
    if not {"httpcore", "trio", "anyio"} & sys.modules.keys():
        with importing(), _hidden("trio", "anyio", "h2"):
            import_module("httpcore")


def load_node() -> None:
    """Leaves out a third of a node's imports: Rich, which structlog takes if it can, and most of libp2p."""
    # These two packages' `__init__` import every transport, the DHT, DNS and two HTTP clients.
    for package in ("libp2p", "libp2p.transport"):
        _defer(package)
    with importing(), _hidden("rich"):
        import_module("refundnet.node_process")


def _defer(package: str) -> None:
    """Its modules can then be imported, and its `__init__` runs only if one of its own names is wanted."""
    if package in sys.modules or (spec := find_spec(package)) is None:
        return
    module = sys.modules[package] = module_from_spec(spec)

    def finish(name: str) -> object:
        if name.startswith("__") or spec.loader is None:
            raise AttributeError(name)
        del vars(module)["__getattr__"]
        spec.loader.exec_module(module)
        return getattr(module, name)

    vars(module)["__getattr__"] = finish
    parent, _, child = package.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


@contextmanager
def _hidden(*names: str) -> Iterator[None]:
    absent = [name for name in names if name not in sys.modules]
    sys.modules.update(dict.fromkeys(absent))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]
