"""Trying an action without signing or sending it."""

import secrets
from dataclasses import replace
from typing import Any

from fastapi import APIRouter
from pydantic import Field

from refundnet.api.parameters import Node, StrictBody, from_did
from refundnet.api.rendering import receipt_view
from refundnet.server.service import Service
from refundnet.views.receipts import (
    DryRun,
    OperationStatus,
    Receipt,
)
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.accounts.records import account_of
from refundnet_protocol.ledger.actions import ACTIONS_BY_NAME
from refundnet_protocol.limits import MAX_KEY_BYTES
from refundnet_protocol.operation import Keyed, check_in_force
from refundnet_protocol.plain import from_plain
from refundnet_protocol.signatures import signature_rule

router = APIRouter(prefix="/v1", tags=["operations"])


_MAX_DRY_ACTIONS = 2


class TrialAction(StrictBody):
    kind: str = Field(examples=["refund"])
    action: dict[str, Any] = Field(description="Its fields, spelt as in a receipt's `action`.")
    idempotency_key: str | None = None


class Trial(StrictBody):
    signer: str = Field(description="The account that would act.")
    signing_key: str | None = Field(None, description="The key that would sign. By default, its own.")
    asset: str = Field(description="The asset that the amounts are in.")
    actions: list[TrialAction] = Field(
        min_length=1,
        max_length=_MAX_DRY_ACTIONS,
        description="One action, after a `record_trade` if need be.",
    )


@router.post("/dry-run")
async def dry_run(service: Node, body: Trial) -> DryRun:
    """The verdicts that actions would get now. Nothing is signed, kept or flagged."""
    ledger = service.ledger
    asset = ledger.state.policy.asset(body.asset)
    if asset is None:
        raise Malformed(f"asset: this network has no {body.asset[:80]!r}")
    # A trial's edges are not seen by its own gates, so a second refund's verdict could be wrong.
    if any(each.kind != "record_trade" for each in body.actions[:-1]):
        raise Malformed("actions: only a record_trade may come before the last action")
    actions = [_trial_action(service, each, asset.decimals) for each in body.actions]
    agent = from_did(body.signer)
    key = from_did(body.signing_key) if body.signing_key else account_of(ledger.state, agent).owner
    tried = ledger.dry_run(agent, actions, None if key == agent else key)
    receipts = [receipt_view(ledger.state, each) for each in tried]
    return DryRun(ledger.height, tuple(_as_trial(each, ledger.state.log_length) for each in receipts))


def _trial_action(service: Service, given: TrialAction, decimals: int) -> Keyed:
    kind = ACTIONS_BY_NAME.get(given.kind)
    if kind is None:
        raise Malformed(f"kind: must be one of {', '.join(ACTIONS_BY_NAME)}")
    key = secrets.token_hex(16) if given.idempotency_key is None else given.idempotency_key
    try:
        if not 1 <= len(key.encode()) <= MAX_KEY_BYTES:
            raise Malformed(f"idempotency_key: must be 1 to {MAX_KEY_BYTES} bytes of text")
    except UnicodeEncodeError:
        raise Malformed("idempotency_key: must be Unicode text") from None
    action = from_plain(kind.action, given.action, decimals)
    check_in_force(action, service.ledger.state.rules.version)
    if kind.check:
        kind.check(action, service.genesis.network)
    if kind.verify:
        kind.verify(action, signature_rule(service.ledger.state.rules))
    return Keyed(key, action)


def _as_trial(receipt: Receipt, log_length: int) -> Receipt:
    """A key that is used up gives its real receipt. Any other must not be taken for one."""
    if receipt.sequence is not None and receipt.sequence < log_length:
        return receipt
    placeless: dict[str, Any] = dict.fromkeys(
        ("sequence", "dag", "author", "round", "digest", "encoded", "timestamp_ms")
    )
    return replace(receipt, id="dry-run", status=OperationStatus.UNKNOWN, **placeless)
