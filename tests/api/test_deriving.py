"""Views filled from records by their annotations."""

import json
from dataclasses import dataclass, field, make_dataclass
from typing import Any, NamedTuple

import pytest

from refundnet.views.codec import from_json, to_json
from refundnet.views.deriving import derive
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.trades import EscrowMode
from refundnet_protocol.schema import Agent, Digest, Units

AGENT, ID = bytes(range(32)), bytes(32)


class Part(NamedTuple):
    amount: Units


class Record(NamedTuple):
    id: Digest = ID
    owner: Agent | None = AGENT
    heir: Agent | None = None
    amount: Units = 1250
    fee_ppm: int = 125_000
    mode: EscrowMode = EscrowMode.GROUP
    parts: tuple[Part, ...] = (Part(0), Part(5))
    table: Part = Part(100)
    receipt: int = 7


@dataclass(frozen=True)
class PartView:
    amount: str


@dataclass(frozen=True)
class View:
    id: str
    owner: str | None
    heir: str | None
    amount: str
    fee: str
    mode: EscrowMode
    parts: tuple[PartView, ...]
    table: dict[str, Any]
    receipt: str


def test_each_field_is_spelt_by_its_annotation_and_reads_back_from_json():
    view = derive(View, Record(), decimals=2, receipt="computed")
    assert to_json(view) == {
        "id": "00" * 32,
        "owner": to_did(AGENT),
        "heir": None,
        "amount": "12.5",
        "fee": "12.5%",
        "mode": "group",
        "parts": [{"amount": "0"}, {"amount": "0.05"}],
        "table": {"amount": "1"},
        "receipt": "computed",
    }
    assert from_json(View, json.loads(json.dumps(to_json(view)))) == view


def test_the_first_record_that_has_a_field_gives_it():
    assert derive(PartView, Part(1), Record(), decimals=0) == PartView("1")
    assert derive(PartView, Record(), Part(1), decimals=0) == PartView("1250")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (("misspelt", int, field(default=0)), "no record has this field"),
        (("receipt", str), "cannot be shown as"),
        (("amount", int), "are shown as `str`"),
        (("heir", str), "may be None"),
    ],
)
def test_a_field_that_does_not_fit_its_record_is_named(line, cause):
    with pytest.raises(TypeError, match=rf"Wrong\.{line[0]}: .*{cause}"):
        derive(make_dataclass("Wrong", [line]), Record(), decimals=2)


def test_an_amount_is_never_shown_without_its_decimals():
    with pytest.raises(TypeError, match="needs `decimals`"):
        derive(PartView, Part(1))
