"""The libraries that a node needs, as they are installed beside this code."""

from importlib.metadata import Distribution, distribution

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def installed_dependencies() -> dict[str, Distribution]:
    """All that refundnet requires, directly or not, by name."""
    found: dict[str, Distribution] = {}
    visited = set()
    waiting = [("refundnet", "")]
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted in visited:
            continue
        visited.add(wanted)
        found[name] = distribution(name)
        for requirement in map(Requirement, found[name].requires or ()):
            if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
                waiting += [(canonicalize_name(requirement.name), e) for e in ("", *requirement.extras)]
    del found["refundnet"]
    return dict(sorted(found.items()))


def requirements_text(dependencies: dict[str, Distribution]) -> str:
    pins = {name: f"=={installed.version}" for name, installed in dependencies.items()}
    if pins.get("fastecdsa", "").startswith("==2."):
        # Compiled here by plain pip. The image has no compiler, and later versions have wheels.
        pins["fastecdsa"] = ">=3"
    return "".join(f"{name}{pin}\n" for name, pin in pins.items())
