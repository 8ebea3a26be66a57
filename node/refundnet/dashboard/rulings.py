"""The rulings that an arbiter would most likely weigh, what each would do, and the command that casts it."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from refundnet.api import case_views
from refundnet.api.cases import need_case
from refundnet.api.parameters import Node
from refundnet.api.rendering import decimals_of
from refundnet.views.cases import Preview, Ruling, signed_form
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.cases import records
from refundnet_protocol.ledger.cases.records import CaseKind, Decision, EscrowEnd
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.state import State

router = APIRouter(prefix="/dashboard", include_in_schema=False)

# Each preview runs the ledger's rule, and a large panel could vote in many ways.
_MOST_VOTES_SHOWN = 5
_BARE = (Decision.RELEASE, Decision.REJECT, Decision.UPHOLD, Decision.END_THREAD)


@dataclass(frozen=True)
class Choice:
    """`command` is for a POSIX shell, and lacks the node and the key."""

    preview: Preview
    command: str


class Typed(BaseModel):
    """A ruling as the page's form gives it. `excuse` is numbers, with commas or spaces between."""

    decision: str
    award: str = "0"
    slash: str = "0"
    bound: str = "0"
    excuse: str = Field("", pattern=r"^[ ,]*([0-9]{1,15}([ ,]+|$))*$")
    clear_flag: bool = False
    end_escrow: str | None = None
    answer: str = ""
    assignee: str | None = None
    replaced: str | None = None


@router.get("/cases/{id}/rulings")
async def list_rulings(service: Node, id: str) -> list[Choice]:
    """Those that have votes come first. A ruling for which a vote would be refused is left out."""
    ledger = service.ledger
    case = need_case(ledger.state, id)
    voters = {ballot.ruling: ballot.arbiter for ballot in reversed(case.ballots)}
    choices = {
        ruling: _choice(ledger, case, ruling, same_as=arbiter)
        for ruling, arbiter in list(voters.items())[:_MOST_VOTES_SHOWN]
    }
    for ruling in _usual_rulings(ledger.state, case):
        if ruling not in choices:
            choices[ruling] = _choice(ledger, case, ruling)
    return [choice for choice in choices.values() if choice.preview.valid]


@router.get("/cases/{id}/ruling")
async def try_ruling(service: Node, id: str, typed: Annotated[Typed, Query()]) -> Choice:
    ledger = service.ledger
    case = need_case(ledger.state, id)
    if not typed.answer.isprintable():
        # The page would spell such characters out, and the command would then cast another ruling.
        raise Malformed("an answer here is one line, with no control or invisible characters")
    spelt: dict[str, Any] = typed.model_dump()
    spelt["excuse"] = [int(each) for each in typed.excuse.replace(",", " ").split()]
    return _choice(ledger, case, signed_form(spelt, decimals_of(ledger.state, case.asset)))


def _usual_rulings(state: State, case: records.Case) -> Iterator[records.Ruling]:
    trade = state.need(TRADES, case.trade)
    yield from (records.Ruling(decision) for decision in case.decisions if decision in _BARE)
    if case.appealed is not None:
        yield records.Ruling(Decision.REJECT, clear_flag=True)
    if trade.terms.escrow:
        yield from (records.Ruling(Decision.REJECT, end_escrow=end) for end in EscrowEnd)
    if case.kind is CaseKind.HALT:
        # Its question is the held refund, and not the whole trade.
        return
    most = trade.amount - trade.returned
    if award := most if case.max_award is None else min(most, case.max_award):
        yield records.Ruling(Decision.AWARD, award=award)


def _choice(
    ledger: Ledger, case: records.Case, ruling: records.Ruling, same_as: bytes | None = None
) -> Choice:
    preview = case_views.preview(ledger, case, ruling)
    # Another arbiter's answer is its own text, so the command names that arbiter and never quotes it.
    words = ["--same-as", to_did(same_as)] if same_as and ruling.answer else _words(preview.ruling)
    return Choice(preview, shlex.join(["refundnet", "case", "vote", case.id.hex(), *words]))


def _words(ruling: Ruling) -> list[str]:
    words = [str(ruling.decision), *([ruling.award] if ruling.award != "0" else [])]
    words += [f"--excuse={sequence}" for sequence in ruling.excuse]
    words += ["--clear-flag"] if ruling.clear_flag else []
    words += [f"--slash={ruling.slash}"] if ruling.slash != "0" else []
    words += [f"--bound={ruling.bound}"] if ruling.bound != "0" else []
    given = {
        "end-escrow": ruling.end_escrow,
        "answer": ruling.answer,
        "assignee": ruling.assignee,
        "replaced": ruling.replaced,
    }
    return words + [f"--{name}={value}" for name, value in given.items() if value]
