"""The JSON shapes of evidence packs."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

MEDIA_TYPE = "application/zip"
# The code of the problem with which a node answers until it can prove something.
NOT_CERTIFIED = "not_certified"


class PackKind(StrEnum):
    """What a pack is evidence of: one receipt, one decision of the gate, or one case."""

    RECEIPT = "receipt"
    DECISION = "decision"
    CASE = "case"


@dataclass(frozen=True)
class VerifiedPack:
    """What a true pack holds. `outcome` is the verdict, the gate's decision or the case's state.

    `height` is that of its last entry. `signers` are the validators who vouch for the checkpoint, and `dag`
    counts the changes of validators that came before them.
    """

    format: int
    network: str
    kind: PackKind
    id: str
    height: int
    outcome: str
    meaning: str
    input: dict[str, Any]
    decision: dict[str, Any]
    summary: str
    checkpoint_height: int
    checkpoint: str
    dag: int
    signers: tuple[str, ...]
    proves: tuple[str, ...]
    does_not_prove: tuple[str, ...]
