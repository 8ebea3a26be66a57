"""Every node changes its rules at one height, and an action runs only under a version that has it."""

from collections.abc import Iterator

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.actions import version_of
from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.membership.admission import STRANGER
from refundnet_protocol.ledger.unknown import UnknownAction
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.operation import verify_operation
from refundnet_testnet.checks.decoding import action_of
from refundnet_testnet.checks.history import Checker, History, version_enacted_by


def one_switch_height(history: History) -> Iterator[str]:
    """A version is in force on each node from the height after the vote passed, and versions only rise."""
    version = history.genesis.protocol_version
    # A node that has run the vote's own height reports the old version until that height is certified.
    allowed = {0: (version, version)}
    for commit in history.commits:
        ran_under = version
        for enacted in filter(None, map(version_enacted_by, commit.entries)):
            if enacted <= version:
                yield f"height {commit.height} goes from version {version} to {enacted}"
            version = enacted
        allowed[commit.height] = (ran_under, version)
    for node, height, reported in sorted(history.reported_versions):
        if height in allowed and reported not in allowed[height]:
            yield f"node {node} had version {reported} at height {height}, not {allowed[height][-1]}"


def only_actions_in_force(history: History) -> Iterator[str]:
    """An action that the version lacks does nothing, leaves its key free, and gets a receipt that says so."""
    for entry, rules in history.entries_with_rules():
        if not isinstance(entry, Receipt):
            continue
        action = action_of(entry)
        is_unknown = isinstance(action, UnknownAction)
        can_carry = rules.receipts_for_unknown_actions if is_unknown else version_of(action) <= rules.version
        if not can_carry:
            yield f"receipt {entry.sequence} judges an action that version {rules.version} cannot carry"
        elif entry.verdict is Verdict.NOT_IN_FORCE:
            if not entry.retryable:
                yield f"receipt {entry.sequence} uses up the key of an action that is not in force"
        elif (
            is_unknown and entry.verdict is not Verdict.IDEMPOTENCY_CONFLICT and entry.reason is not STRANGER
        ):
            yield f"receipt {entry.sequence} gives an unknown action the verdict {entry.verdict}"


def signatures_fit_the_version(history: History) -> Iterator[str]:
    """Each committed operation, with the trades that it carries, is signed as its height's rules require."""
    for commit, rules in history.commits_with_rules():
        for operation in (each for block in commit.blocks for each in block.operations):
            try:
                verify_operation(operation, rules)
            except Malformed as error:
                yield f"height {commit.height}, under version {rules.version}: {error}"


CHECKERS: dict[str, Checker] = {
    "one_switch_height": one_switch_height,
    "only_actions_in_force": only_actions_in_force,
    "signatures_fit_the_version": signatures_fit_the_version,
}
