"""What a client knows in a process of its own, where no test or node has imported the ledger for it."""

import subprocess
import sys

import pytest

UNKNOWN_REASONS = """
import importlib, pkgutil, sys
import refundnet

getattr(refundnet, sys.argv[1])
import refundnet_protocol.ledger as ledger
from refundnet_protocol.ledger.log import NOTICE_KINDS, REASONS

known = {*REASONS, *NOTICE_KINDS}
for module in pkgutil.walk_packages(ledger.__path__, f"{ledger.__name__}."):
    importlib.import_module(module.name)
print({*REASONS, *NOTICE_KINDS} - known)
"""


@pytest.mark.parametrize("reader", ["Client", "verify_pack"])
def test_a_reader_knows_every_entry_and_so_takes_no_honest_node_for_a_liar(reader):
    printed = subprocess.run([sys.executable, "-c", UNKNOWN_REASONS, reader], capture_output=True, text=True)
    assert (printed.stdout, printed.stderr) == ("set()\n", "")
