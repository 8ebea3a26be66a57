"""The JSON shapes of ledger money that tokens back."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Supply:
    """`supply` is what was `issued` less what was `redeemed`. Of it, `waiting` is from unproved addresses."""

    asset: str
    supply: str
    issued: str
    redeemed: str
    waiting: str
    height: int


@dataclass(frozen=True)
class SendingAddress:
    """The `agent` that gets an address's deposits, and what is `waiting` while there is none."""

    asset: str
    address: str
    agent: str | None
    proof_count: int
    waiting: str
    height: int
