"""Runs a history through the ledger's own rules, on the file's own clock.

The gates, the graph, the cases and their deadlines are the ones that a node runs. Left out is what only
serves agreement between nodes, and would take four fifths of the time: signatures, encoded records and
receipts, and each commit's hashes. A test holds the verdicts equal to those of `Ledger.execute`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from refundnet.replay.history import Judgement, Row, agents_of, assets_of
from refundnet.replay.numbers import DECIMALS
from refundnet.replay.rules import Rules
from refundnet.replay.state import UnstoredState
from refundnet_protocol.amounts import MAX_UNITS
from refundnet_protocol.ledger import deadlines
from refundnet_protocol.ledger.actions import DEADLINES, action_kind
from refundnet_protocol.ledger.cases.records import CASES
from refundnet_protocol.ledger.graph import edges
from refundnet_protocol.ledger.outcomes import Call, Outcome
from refundnet_protocol.ledger.records import TRADES, TradeRecord
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import Terms, TradeKind
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.policy import AgentBounds, Asset, NamedBound, NamedSubgraph, Policy


def run_offline(rows: Sequence[Row], rules: Rules, *, hold: bool = True) -> Iterator[Judgement]:
    """No arbiter rules, so every case is voided in the end. Without `hold`, no refund begins a halt."""
    run = Run(rows, rules)
    for row in rows:
        run.begin(row)
        yield run.end(row, run.refund(row, hold=hold))


class Run:
    """A ledger for one history. Each row in turn is begun, refunded once or more, and ended."""

    def __init__(self, rows: Sequence[Row], rules: Rules, sponsor: bytes | None = None) -> None:
        """`sponsor` is a key that may admit the history's agents, with no bound to speak of."""
        self._names = agents_of(rows)
        self.keys = {name: number.to_bytes(32) for number, name in enumerate(self._names, 1)}
        # The file's names for its assets need not be ones that a ledger would take.
        self.assets = {name: f"asset{number}" for number, name in enumerate(assets_of(rows))}
        self._state = UnstoredState(self._policy(rules, sponsor), rules.protocol_version)
        self._first_ms = rows[0].time_ms if rows else 0
        self._moment_ms: int | None = None
        # By trade: its rows to come, after the first. A trade with none is forgotten.
        self._rows_left = Counter(row.trade.row for row in rows if not row.opens_trade)

    def begin(self, row: Row) -> None:
        """Bring the clock to the row's time, and record its trade if the row is the trade's first."""
        state, past = self._state, row.trade
        # Rows of one moment share a commit, so none of them had seen another.
        if row.time_ms != self._moment_ms:
            self._moment_ms = row.time_ms
            self._catch_up(row.time_ms - self._first_ms)
        if not row.opens_trade:
            self._rows_left[past.row] -= 1
            return
        record = TradeRecord(
            id=_trade_id(row),
            kind=TradeKind.EXTERNAL,
            payer=self.keys[past.payer],
            payee=self.keys[past.payee],
            asset=self.assets[past.asset],
            amount=past.amount,
            terms=Terms(max_refunds=past.max_refunds),
            reference=past.transaction,
            height=state.height,
            receipt=state.log_length,
        )
        state.put(TRADES, record.id, record)

    def act(self, signer: bytes, action: Any) -> Outcome:
        """Judge any action, from a signer who has seen every commit before this one."""
        state = self._state
        call = Call(signer, state.log_length, state.height - 1, state.epoch, "")
        state.log_length += 1
        return action_kind(action).run(state, call, action)

    def refund(self, row: Row, *, hold: bool = True) -> Outcome:
        """Send the row's refund."""
        return self.act(self.keys[row.sender], Refund(_trade_id(row), row.amount, hold=hold))

    def end(self, row: Row, outcome: Outcome) -> Judgement:
        """The row's last outcome, in the history's names."""
        state, trade = self._state, _trade_id(row)
        if not self._rows_left.get(row.trade.row) and not state.need(TRADES, trade).open_cases:
            state.delete(TRADES, trade)
        verdict, cause, detail = outcome.reason.verdict, outcome.reason.cause, outcome.detail
        if verdict is Verdict.REFUND_APPROVED and not detail.path:
            return Judgement(row, verdict, cause)
        halted = state.need(CASES, detail.case).halted if verdict is Verdict.HELD_FOR_ARBITRATION else ()
        return Judgement(
            row=row,
            verdict=verdict,
            cause=cause,
            flagged=detail.flagged,
            path=self._named(detail.path),
            halted=tuple(sorted(self._named(halted))),
            loop_charge=detail.loop_charge if verdict is Verdict.REFUND_APPROVED else None,
        )

    def _catch_up(self, clock_ms: int) -> None:
        """A quiet month is no outage: a network would have gone on committing, and left nothing overdue."""
        state, is_behind = self._state, True
        while is_behind:
            state.advance(clock_ms)
            edges.expire(state)
            is_behind = deadlines.fire_due(state, DEADLINES) or state.graph.is_behind

    def _policy(self, rules: Rules, sponsor: bytes | None) -> Policy:
        """The rules in the ledger's terms. Agents and assets that no row names are left out."""
        bounds, allowances = dict(rules.bounds), dict(rules.loop_allowances)
        assets = tuple(
            Asset(ours, DECIMALS, bounds.get(name), loop_allowance=allowances.get(name, 0))
            for name, ours in self.assets.items()
        )
        own: defaultdict[bytes, list[NamedBound]] = defaultdict(list)
        for each in rules.own_bounds:
            if each.agent in self.keys and each.asset in self.assets:
                own[self.keys[each.agent]].append(NamedBound(self.assets[each.asset], each.bound))
        own_bounds = tuple(AgentBounds(agent, tuple(listed)) for agent, listed in own.items())
        named = [
            NamedSubgraph(
                name=f"{shared.name}/{self.assets[shared.asset]}",
                members=tuple(self.keys[member] for member in shared.members if member in self.keys),
                bounds=(NamedBound(self.assets[shared.asset], shared.bound),),
            )
            for shared in rules.shared_bounds
            if shared.asset in self.assets
        ]
        if sponsor:
            unlimited = tuple(NamedBound(asset.name, MAX_UNITS) for asset in assets)
            named.append(NamedSubgraph(name="sponsor", members=(), bounds=unlimited, sponsor=sponsor))
        return rules.policy._replace(assets=assets, agent_bounds=own_bounds, named_subgraphs=tuple(named))

    def _named(self, agents: Sequence[bytes]) -> tuple[str, ...]:
        return tuple(self._names[int.from_bytes(agent) - 1] for agent in agents)


def _trade_id(row: Row) -> bytes:
    return row.trade.row.to_bytes(32)
