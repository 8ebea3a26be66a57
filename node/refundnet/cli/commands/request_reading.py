"""The commands of `refundnet request` that only read."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from refundnet.cli.arguments import WhoseArgument
from refundnet.cli.connection import NodeOption, agent_id, connect
from refundnet.cli.output import JsonFlag, print_json, print_table, say
from refundnet.cli.receipts import local_names, print_facts
from refundnet.views.codec import to_json
from refundnet.views.explanations import facts
from refundnet.views.receipts import Event, Notice, Receipt
from refundnet.views.threads import EscalationCount, Thread, thread_ruling_in_words
from refundnet_protocol.durations import format_duration
from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.requests import actions, reasons
from refundnet_protocol.ledger.requests.records import Guard

ThreadArgument = Annotated[str, typer.Argument(metavar="THREAD", help="A thread's id.")]

_EVENT_KINDS = [*(kind.name for kind in actions.ACTIONS), *(kind.name for kind in reasons.NOTICES)]
_PREVIEW_CHARACTERS = 60
_OUTCOMES = ("escalations", "open", "answered", "reassigned", "ended", "settled", "voided")


def inbox(agent: WhoseArgument, node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """List the threads that wait for an agent, oldest first.

    Example: refundnet request inbox shop
    """
    with connect(node) as client:
        _print_threads(list(client.inbox(agent_id(agent))), f"No thread waits for {agent}.", as_json)


def list_threads(agent: WhoseArgument, node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """List every thread that an agent has been a side of, oldest first.

    Example: refundnet request list buyer
    """
    with connect(node) as client:
        _print_threads(list(client.threads(agent_id(agent))), f"{agent} has no threads.", as_json)


def show(thread: ThreadArgument, node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """Show where a thread stands, and all that was said in it.

    Example: refundnet request show "$THREAD"
    """
    with connect(node) as client:
        found = client.thread(thread)
        history = list(client.thread_history(found))
    if as_json:
        print_json({**to_json(found), "history": history})
        return
    named, escalation = local_names(), found.escalation
    shown = facts(
        ("thread", found.id),
        ("state", found.state),
        ("trade", found.trade),
        ("chain", " -> ".join(found.chain)),
        ("waits for", found.waits_for),
        ("asked", f"{found.asked} {found.asset}"),
        ("offered", f"{found.offered} {found.asset}"),
        ("refunded", f"{found.refunded} {found.asset}"),
        ("delegated from", found.parent),
        ("delegated to", found.delegations),
        *(block_fields(escalation.block) if escalation else {}).items(),
        ("decision", escalation and escalation.ruling and thread_ruling_in_words(escalation.ruling)),
    )
    print_facts(dict.fromkeys(shown))
    say()
    for event in history:
        say(named(_line(event, found.id)))


def follow(
    agent: WhoseArgument,
    after: Annotated[
        int | None, typer.Option(min=-1, help="The last number that you saw; -1 for all.")
    ] = None,
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Print what happens in an agent's threads, and down their chains, from now until Ctrl-C.

    Example: refundnet request follow buyer
    """
    named = local_names()
    with connect(node) as client:
        for event in client.events(after=after, agent=agent_id(agent), kind=_EVENT_KINDS):
            if as_json:
                print_json(event)
            else:
                say(named(_line(event, None)))


def escalations(node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """Count past escalations by guard and by pair of agents, most frequent first.

    Example: refundnet request escalations
    """
    with connect(node) as client:
        by_guard, by_pair = (_most_first(client.escalations(by)) for by in ("guard", "pair"))
    if as_json:
        print_json({"by_guard": by_guard, "by_pair": by_pair})
    elif not by_guard:
        say("No thread has been escalated.")
    else:
        named = local_names()
        print_table(("guard", *_OUTCOMES), ((row.guard, *_counts(row)) for row in by_guard))
        say()
        print_table(
            ("pair", "guard", *_OUTCOMES, "last case"),
            (
                (", ".join(sorted(map(named, row.agents))), row.guard, *_counts(row), row.last_case)
                for row in by_pair
            ),
        )


def block_fields(block: dict[str, Any]) -> dict[str, Any]:
    """What a guard found, for a person."""
    limit = format_duration(block["limit"]) if block["guard"] == Guard.DUPLICATES else block["limit"]
    return {
        "guard": block["guard"],
        "limit": limit,
        "path": " -> ".join(block["path"]),
        "turns": [f"{step['sender']} {step['kind']}" for step in block["turns"]],
        **{name: block[name] for name in ("fingerprint", "thread", "case")},
    }


def _most_first(rows: Iterable[EscalationCount]) -> list[EscalationCount]:
    return sorted(rows, key=lambda row: -row.escalations)


def _counts(row: EscalationCount) -> list[int]:
    return [getattr(row, name) for name in _OUTCOMES]


def _print_threads(threads: list[Thread], if_none: str, as_json: bool) -> None:
    if as_json:
        print_json(threads)
    elif not threads:
        say(if_none)
    else:
        named = local_names()
        rows = (
            (
                each.id,
                each.state,
                named(each.requester),
                named(each.responder),
                f"{each.asked} {each.asset}",
                each.offered,
                _preview(each.note),
            )
            for each in threads
        )
        print_table(("thread", "state", "from", "to", "asked", "offered", "note"), rows)


def _preview(note: str) -> str:
    return note if len(note) <= _PREVIEW_CHARACTERS else note[: _PREVIEW_CHARACTERS - 3] + "..."


def _line(event: Event, shown_thread: str | None) -> str:
    """One line for an event. Users' words come last, so that they cannot pass for the line's own."""
    about = event.receipt.detail.get("thread") if event.receipt else event.subject
    elsewhere = about not in (None, shown_thread) and event.kind in _EVENT_KINDS
    words = _action_words(event.receipt) if event.receipt else _notice_words(event.notice)
    return f"{event.sequence:>5}  {f'[{about}] ' if elsewhere else ''}{words}"


def _action_words(receipt: Receipt) -> str:
    action = receipt.action
    amount = action.get("amount") or (receipt.detail.get("asked") if receipt.kind == "delegate" else None)
    parts = (
        receipt.signer,
        action.get("kind", receipt.kind),
        amount and f"{amount} {receipt.asset}",
        action.get("file_hash"),
        None if receipt.accepted else f"({receipt.verdict})",
    )
    return " ".join(filter(None, parts)) + (f": {action['note']}" if action.get("note") else "")


def _notice_words(notice: Notice | None) -> str:
    if notice is None:
        return ""
    detail = notice.detail
    ruling = detail.get("ruling")
    # Later notices also carry the ruling, but only these kinds are caused by it.
    if ruling and (notice.kind == reasons.RESUMED.name or ruling["decision"] == Decision.END_THREAD):
        return f"{notice.kind}: {thread_ruling_in_words(ruling)}"
    amount = f" {detail['refunded']} {notice.asset}" if notice.kind.endswith("refunded") else ""
    return f"{notice.kind}{amount}: {notice.meaning}"
