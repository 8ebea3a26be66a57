"""Over a simulated history: what an agent works out from the log is what the ledger holds."""

from types import SimpleNamespace

import pytest

from refundnet.agent.subjects import read_hearing, read_request
from refundnet.api.case_views import case_view
from refundnet.api.rendering import event_view, receipt_view
from refundnet.api.requests import thread_view
from refundnet.api.trades import trade_view
from refundnet_protocol.indexes.escrows import LIVE_ESCROWS
from refundnet_protocol.indexes.indexer import Indexer, Sources
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases.records import CASES, CaseKind
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.requests.records import THREADS
from refundnet_testnet.workload import threads
from refundnet_testnet.workload.solo import Solo, run_solo
from tests.agents.test_tasks import all_pages


def reader(ledger):
    """The client's reading calls, straight on a ledger."""
    state = ledger.state

    def history(subject):
        entries = log.history(state, bytes.fromhex(getattr(subject, "id", subject)), limit=10_000)
        return [event_view(state, entry) for entry in entries]

    def receipt(id):
        operation, position = log.parse_receipt_id(id)
        return receipt_view(state, ledger.receipts(operation)[position])

    return SimpleNamespace(
        thread_history=history,
        case_history=history,
        receipt=receipt,
        trade=lambda id: trade_view(state, state.need(TRADES, bytes.fromhex(id))),
        case=lambda id: case_view(state, state.need(CASES, bytes.fromhex(id))),
    )


def after_each_commit(monkeypatch, look):
    commit = Solo.commit

    def watched(solo, *arguments):
        execution = commit(solo, *arguments)
        if execution.entries:
            look(solo.ledger)
        return execution

    monkeypatch.setattr(Solo, "commit", watched)


def test_a_request_read_from_its_history_is_the_ledgers(monkeypatch):
    seen = set()

    def look(ledger):
        for id, thread in ledger.state.walk(THREADS):
            if thread not in seen:
                seen.add(thread)
                read, held = read_request(reader(ledger), id.hex()), thread_view(ledger.state, thread)
                for name in ("state", "requester", "responder", "waits_for", "asked", "offered", "note"):
                    assert getattr(read, name) == getattr(held, name), name

    after_each_commit(monkeypatch, look)
    for seed in range(6):
        run_solo(seed, 20_000, threads.STORIES)
    assert any(thread.delegations for thread in seen)


@pytest.mark.long
def test_every_kind_of_case_can_be_heard_and_every_agents_tasks_listed(monkeypatch):
    kinds, listed = set(), set()

    def look(ledger):
        state = ledger.state
        if state.height % 5:
            return
        indexer = Indexer(state.store, [LIVE_ESCROWS], Sources(state, lambda height: None))
        while indexer.is_behind:
            state.store.apply(indexer.step([]))
        live = {id for id, escrow in state.walk(ESCROWS) if not escrow.has_ended}
        assert {key[32:] for key in state.store.tables.get(LIVE_ESCROWS.table, ())} == live
        agents = {party for _, trade in state.walk(TRADES) for party in trade.parties}
        listed.update(
            task.kind for each in (*agents, *state.policy.arbiters) for task in all_pages(state, each)
        )
        for id, case in state.walk(CASES):
            if case.is_open:
                kinds.add(case.kind)
                assert read_hearing(reader(ledger), id.hex()).case == case_view(state, case)

    after_each_commit(monkeypatch, look)
    for seed in range(12):
        run_solo(seed)
    assert kinds == set(CaseKind)
    assert listed >= {"debt", "payout", "claim", "vote", "case", "request", "reply", "escrow", "offer"}
