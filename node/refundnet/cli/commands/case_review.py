"""The commands of `refundnet case` that read a case, and rule on it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from refundnet import Ruling
from refundnet.cli.arguments import OptionalKeyOption, file_hash, key_or_new
from refundnet.cli.connection import TIMEOUT_S, KeyOption, NodeOption, TimeoutOption, agent_id, connect
from refundnet.cli.output import CommandError, JsonFlag, Status, print_json, print_table, say, warn
from refundnet.cli.receipts import finish, local_names, print_facts
from refundnet.text import count_of
from refundnet.views.case_words import (
    arbiter_facts,
    case_facts,
    case_in_words,
    outcome_in_words,
    ruling_in_words,
    some_of,
    time_in_words,
)
from refundnet.views.cases import Case
from refundnet.views.codec import to_json
from refundnet.views.escrow import escrow_facts
from refundnet.views.explanations import facts
from refundnet_protocol.ledger.cases.records import CaseKind, Decision, EscrowEnd
from refundnet_protocol.versions import OLDEST_VERSION

_SHOWN_ROWS = 100
_SUBJECT_COMMANDS = {CaseKind.LOOP: "request show", CaseKind.PAYOUT: "explain"}

CaseArgument = Annotated[str, typer.Argument(metavar="CASE", help="A case's id.")]
_Decision = Annotated[
    Decision | None, typer.Argument(metavar="[DECISION]", help="One of those that `show` lists for the case.")
]
_Award = Annotated[str, typer.Argument(metavar="[AMOUNT]", help="For an award: what goes back.")]
_Excuse = Annotated[
    list[int] | None, typer.Option(metavar="N", help="A refund under review, by its number. Repeat it.")
]
_ClearFlag = Annotated[bool, typer.Option("--clear-flag", help="Clear the flag that is appealed.")]
_Slash = Annotated[str, typer.Option(metavar="AMOUNT", help="How much of the bond goes to the depositors.")]
_EndEscrow = Annotated[EscrowEnd | None, typer.Option(help="End the escrow too, after any award.")]
_Answer = Annotated[str, typer.Option(metavar="TEXT", help="For answer: the panel's answer.")]
_Assignee = Annotated[str | None, typer.Option(metavar="AGENT", help="For reassign: who takes over.")]
_Replaced = Annotated[str | None, typer.Option(metavar="AGENT", help="For reassign: from whom.")]
_Bound = Annotated[
    str, typer.Option(metavar="AMOUNT", help="For release: a bound of its own for the held refund's sender.")
]
_SameAs = Annotated[
    str | None, typer.Option(metavar="ARBITER", help="In place of a decision: the ruling that it voted for.")
]


def list_cases(
    agent: Annotated[
        str | None,
        typer.Argument(metavar="[AGENT]", envvar="REFUNDNET_KEY", help="A name, a key file or a did:key."),
    ] = None,
    ended: Annotated[bool, typer.Option("--all", help="Also those that have ended.")] = False,
    waiting: Annotated[bool, typer.Option("--waiting", help="Only those that wait for your vote.")] = False,
    queued: Annotated[bool, typer.Option("--queued", help="Only those that wait for a panel.")] = False,
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List your open cases, as arbiter or party, the most urgent first. With no agent, list the network's.

    Example: refundnet case list --waiting arbiter
    """
    me = None if agent is None else agent_id(agent)
    if waiting and me is None:
        raise CommandError("--waiting needs to know the arbiter; name it, as in `case list --waiting NAME`")
    with connect(node) as client:
        found = client.waiting_cases(me) if waiting else client.cases(me, open=not ended, queued=queued)
        cases = sorted(
            found, key=lambda case: (bool(case.outcome), me not in case.waits_for, case.deadline_ms)
        )
    if as_json:
        print_json(cases)
    elif not cases:
        kind = "queued " if queued else "" if ended else "open "
        say("No case waits for your vote." if waiting else f"There are no {kind}cases.")
    else:
        print_table(("Case", "Kind", "State", "Votes", "Deadline", "Waits for"), (_row(c, me) for c in cases))


