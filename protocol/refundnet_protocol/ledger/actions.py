"""Everything that an agent can do, and everything that happens by itself."""

from collections.abc import Sequence
from typing import Any

from refundnet_protocol.ledger import claims, money, offers, recording, reserves
from refundnet_protocol.ledger.accounts import owning, recovery
from refundnet_protocol.ledger.cases import actions as cases
from refundnet_protocol.ledger.deadlines import Handlers
from refundnet_protocol.ledger.envelope import Keyed
from refundnet_protocol.ledger.escrow import actions as escrow
from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.membership import admission, changes, grants, names
from refundnet_protocol.ledger.outcomes import ActionKind
from refundnet_protocol.ledger.payments import actions as payments
from refundnet_protocol.ledger.refunds import gates
from refundnet_protocol.ledger.requests import actions as requests
from refundnet_protocol.ledger.unknown import UNKNOWN_ACTION
from refundnet_protocol.limits import PAYMENT_WEIGHT
from refundnet_protocol.schema import codec

ACTIONS: tuple[ActionKind, ...] = (
    *recording.ACTIONS,
    *offers.ACTIONS,
    *gates.ACTIONS,
    *money.ACTIONS,
    *reserves.ACTIONS,
    *escrow.ACTIONS,
    *claims.ACTIONS,
    *cases.ACTIONS,
    *requests.ACTIONS,
    *payments.ACTIONS,
    *changes.ACTIONS,
    *names.ACTIONS,
    *admission.ACTIONS,
    *owning.ACTIONS,
    *recovery.ACTIONS,
    *grants.ACTIONS,
)
DEADLINES: Handlers = {
    **escrow.DEADLINES,
    **cases.DEADLINES,
    **requests.DEADLINES,
    **payments.DEADLINES,
    **recovery.DEADLINES,
    **offers.DEADLINES,
}

ACTIONS_BY_NAME = {kind.name: kind for kind in ACTIONS}
# A receipt can also be of the stand-in for an action that was not in force.
RECEIPT_KINDS = {**ACTIONS_BY_NAME, UNKNOWN_ACTION.name: UNKNOWN_ACTION}
_ACTIONS_BY_TYPE = {kind.action: kind for kind in RECEIPT_KINDS.values()}
# A proof of an address has a signature of its own to check, and a redemption opens a payment.
_HEAVY = (*payments.ACTIONS, *reserves.ACTIONS)
_WEIGHTS = {kind.action: PAYMENT_WEIGHT if kind in _HEAVY else 1 for kind in RECEIPT_KINDS.values()}


def action_kind(action: Any) -> ActionKind:
    try:
        return _ACTIONS_BY_TYPE[type(action)]
    except KeyError:
        raise TypeError(f"{type(action).__name__} is not an action") from None


def version_of(action: Any) -> int:
    """The first protocol version that has this action, with every field that it uses."""
    kind = action_kind(action)
    return max(kind.since, codec(kind.action).version_of(action))


def weight_of(actions: Sequence[Keyed]) -> int:
    """What they count for in an operation, a block and an agent's rate."""
    return sum([_WEIGHTS[type(action)] for _, action in actions])


def action_of(receipt: Receipt) -> Any:
    return codec(RECEIPT_KINDS[receipt.kind].action).load(receipt.encoded_action)
