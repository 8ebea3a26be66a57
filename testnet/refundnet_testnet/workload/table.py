"""Every domain's stories, and the policy that they run under."""

from random import Random
from typing import Any

from refundnet_protocol.policy import Policy
from refundnet_protocol.schema import added_fields
from refundnet_protocol.versions import NEWEST_VERSION
from refundnet_testnet.workload import (
    accounts,
    adversaries,
    bounds,
    cases,
    escrow,
    loopholes,
    membership,
    names,
    offers,
    panels,
    payments,
    refunds,
    reserves,
    threads,
)
from refundnet_testnet.workload.stage import Stories

STORIES: Stories = {
    **refunds.STORIES,
    **escrow.STORIES,
    **offers.STORIES,
    **names.STORIES,
    **cases.STORIES,
    **panels.STORIES,
    **threads.STORIES,
    **payments.STORIES,
    **membership.STORIES,
    **reserves.STORIES,
    **bounds.STORIES,
    **accounts.STORIES,
    **adversaries.STORIES,
    **loopholes.STORIES,
}
_ADJUSTMENTS = (
    refunds.adjust_policy,
    escrow.adjust_policy,
    cases.adjust_policy,
    threads.adjust_policy,
    payments.adjust_policy,
    membership.adjust_policy,
    panels.adjust_policy,
    bounds.adjust_policy,
    reserves.adjust_policy,
)


def draw_policy(seed: int, version: int = NEWEST_VERSION) -> Policy:
    """A policy for a network founded at that version. Its issuer and arbiters are the workload's own keys."""
    policy = Policy()
    for place, adjust in enumerate(_ADJUSTMENTS):
        policy = adjust(Random(f"policy {seed} {place}"), policy)
    founding: Policy = _as_of(version, policy)
    return founding


def _as_of(version: int, value: Any) -> Any:
    """The value, with each field that a later version added back at its default."""
    if not isinstance(value, tuple):
        return value
    items = [_as_of(version, item) for item in value]
    record: Any = type(value)
    if record is tuple:
        return tuple(items)
    later = [name for name, since in added_fields(record).items() if since > version]
    return record._make(items)._replace(**{name: record._field_defaults[name] for name in later})
