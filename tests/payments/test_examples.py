"""Each example, run as a script against a real node."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
OUTPUTS = {
    "shop.py": [
        "refund: REFUND_APPROVED",
        "a second refund: DUPLICATE_REFUND",
        "payout: PAYABLE",
        "bank: 20 credit to account-42",
        "wallet: It is paid; send nothing more.",
        "wallet: It is paid; send nothing more.",
        "customer: PAYOUT_ACKNOWLEDGED",
        "debts left: 0",
    ],
    "wallet.py": [
        "first try: RECONCILE",
        "blind retry: RECONCILE",
        "paid, says the rail: True",
        "once delivered: STOP",
        "transfers: 1",
    ],
    "x402_shop.py": [
        "bought: sunny",
        "again: Failed to handle payment: Payment aborted: STOP: It is paid; send nothing more.",
        "sold: ['4.02'] {'0xb0b': 598, '0xa11ce': 402}",
        "refunded: REFUND_APPROVED {'0xb0b': 748, '0xa11ce': 252}",
    ],
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_example_prints_what_it_should(solo, monkeypatch, capsys, name):
    monkeypatch.setattr(sys, "argv", [name, solo.url, str(solo.genesis_file)])
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == OUTPUTS[name]
