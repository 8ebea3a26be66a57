"""What stands in for an action that the version in force does not have.

A release may know actions that an older one does not, while both run one version. Each reads such an action
as this same stand-in, so both find its block valid and give it the same receipt.
"""

from typing import NamedTuple

from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.limits import Name
from refundnet_protocol.schema import Digest
from refundnet_protocol.versions import MAX_VERSION


class UnknownAction(NamedTuple):
    name: Name
    fields_digest: Digest


NOT_IN_FORCE = Reason(
    Verdict.NOT_IN_FORCE,
    "unknown_action",
    "This network's protocol version has no action of this name and form; sign it again after an upgrade.",
    retryable=True,
)


def _refuse(state: State, call: Call, action: UnknownAction) -> Outcome:
    return Outcome(NOT_IN_FORCE)


# Nobody can sign this name: it is not in the table of actions.
UNKNOWN_ACTION = ActionKind("unknown_action", UnknownAction, _refuse, since=MAX_VERSION)
