"""Schemathesis on an agent's server, with a node of its own: python -m tests.fuzz.agent EXAMPLES FOLDER

Further arguments are options of `schemathesis run`.
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

from refundnet import Key
from tests.fixtures import Solo, make_trade
from tests.fuzz.api import schemathesis
from tests.sidecar.servers import TOKEN, in_process


def main(examples, folder=".fuzz", *options):
    key = Key.generate()
    with tempfile.TemporaryDirectory() as home, closing(Solo(Path(home))) as solo:
        buyer = solo.client()
        trade = make_trade(buyer, solo.client(key))
        case = buyer.case(buyer.dispute(trade, idempotency_key="dispute"))
        # Real ids get past the 404s.
        known = {"trade": trade.id, "case": case.id, "agent": buyer.id}
        settings = {
            "headers": {"authorization": f"Bearer {TOKEN}"},
            "dictionaries": {name: {"values": [value]} for name, value in known.items()},
            "parameters": {f"path.{name}": {"dictionary": name, "probability": 0.8} for name in known},
        }
        with in_process(solo, key, timeout=10) as api:
            return schemathesis(str(api.base_url).rstrip("/"), settings, examples, folder, *options)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
