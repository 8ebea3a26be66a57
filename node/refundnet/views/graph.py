"""Agents, the refunds between them, and the subgraphs that bounds apply to."""

from dataclasses import dataclass

# A subgraph lists no more of its members than this; `member_count` counts them all.
MAX_LISTED_MEMBERS = 100
MAX_DEPTH = 5


@dataclass(frozen=True)
class Subgraph:
    """Linked agents, or with a `name` a named subgraph. `halted` and `cases` are of the members listed.

    With `own`, it is one agent under a bound of its own, and its volume is what that agent has sent.
    """

    asset: str
    name: str | None
    members: tuple[str, ...]
    member_count: int
    volume: str
    bound: str
    halted: tuple[str, ...]
    cases: tuple[str, ...]
    height: int
    own: bool = False


@dataclass(frozen=True)
class Flag:
    """A `MALICIOUS_LOOP_ATTEMPT`, with the receipt that earned it and the case that cleared it."""

    flag: str
    receipt: str
    sequence: int
    cleared_by: str | None


@dataclass(frozen=True)
class Agent:
    """Any key is an agent, so one that has done nothing has an empty record.

    `flags` are its first 100, and `flagged` says whether one of those stands uncleared.
    """

    id: str
    height: int
    halted: bool
    halted_by: tuple[str, ...]
    flagged: bool
    flags: tuple[Flag, ...]
    dependency_hash: str
    open_cases_started: int
    subgraphs: tuple[Subgraph, ...]


@dataclass(frozen=True)
class Edge:
    """A refund that counts for cycles. `source` is its receipt or, if a panel released it, its case.

    `halted` names those of its two ends that are halted now. It has a `loop_charge` if it closed a loop
    within its sender's allowance.
    """

    sequence: int
    source: str
    sender: str
    receiver: str | None
    asset: str
    amount: str
    held: bool
    excused: bool
    halted: tuple[str, ...]
    height: int
    clock_ms: int
    loop_charge: str | None = None


@dataclass(frozen=True)
class Neighbourhood:
    """The live edges within `depth` steps of an agent, either way. `truncated` if the limit cut it short."""

    agent: str
    depth: int
    height: int
    edges: tuple[Edge, ...]
    truncated: bool
