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
        "lisbon: 200, and the buyer holds 5.98",
        "atlantis: 503, and the buyer holds 5.98",
        "sold and returned: [('4.02', '0'), ('4.02', '4.02')]",
    ],
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_example_prints_what_it_should(start_solo, monkeypatch, capsys, name):
    solo = start_solo(bound="100", policy={"assets": {"usdc": {"decimals": 6}}})
    monkeypatch.setattr(sys, "argv", [name, solo.url, str(solo.genesis_file)])
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == OUTPUTS[name]
