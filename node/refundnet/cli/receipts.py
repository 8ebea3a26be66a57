"""How a command shows a receipt, and the exit status that goes with it."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import typer

from refundnet.cli.labels import Labels
from refundnet.cli.output import Status, print_fields, print_json, say
from refundnet.views.account_words import time_until
from refundnet.views.explanations import Fact, facts
from refundnet.views.receipts import OperationStatus, Receipt
from refundnet_protocol.durations import format_duration
from refundnet_protocol.ledger.verdicts import MALICIOUS_LOOP_ATTEMPT, Verdict

_STYLES = {Status.DONE: "bold green", Status.REFUSED: "bold red", Status.NOT_KNOWN_YET: "bold yellow"}
# What `explain` and `--json` give, and a glance does not need.
_HIDDEN = (
    "flagged",
    "caused_by",
    "path_edge_count",
    "refund_dependency_graph_hash",
    "refund_epoch",
    "key_grants",
)
_TIMES = {"more_at_ms": "more in", "frozen_until_ms": "frozen for", "due_ms": "takes effect in"}


def local_names(*expected: object) -> Callable[[object], str]:
    """A function that writes a value as text, with local or published names in place of agents' ids.

    Pass all that is about to be shown, so that one request finds every name.
    """
    return Labels(*expected)


def print_facts(shown: Iterable[Fact]) -> None:
    listed = list(shown)
    named = local_names(listed)
    print_fields((fact.label, named(fact.value)) for fact in listed)


def exit_status(receipt: Receipt) -> Status:
    if receipt.status is OperationStatus.EXPIRED:
        return Status.REFUSED
    if receipt.outcome and receipt.outcome.state != "held":
        return Status.DONE if receipt.outcome.state == "released" else Status.REFUSED
    if receipt.verdict in (None, Verdict.HELD_FOR_ARBITRATION):
        return Status.NOT_KNOWN_YET
    return Status.DONE if receipt.accepted else Status.REFUSED


def print_receipt(receipt: Receipt) -> None:
    style = _STYLES[exit_status(receipt)]
    if receipt.verdict is not None:
        say(f"{receipt.verdict}: {receipt.directive}", style)
    elif receipt.status is OperationStatus.EXPIRED:
        say("expired: It never took effect, and never can; run the same command again.", style)
    else:
        say(f"{receipt.status}: There is no verdict yet; running the same command again is safe.", style)
    shown = facts(
        ("receipt", None if receipt.status is OperationStatus.UNKNOWN else receipt.id),
        ("proved", "certified by a quorum of validators" if receipt.proved else None),
        ("signed by", receipt.signing_key and f"{receipt.signing_key} for {receipt.signer}"),
        ("waits for", receipt.waits_for),
        ("flag", MALICIOUS_LOOP_ATTEMPT if receipt.flagged else None),
        ("try again in", receipt.retry_in),
        ("outcome", receipt.outcome and receipt.outcome.summary),
        ("asset", receipt.asset),
        ("reason", receipt.reason or None),
        *(("metadata", f"{name}={value}") for name, value in receipt.metadata.items()),
        *(_detail(receipt, name, value) for name, value in receipt.detail.items() if name not in _HIDDEN),
    )
    print_facts(shown)


def _detail(receipt: Receipt, name: str, value: Any) -> tuple[str, object]:
    """The times in a receipt about keys are on the ledger's clock, which means nothing to a reader."""
    if name == "per_ms":
        return "per", format_duration(value)
    if name in _TIMES:
        return _TIMES[name], value and time_until(value, receipt.clock_ms or 0)
    return name.replace("_", " "), value


def finish(receipt: Receipt, as_json: bool) -> NoReturn:
    """Print the receipt, and end the command: 0 accepted, 1 refused, 3 pending or held."""
    if as_json:
        print_json(receipt)
    else:
        print_receipt(receipt)
    raise typer.Exit(exit_status(receipt))
