from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest

from tests.fixtures import PATIENCE_S, Solo, make_trade


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """A node on which a -> b -> c was approved, c -> a refused and flagged, and c -> d held.

    Tests may add to it with keys of their own, but for refunds that are approved.
    """
    with (
        closing(Solo(tmp_path_factory.mktemp("story"), bound="100")) as node,
        httpx.Client(base_url=node.url, timeout=PATIENCE_S, trust_env=False) as http,
    ):
        a, b, c, d, x, y = (node.client() for _ in range(6))
        pairs = {"ab": (a, b), "bc": (b, c), "ca": (c, a), "cd": (c, d), "xy": (x, y)}
        receipts = {
            name: sender.refund(make_trade(receiver, sender), "40", idempotency_key=name)
            for name, (sender, receiver) in pairs.items()
        }
        yield SimpleNamespace(node=node, http=http, a=a, b=b, c=c, d=d, x=x, y=y, **receipts)
