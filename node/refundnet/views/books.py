"""An agent's statement for a period, and the refunds that are owed before they are claimed."""

from dataclasses import dataclass, field

from refundnet_protocol.indexes.books.movements import MovementKind


@dataclass(frozen=True)
class Figures:
    """How an agent stands in one asset. The first three are ledger money, and the rest are on other rails.

    `locked` is its deposits, its bonds and the funds of its held refunds. A refund or an award is `unclaimed`
    from its approval, and `payable` from its claim until its payout is acknowledged or closes.
    """

    balance: str
    locked: str
    claimable: str
    owes_unclaimed: str
    owes_payable: str
    owed_unclaimed: str
    owed_payable: str


@dataclass(frozen=True)
class AssetFigures:
    """`opening`, with the `changes` of all the asset's rows, makes `closing`."""

    asset: str
    opening: Figures
    closing: Figures


@dataclass(frozen=True)
class StatementRow:
    """One movement. `changes` gives the signed change of each figure that it moves; a memo has none.

    `sequence` is the log entry that caused it. `receipt` is that entry's id, or for a notice the id of its
    subject; for a refund that was held, it is that refund's. `timestamp_ms` is null for an undated entry.
    """

    sequence: int
    timestamp_ms: int | None
    kind: MovementKind
    asset: str
    amount: str
    changes: dict[str, str]
    counterpart: str | None
    reference: str | None
    receipt: str
    trade: str | None = None
    case: str | None = None
    payout: str | None = None
    reason: str = ""
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Statement:
    """An agent's books from `start_ms`, up to but not including `end_ms`. It is a node's word.

    It covers the log's first `log_length` entries, and every page of it covers the same. It is `final` once
    the ledger's time has passed its end. It is not `exact` if the agent has undated movements that may lie on
    the other side of its start or its end. Rows come asset by asset, in the log's order. Pass `next` as
    `after` for more of them.
    """

    agent: str
    start_ms: int | None
    end_ms: int | None
    log_length: int
    final: bool
    exact: bool
    assets: tuple[AssetFigures, ...]
    rows: tuple[StatementRow, ...]
    next: str | None = None


@dataclass(frozen=True)
class Unclaimed:
    """What has been approved on a trade, is to be paid on another rail, and has not been claimed yet."""

    trade: str
    debtor: str
    creditor: str
    asset: str
    amount: str
    reference: str
    height: int = field(default=0, compare=False)
