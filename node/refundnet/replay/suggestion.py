"""Fits a policy to a history: a low bound for most, own bounds for the busiest, and an allowance for loops.

One bound that spares the busiest agent guards nobody else, so an asset's bound follows its median agent.
Who then needs a bound of their own depends on links between agents, and what loops are charged depends on
the graph. Neither is worked out here: the ledger runs the history, and its receipts say. An own bound takes
volume away from other agents and adds none, so each round of grants can only bring the refusals down.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median_low
from typing import NamedTuple

from refundnet.replay.history import Judgement, Row, agents_of, assets_of
from refundnet.replay.numbers import DECIMALS
from refundnet.replay.offline import run_offline
from refundnet.replay.peaks import Account, Posting, peaks, sent, touched
from refundnet.replay.policy_file import decimals_of
from refundnet.replay.rules import OwnBound, Rules, by_asset
from refundnet.replay.summary import rounded_down, rounded_up
from refundnet_protocol.amounts import MAX_UNITS
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.policy import Policy
from refundnet_protocol.versions import NEWEST_VERSION

TIMES_THE_MEDIAN = 10
# One agent in this many may have a bound of its own.
AGENTS_PER_OWN_BOUND = 4
# Own bounds and allowances are this much above what the history needed.
HEADROOM_PERCENT = 50
_MAX_ROUNDS = 12


class Fitted(NamedTuple):
    """A policy, and what it was made from."""

    rules: Rules
    # By asset, each agent's busiest window.
    busiest_windows: Mapping[str, Sequence[int]]


def fit_policy(rows: Sequence[Row], policy: Policy) -> Fitted:
    """Bounds and allowances for these rows, under the policy's windows."""
    unlimited = by_asset(dict.fromkeys(assets_of(rows), MAX_UNITS))
    free = Rules(policy, loop_allowances=unlimited, protocol_version=NEWEST_VERSION)
    # Duplicates and the like are refused under any policy, and so count toward nothing.
    approved = [each for each in run_offline(rows, free) if each.verdict is Verdict.REFUND_APPROVED]
    fitting = _Fitting(rows, approved, policy)
    for _ in range(_MAX_ROUNDS):
        judgements = run_offline(rows, fitting.rules(), hold=False)
        if not fitting.relieve(each.row for each in judgements if each.verdict is Verdict.BOUND_EXCEEDED):
            break
    return Fitted(fitting.rules(), fitting.busiest_windows)


class _Fitting:
    """The asset's bounds are fixed at the start. The agents with their own only grow in number."""

    def __init__(self, rows: Sequence[Row], approved: Sequence[Judgement], policy: Policy) -> None:
        counted, window_ms = [each.row for each in approved], policy.bound_window_ms
        self._policy = policy
        self._smallest = {asset: 10 ** (DECIMALS - places) for asset, places in decimals_of(rows).items()}
        self._sent, self._touched = peaks(sent(counted), window_ms), peaks(touched(counted), window_ms)
        self._charged = peaks(_charges(approved), policy.cycle_window_ms)
        self.busiest_windows: defaultdict[str, list[int]] = defaultdict(list)
        for account, volume in self._touched.items():
            self.busiest_windows[account.asset].append(volume)
        # An asset none of whose refunds can pass still needs a bound, or the policy would not list it.
        for row in rows:
            self.busiest_windows.setdefault(row.trade.asset, [row.amount])
        self._bounds = {
            asset: rounded_down(min(MAX_UNITS, TIMES_THE_MEDIAN * median_low(volumes)))
            for asset, volumes in self.busiest_windows.items()
        }
        self._own: set[Account] = set()
        self._agents_with_own: set[str] = set()
        self._most_agents = len(agents_of(rows)) // AGENTS_PER_OWN_BOUND

        # Whoever sends more than the bound needs its own. In case not all can have one, those with the most
        # refunds go first.
        refund_counts = Counter(posting.account for posting in sent(counted))
        for account, _ in refund_counts.most_common():
            if self._need(account) > self._bounds[account.asset]:
                self._grant(account)
        # What those send counts for nobody else. An agent that is still past the bound receives from many.
        others = (row for row in counted if Account(row.trade.asset, row.sender) not in self._own)
        for account, volume in Counter(peaks(touched(others), window_ms)).most_common():
            if volume > self._bounds[account.asset]:
                self._grant(account)

    def relieve(self, refused: Iterable[Row]) -> bool:
        """Break up the linked groups that these refunds did not fit. False if nothing was left to do."""
        granted: set[Account] = set()
        for row in refused:
            parties = [Account(row.trade.asset, agent) for agent in (row.trade.payee, row.trade.payer)]
            if granted.isdisjoint(parties):
                # The busier party is the likelier to hold the group together.
                for account in sorted(parties, key=lambda party: -self._touched.get(party, 0)):
                    if account not in self._own and self._grant(account):
                        granted.add(account)
                        break
        return bool(granted)

    def rules(self) -> Rules:
        own = {
            account: max(self._bounds[account.asset], self._with_headroom(account.asset, self._need(account)))
            for account in self._own
        }
        allowances: dict[str, int] = {}
        for account, charged in self._charged.items():
            asset, bound = account.asset, self._bounds[account.asset]
            # An own bound scales the allowance up, so its holder needs that much less of the asset's.
            needed = self._with_headroom(asset, -(-charged * bound // own.get(account, bound)))
            allowances[asset] = min(bound, max(needed, allowances.get(asset, 0)))
        own_bounds = (OwnBound(account.agent, account.asset, bound) for account, bound in own.items())
        return Rules(
            policy=self._policy,
            bounds=by_asset(self._bounds),
            loop_allowances=by_asset(allowances),
            own_bounds=tuple(sorted(own_bounds)),
            protocol_version=NEWEST_VERSION,
        )

    def _need(self, account: Account) -> int:
        """An allowance is at most the bound, so an agent's bound must cover its charges as well."""
        return max(self._sent.get(account, 0), self._charged.get(account, 0))

    def _grant(self, account: Account) -> bool:
        if account.agent not in self._agents_with_own and len(self._agents_with_own) >= self._most_agents:
            return False
        self._own.add(account)
        self._agents_with_own.add(account.agent)
        return True

    def _with_headroom(self, asset: str, amount: int) -> int:
        """A round amount that the asset's decimals can hold, and never zero."""
        smallest: int = self._smallest[asset]
        wanted = max(1, -(-amount * (100 + HEADROOM_PERCENT) // (100 * smallest)))
        return min(rounded_up(wanted), MAX_UNITS // smallest) * smallest


def _charges(approved: Iterable[Judgement]) -> Iterable[Posting]:
    for each in approved:
        if each.loop_charge is not None:
            yield Posting(each.row.time_ms, Account(each.row.trade.asset, each.row.sender), each.loop_charge)
