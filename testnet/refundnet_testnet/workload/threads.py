"""Stories of refund requests."""

from random import Random

from refundnet_protocol.policy import Policy
from refundnet_testnet.workload.stage import Stories


def adjust_policy(random: Random, policy: Policy) -> Policy:
    return policy


STORIES: Stories = {}
