"""The last few turns have happened before, in the same order and with no progress since."""

from refundnet_protocol.encoding import pack
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.requests.guards.trip import Trip
from refundnet_protocol.ledger.requests.records import Block, Guard, Step
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.policy import LoopPreventionConfig

BLOCKED = Reason(
    Verdict.LOOP_DETECTED,
    "turns_repeat",
    "The thread is repeating itself, so it has gone to a panel; "
    "give evidence in its case, and speak again once that has ended.",
    retryable=True,
    detail=Block,
)


def check(config: LoopPreventionConfig, steps: tuple[Step, ...], progress: int) -> Trip | None:
    """`steps` are the turns since the last progress, ending with the one to judge."""
    length = config.fingerprint_length
    shapes = [(step.sender, step.recipient, step.kind, progress) for step in steps]
    last = shapes[-length:]
    for start in range(len(shapes) - length):
        if shapes[start : start + length] == last:
            path, fingerprint = (steps[-1].sender, steps[-1].recipient), digest(b"fingerprint/1", pack(last))
            return Trip(
                BLOCKED, Block(Guard.FINGERPRINT, length, path, turns=steps[start:], fingerprint=fingerprint)
            )
    return None
