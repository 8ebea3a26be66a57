"""Runs a history through the ledger's own rules, on the file's own clock.

The gates, the graph, the cases and their deadlines are the ones that a node runs. Left out is what only
serves agreement between nodes, and would take four fifths of the time: signatures, encoded records and
receipts, and each commit's hashes. A test holds the verdicts equal to those of `Ledger.execute`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from refundnet.replay.history import Judgement, Row, asset_key
from refundnet.replay.numbers import DECIMALS, show_amount
from refundnet.replay.state import UnstoredState
from refundnet_protocol.ledger import deadlines
from refundnet_protocol.ledger.actions import ACTIONS_BY_NAME, DEADLINES
from refundnet_protocol.ledger.cases.records import CASES
from refundnet_protocol.ledger.graph import edges
from refundnet_protocol.ledger.outcomes import Call, Outcome
from refundnet_protocol.ledger.records import TRADES, TradeRecord
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import Terms, TradeKind
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.policy import Asset, Policy


class Rules(NamedTuple):
    # Its assets are replaced by the file's.
    policy: Policy
    # Sorted pairs of the file's name for an asset, and its bound.
    bounds: tuple[tuple[str, int], ...] = ()

    @property
    def bounds_text(self) -> str:
        return ", ".join(show_amount(bound, asset) for asset, bound in self.bounds) or "none"


def find_asset(policy: Policy, name: str) -> Asset | None:
    """The policy's asset of that name, in any case."""
    alike = (asset for asset in policy.assets if asset_key(asset.name) == asset_key(name))
    return policy.asset(name) or next(alike, None)


def run_offline(rows: Sequence[Row], rules: Rules) -> Iterator[Judgement]:
    """No arbiter rules, so every case is voided in the end."""
    run = _Run(rows, rules.policy, dict(rules.bounds))
    moment_ms = None
    for row in rows:
        # Rows of one moment share a commit, so none of them had seen another.
        if row.time_ms != moment_ms:
            moment_ms = row.time_ms
            run.start_commit(moment_ms - rows[0].time_ms)
        yield run.judge(row)


class _Run:
    def __init__(self, rows: Sequence[Row], policy: Policy, bounds: Mapping[str, int]) -> None:
        self._names = list(dict.fromkeys(name for row in rows for name in (row.sender, row.receiver)))
        self._agents = {name: number.to_bytes(32) for number, name in enumerate(self._names, 1)}
        assets = dict.fromkeys(row.trade.asset for row in rows)
        # The file's names need not be ones that a ledger would take.
        self._assets = {name: f"asset{number}" for number, name in enumerate(assets)}
        self._state = UnstoredState(
            policy._replace(
                assets=tuple(Asset(self._assets[name], DECIMALS, bounds.get(name)) for name in assets)
            )
        )
        # By trade: its rows to come, after the first. A trade with none is forgotten.
        self._rows_left = Counter(row.trade.row for row in rows if not row.opens_trade)
        self._refund = ACTIONS_BY_NAME["refund"].run

    def start_commit(self, clock_ms: int) -> None:
        """A quiet month in a history is not an outage, so no gap is cut."""
        self._state.advance(clock_ms)
        edges.expire(self._state)
        deadlines.fire_due(self._state, DEADLINES)

    def judge(self, row: Row) -> Judgement:
        state, past = self._state, row.trade
        trade, sequence, epoch = past.row.to_bytes(32), state.log_length, state.epoch
        state.log_length += 1
        if row.opens_trade:
            record = TradeRecord(
                id=trade,
                kind=TradeKind.EXTERNAL,
                payer=self._agents[past.payer],
                payee=self._agents[past.payee],
                asset=self._assets[past.asset],
                amount=past.amount,
                terms=Terms(max_refunds=past.max_refunds),
                reference=past.transaction,
                height=state.height,
                receipt=sequence,
            )
            state.put(TRADES, trade, record)
        else:
            self._rows_left[past.row] -= 1
        call = Call(self._agents[row.sender], sequence, state.height - 1, epoch, "")
        outcome = self._refund(state, call, Refund(trade, row.amount))
        if not self._rows_left.get(past.row) and not state.need(TRADES, trade).open_cases:
            state.delete(TRADES, trade)
        return self._judgement(row, outcome)

    def _judgement(self, row: Row, outcome: Outcome) -> Judgement:
        verdict, cause, detail = outcome.reason.verdict, outcome.reason.cause, outcome.detail
        if verdict is Verdict.REFUND_APPROVED:
            return Judgement(row, verdict, cause)
        halted = (
            self._state.need(CASES, detail.case).halted if verdict is Verdict.HELD_FOR_ARBITRATION else ()
        )
        path, halted_names = self._named(detail.path), tuple(sorted(self._named(halted)))
        return Judgement(row, verdict, cause, detail.flagged, path, halted_names)

    def _named(self, agents: Sequence[bytes]) -> tuple[str, ...]:
        return tuple(self._names[int.from_bytes(agent) - 1] for agent in agents)
