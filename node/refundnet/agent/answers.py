"""What a handler may answer, beside True, False, an amount, and None for "not now". Every note is public."""

from dataclasses import dataclass

from refundnet.views.cases import Ruling


@dataclass(frozen=True)
class Decline:
    """False, with a reason."""

    note: str = ""


@dataclass(frozen=True)
class Dispute:
    """Put the matter before a panel."""

    note: str = ""


@dataclass(frozen=True)
class Turn:
    """A turn in a refund request's thread, as `take_turn` takes it."""

    kind: str
    note: str = ""
    amount: str | None = None
    file_hash: str | None = None


@dataclass(frozen=True)
class Vote:
    """A ruling, with the arbiter's reason."""

    ruling: Ruling | str
    reason: str = ""
