"""One node's whole logic, with no I/O: the object that both the node and the simulator drive."""

from refundnet_protocol.consensus.certifier import Diverged
from refundnet_protocol.consensus.pacemaker import Pacing
from refundnet_protocol.consensus.signer import KeyInUse
from refundnet_protocol.replica.identity import WrongStore
from refundnet_protocol.replica.output import Event, Executed, Output, Status, SubmitResult, ValidatorReport
from refundnet_protocol.replica.replica import KEEP_MS, Replica

__all__ = [
    "KEEP_MS",
    "Diverged",
    "Event",
    "Executed",
    "KeyInUse",
    "Output",
    "Pacing",
    "Replica",
    "Status",
    "SubmitResult",
    "ValidatorReport",
    "WrongStore",
]
