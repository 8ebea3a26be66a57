"""A suggested policy, and what to expect of it: on its own history, on later refunds, and from a ring."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from statistics import median_low
from typing import NamedTuple

from refundnet.replay.history import Judgement, Row, agents_of
from refundnet.replay.offline import run_offline
from refundnet.replay.rules import Rules
from refundnet.replay.sponsors import run_with_sponsors
from refundnet.replay.suggestion import Fitted, fit_policy
from refundnet.replay.summary import rounded_up
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.policy import Policy

# The share of its own history that a suggestion may stop, in thousandths.
TARGET_PER_THOUSAND = 2
SPONSOR_TIMES_THE_BOUND = 10
RING_SIZE = 3


class Stopped(NamedTuple):
    """What the rules on loops and bounds made of some refunds."""

    refund_count: int
    loops: int
    held: int
    # Refused during a halt, or past a bound with no case to open.
    halted: int

    @property
    def total(self) -> int:
        """All that were stopped."""
        return self.loops + self.held + self.halted

    @property
    def meets_target(self) -> bool:
        """Whether no more were stopped than a suggestion may stop of its own history."""
        return 1000 * self.total <= TARGET_PER_THOUSAND * self.refund_count


class AssetOutlook(NamedTuple):
    """One asset's numbers in the suggestion, and what they allow."""

    asset: str
    # The median agent's busiest window.
    median: int
    bound: int
    loop_allowance: int
    own_bound_count: int
    # All agents' bounds added up, and the same under one bound that is the busiest agent's window.
    exposure: int
    exposure_under_one_bound: int
    # The most that can go round a ring in one cycle window: of new agents, and of those with most allowance.
    ring: int
    widest_ring: int


class SecondHalf(NamedTuple):
    """How a policy that was made from the first half of the rows did on the rest."""

    left_alone: Stopped
    with_sponsors: Stopped
    grant_count: int


class Outlook(NamedTuple):
    """All that a replay says of its suggestion."""

    rules: Rules
    agent_count: int
    assets: tuple[AssetOutlook, ...]
    own_history: Stopped
    # None for a history of one row.
    second_half: SecondHalf | None


def suggest(rows: Sequence[Row], policy: Policy) -> Outlook:
    """Fit a policy to the rows, of which there is at least one, and try it with the ledger."""
    fitted = fit_policy(rows, policy)
    return Outlook(
        rules=fitted.rules,
        agent_count=len(agents_of(rows)),
        assets=tuple(_asset_outlook(fitted, asset, bound) for asset, bound in fitted.rules.bounds),
        own_history=count_stopped(run_offline(rows, fitted.rules)),
        second_half=_second_half(rows, policy) if len(rows) > 1 else None,
    )


def count_stopped(judgements: Iterable[Judgement]) -> Stopped:
    """A search for loops that was cut off counts as a loop."""
    counts = Counter(each.verdict for each in judgements)
    return Stopped(
        refund_count=counts.total(),
        loops=counts[Verdict.CYCLE_DETECTED] + counts[Verdict.LIMIT_REACHED],
        held=counts[Verdict.HELD_FOR_ARBITRATION],
        halted=counts[Verdict.SUBGRAPH_HALTED] + counts[Verdict.BOUND_EXCEEDED],
    )


def _second_half(rows: Sequence[Row], policy: Policy) -> SecondHalf:
    """The first half runs again before the second, so that the windows are as full as they were."""
    half = len(rows) // 2
    rules = fit_policy(rows[:half], policy).rules
    sponsored = list(islice(run_with_sponsors(rows, rules, SPONSOR_TIMES_THE_BOUND), half, None))
    return SecondHalf(
        left_alone=count_stopped(islice(run_offline(rows, rules), half, None)),
        with_sponsors=count_stopped(each.judgement for each in sponsored),
        grant_count=sum(each.was_granted for each in sponsored),
    )


def _asset_outlook(fitted: Fitted, asset: str, bound: int) -> AssetOutlook:
    windows = fitted.busiest_windows[asset]
    allowance = dict(fitted.rules.loop_allowances).get(asset, 0)
    own = sorted((each.bound for each in fitted.rules.own_bounds if each.asset == asset), reverse=True)
    # No more can go round a ring than its members' allowances, added up. An own bound scales its holder's.
    widest = [*own, *[bound] * RING_SIZE][:RING_SIZE]
    scaled = sum(allowance * each // bound for each in widest)
    return AssetOutlook(
        asset=asset,
        median=median_low(windows),
        bound=bound,
        loop_allowance=allowance,
        own_bound_count=len(own),
        exposure=sum(own) + bound * (len(windows) - len(own)),
        exposure_under_one_bound=max(windows) * len(windows),
        ring=RING_SIZE * allowance,
        widest_ring=rounded_up(scaled) if own else scaled,
    )
