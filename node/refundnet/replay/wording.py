"""What a replay says of its rules and its suggestion, in the same words on a terminal and in the report."""

from collections.abc import Iterator

from refundnet.replay.numbers import show_amount
from refundnet.replay.outlook import (
    RING_SIZE,
    SPONSOR_TIMES_THE_BOUND,
    TARGET_PER_THOUSAND,
    AssetOutlook,
    Outlook,
    Stopped,
)
from refundnet.replay.rules import ledger_name
from refundnet.replay.suggestion import AGENTS_PER_OWN_BOUND, TIMES_THE_MEDIAN
from refundnet.text import count_of
from refundnet_protocol.durations import FOREVER_MS, format_duration

ASSET_TITLES = ("Asset", "Median agent", "Bound", "Loop allowance", "Own bounds", "Exposure")
TRIAL_TITLES = ("Tried on", "Refunds", "Loops", "Held", "Halted", "Stopped")


def asset_cells(each: AssetOutlook) -> tuple[str, ...]:
    """One line under `ASSET_TITLES`."""
    return (
        ledger_name(each.asset),
        show_amount(each.median),
        show_amount(each.bound),
        show_amount(each.loop_allowance),
        f"{each.own_bound_count:,}",
        f"{each.exposure / each.exposure_under_one_bound:.0%}",
    )


def trial_cells(outlook: Outlook) -> Iterator[tuple[str, ...]]:
    """The lines under `TRIAL_TITLES`."""
    trials = {"the whole history": outlook.own_history}
    if later := outlook.second_half:
        trials["the second half, left alone"] = later.left_alone
        trials["the second half, with sponsors"] = later.with_sponsors
    for label, each in trials.items():
        counts = (each.refund_count, each.loops, each.held, each.halted)
        yield (label, *(f"{count:,}" for count in counts), _share(each.total, each))


def about_assets(outlook: Outlook) -> str:
    """How to read the table of assets."""
    window = format_duration(outlook.rules.policy.bound_window_ms)
    return (
        f"The bound is at most {TIMES_THE_MEDIAN} times the median agent's busiest window of {window}. "
        f"Own bounds go to {len(outlook.rules.agents_with_own_bound):,} of "
        f"{count_of(outlook.agent_count, 'agent')}. Exposure is all agents' bounds added up, as a share of "
        "what one bound that fits the busiest would give."
    )


def about_trials(outlook: Outlook) -> Iterator[str]:
    """How to read the table of trials, and whether the suggestion missed its aim."""
    if not outlook.own_history.meets_target:
        aim = f"This misses the aim of stopping at most {TARGET_PER_THOUSAND / 1000:.1%} of the history"
        if len(outlook.rules.agents_with_own_bound) == outlook.agent_count // AGENTS_PER_OWN_BOUND:
            aim += f", since only one agent in {AGENTS_PER_OWN_BOUND} may have its own bound"
        yield f"{aim}. Run the file with --policy and --report to see what it stops."
    if later := outlook.second_half:
        cases = _share(later.with_sponsors.held, later.with_sponsors)
        yield (
            "The second half ran under a policy made from the first half alone. Sponsors granted any own "
            f"bound that a refund needed, up to {SPONSOR_TIMES_THE_BOUND} times the asset's: "
            f"{count_of(later.grant_count, 'grant')}, and {cases} of the refunds went to a case."
        )


def about_rings(outlook: Outlook) -> Iterator[str]:
    """For each asset, how much can go round a ring."""
    window_ms = outlook.rules.policy.cycle_window_ms
    within = "in all" if window_ms == FOREVER_MS else f"in {format_duration(window_ms)}"
    if not window_ms:
        yield "With a cycle window of 0, only the bounds limit what a ring can move."
        return
    for each in outlook.assets:
        if not each.loop_allowance:
            yield f"No ring can move any {each.asset or 'amount'}: the history needed no allowance for loops."
            continue
        most = show_amount(each.ring, each.asset)
        ring = f"A ring of {RING_SIZE} new agents could move at most {most} {within}"
        if each.widest_ring > each.ring:
            ring += f", and a ring of those with the highest bounds {show_amount(each.widest_ring)}"
        yield f"{ring}. Each further member adds its allowance, and the bounds may stop it sooner."


def _share(count: int, of: Stopped) -> str:
    return f"{count / of.refund_count:.2%}"
