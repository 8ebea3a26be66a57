"""An agent that runs unattended, what its handlers are given, and what they may answer."""

from refundnet.agent.answers import Decline, Dispute, Turn, Vote
from refundnet.agent.running import Agent, Progress
from refundnet.agent.subjects import BoundAsk, Hearing, Request

__all__ = ["Agent", "BoundAsk", "Decline", "Dispute", "Hearing", "Progress", "Request", "Turn", "Vote"]
