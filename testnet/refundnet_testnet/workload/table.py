"""Every domain's stories, and the policy that they run under."""

from random import Random

from refundnet_protocol.policy import Policy
from refundnet_testnet.workload import cases, escrow, membership, payments, refunds, threads
from refundnet_testnet.workload.stage import Stories

STORIES: Stories = {
    **refunds.STORIES,
    **escrow.STORIES,
    **cases.STORIES,
    **threads.STORIES,
    **payments.STORIES,
    **membership.STORIES,
}
_ADJUSTMENTS = (
    refunds.adjust_policy,
    escrow.adjust_policy,
    cases.adjust_policy,
    threads.adjust_policy,
    payments.adjust_policy,
    membership.adjust_policy,
)


def draw_policy(seed: int) -> Policy:
    """Its issuer and arbiters are the workload's own keys."""
    policy = Policy()
    for place, adjust in enumerate(_ADJUSTMENTS):
        policy = adjust(Random(f"policy {seed} {place}"), policy)
    return policy
