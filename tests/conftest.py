import gc
import os
import signal
import sys

from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.fixtures"]

# Seeded, so that a failure in CI is a failure anywhere. HYPOTHESIS_PROFILE=thorough searches afresh.
_untimed = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow], "database": None}
settings.register_profile("quick", derandomize=True, **_untimed)
settings.register_profile("thorough", max_examples=2000, **_untimed)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# Test traffic stays on this machine: no test asks an image registry.
if sys.platform == "linux":
    os.environ.setdefault("REFUNDNET_BASE_IMAGE", "local")

# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Workers take files in order. With these first, none is left running alone at the end.
_SLOWEST = (
    "chaos",
    "network",
    "rails",
    "testnet",
    "docs",
    "packaging",
    "dashboard",
    "demo",
    "sim",
    "payments",
    "mcp",
)


def pytest_collection_modifyitems(items):
    order = {folder: place for place, folder in enumerate(_SLOWEST)}
    items.sort(key=lambda item: order.get(item.path.parent.name, len(order)))


def pytest_collection_finish():
    # A worker holds every test and library, which the collector would keep walking.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