def show(case: CaseArgument, node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """Show a case: its trade, parties, subgraph, refunds under review, evidence and votes.

    Example: refundnet case show "$CASE"
    """
    most = None if as_json else _SHOWN_ROWS + 1
    with connect(node) as client:
        found = client.case(case)
        trade = client.trade(found.trade)
        escrow = client.escrow(trade) if trade.kind == "escrow" else None
        refunds = list(islice(client.case_refunds(found), most))
        evidence = list(islice(client.case_evidence(found), most))
    if as_json:
        more = {"trade_record": trade, "escrow": escrow, "refunds": refunds, "evidence": evidence}
        print_json({**to_json(found), **more})
        return
    say(local_names()(case_in_words(found)), "bold")
    subject = found.subject and f"refundnet {_SUBJECT_COMMANDS[found.kind]} {found.subject}"
    paid = (
        f"{trade.amount} from {trade.payer or trade.terms['paying_address'] or 'a winner'} to {trade.payee}"
    )
    about = facts(
        ("trade", trade.id),
        (f"{trade.kind} trade", f"{paid}; {trade.returned} has gone back"),
        ("unconfirmed", trade.doubt),
        ("reference", trade.reference),
        ("terms", trade.terms["note"]),
        ("appealed receipt", found.appealed),
        ("see also", subject),
        ("awards come from", found.refunder if trade.kind == "swap" else None),
    )
    choices = facts(("decisions", None if found.outcome or _awaits_appeal(found) else found.decisions))
    print_facts((*case_facts(found), *choices, *about, *(escrow_facts(escrow) if escrow else ())))
    _print_rows(
        ("Refund", "From", "To", "Amount", "Before the case", ""),
        [
            (
                each.sequence,
                each.sender,
                each.receiver or "-",
                each.amount,
                time_in_words(found.opened_ms - each.clock_ms),
                "excused" if each.excused else "",
            )
            for each in refunds
        ],
    )
    _print_rows(
        ("Evidence from", "SHA-256", "Note", "Item", "Sealed file"),
        [
            (
                e.party,
                e.file_hash,
                e.note,
                e.number,
                "-" if e.size_bytes is None else count_of(e.size_bytes, "byte"),
            )
            for e in evidence
        ],
    )


def arbiters(
    agent: Annotated[
        str | None, typer.Argument(metavar="[ARBITER]", help="By default, all those in the policy.")
    ] = None,
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show arbiters' records: cases drawn, votes cast, time taken, and rulings overturned.

    Example: refundnet case arbiters
    """
    with connect(node) as client:
        records = list(client.arbiters()) if agent is None else [client.arbiter(agent_id(agent))]
    if as_json:
        print_json(records)
    elif not records:
        say("This network has no arbiters.")
    else:
        named = local_names()
        header = ("Arbiter", *(fact.label.capitalize() for fact in arbiter_facts(records[0])))
        print_table(
            header, ((named(each.arbiter), *(fact.value for fact in arbiter_facts(each))) for each in records)
        )


def check(
    case: CaseArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file that a party sent you.")],
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Say whether a file is, byte for byte, one that was put in evidence. Exits 1 if it is not.

    Example: refundnet case check "$CASE" recall.pdf
    """
    hashed, named = file_hash(file), local_names()
    with connect(node) as client:
        items = [item for item in client.case_evidence(case) if item.file_hash == hashed]
    if as_json:
        print_json(items)
    else:
        lines = [f"{file} was put in evidence by {named(item.party)}: {item.note}" for item in items]
        for line in lines or [f"{file} is not in evidence: no item has its SHA-256, {hashed}."]:
            say(line)
    raise typer.Exit(Status.DONE if items else Status.REFUSED)


def preview(
    case: CaseArgument,
    decision: _Decision = None,
    award: _Award = "0",
    excuse: _Excuse = None,
    clear_flag: _ClearFlag = False,
    slash: _Slash = "0",
    end_escrow: _EndEscrow = None,
    answer: _Answer = "",
    assignee: _Assignee = None,
    replaced: _Replaced = None,
    bound: _Bound = "0",
    same_as: _SameAs = None,
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what a ruling would do if it had its majority now. Nothing is signed. Exits 1 if it is invalid.

    Example: refundnet case preview "$CASE" award 30 --slash 5 --end-escrow finalize
    """
    spelt = Ruling(
        decision or "", award, tuple(excuse or ()), clear_flag, slash, end_escrow, answer, bound=bound
    )
    with connect(node) as client:
        found = client.case(case)
        would = client.preview(found, _ruling(found, spelt, assignee, replaced, same_as))
    if as_json:
        print_json(would)
    elif would.outcome is None:
        say(f"A vote for this would be refused: {would.directive}", "bold red")
    else:
        claims = (would.claimable or {}).items()
        shown = facts(
            ("ruling", ruling_in_words(would.ruling)),
            ("outcome", outcome_in_words(would.outcome)),
            ("freed", some_of(would.freed)),
            ("still halted by another case", some_of(would.still_halted)),
            ("escrow", would.escrow),
            *(
                ("could claim", f"{party}: {amount} {found.asset}")
                for party, amount in claims
                if amount != "0"
            ),
            ("could still go back", would.remaining),
            ("would wait for an appeal by", would.may_appeal),
            ("votes for it", f"{len(would.agreeing)} of the {would.majority} needed"),
        )
        print_facts(shown)
    raise typer.Exit(Status.DONE if would.valid else Status.REFUSED)


def vote(
    case: CaseArgument,
    key: KeyOption,
    decision: _Decision = None,
    award: _Award = "0",
    excuse: _Excuse = None,
    clear_flag: _ClearFlag = False,
    slash: _Slash = "0",
    end_escrow: _EndEscrow = None,
    answer: _Answer = "",
    assignee: _Assignee = None,
    replaced: _Replaced = None,
    bound: _Bound = "0",
    same_as: _SameAs = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. Every member can read it.")] = "",
    idempotency_key: OptionalKeyOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Vote for a ruling. A vote is final, and a majority must vote for exactly the same ruling.

    Example: refundnet case vote "$CASE" release --reason "Both orders were recalled" --as arbiter
    """
    spelt = Ruling(
        decision or "", award, tuple(excuse or ()), clear_flag, slash, end_escrow, answer, bound=bound
    )
    with connect(node, key, timeout) as client:
        found = client.case(case)
        ruling = _ruling(found, spelt, assignee, replaced, same_as)
        if not reason and client.status().protocol_version > OLDEST_VERSION:
            warn("note: this vote gives the parties no reason; next time, add --reason")
        finish(
            client.vote(found, ruling, reason=reason, idempotency_key=key_or_new(idempotency_key)), as_json
        )


def _ruling(
    case: Case, spelt: Ruling, assignee: str | None, replaced: str | None, same_as: str | None
) -> Ruling:
    spelt = replace(spelt, assignee=assignee and agent_id(assignee), replaced=replaced and agent_id(replaced))
    if same_as is None:
        if not spelt.decision:
            raise CommandError(f"give a decision ({', '.join(case.decisions)}), or --same-as ARBITER")
        return spelt
    if spelt != Ruling(""):
        raise CommandError("--same-as copies a whole ruling; give no decision or other part with it")
    arbiter = agent_id(same_as)
    for cast in case.votes:
        if cast.arbiter == arbiter:
            return cast.ruling
    raise CommandError(f"{same_as} has not voted on this case's present panel; see `refundnet case show`")


def _awaits_appeal(case: Case) -> bool:
    return case.first_ruling is not None and case.first_ruling.appellant is None


def _row(case: Case, me: str | None) -> tuple[object, ...]:
    votes = f"{len(case.votes)} of {len(case.panel)}"
    if case.outcome:
        return case.id, case.kind, case.state, votes, None, None
    if case.queued:
        return case.id, case.kind, case.state, None, None, "its turn"
    waits_for = "your vote" if me in case.waits_for else "arbiters" if case.waits_for else "its deadline"
    if case.first_ruling and _awaits_appeal(case):
        waits_for = "your appeal or waiver" if me in case.first_ruling.may_appeal else "an appeal"
    return case.id, case.kind, case.state, votes, f"in {time_in_words(case.time_left_ms)}", waits_for


def _print_rows(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    named = local_names()
    if rows:
        say()
        print_table(header, ([named(cell) for cell in row] for row in rows[:_SHOWN_ROWS]))
    if len(rows) > _SHOWN_ROWS:
        say(f"These are the first {_SHOWN_ROWS}; --json gives them all.")
