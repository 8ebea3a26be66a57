"""A light client must never take an honest node for a liar, whatever the ledger has been through."""

import json

import pytest

from refundnet.api.case_views import case_view
from refundnet.api.origins import origins
from refundnet.api.payments import view_with_reports
from refundnet.api.rendering import event_view
from refundnet.api.requests import thread_view
from refundnet.api.trades import trade_view
from refundnet.client.proved_views import CHECKS, Proved
from refundnet.client.verified import Verified
from refundnet.packs.evidence import read_item
from refundnet.views.codec import from_json, to_json
from refundnet_protocol.indexes.amendments import AMENDMENTS
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases.records import CASES
from refundnet_protocol.ledger.payments.records import PAYMENTS
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.requests.records import THREADS
from refundnet_testnet.workload import threads
from refundnet_testnet.workload.solo import run_solo
from refundnet_testnet.workload.table import STORIES

VIEWS = {TRADES: trade_view, PAYMENTS: view_with_reports, CASES: case_view, THREADS: thread_view}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 20))])
def test_every_view_of_a_random_history_agrees_with_the_entries_that_prove_it(seed):
    # Stories of requests are few, so they get more weight, or some seeds would have no thread.
    run = run_solo(seed, stories=STORIES | dict.fromkeys(threads.STORIES, 4))
    state = run.ledger.state
    entries = log.entries_from(state, 0, state.log_length)
    state.store.apply([(AMENDMENTS.table, *row) for each in entries for row in AMENDMENTS.rows(each, None)])
    views = [render(state, record) for table, render in VIEWS.items() for _, record in state.walk(table)]
    assert len({type(view) for view in views}) == len(VIEWS)

    def item(sequence):
        asset = state.policy.asset(entries[sequence].asset or "")
        return read_item(entries[sequence], asset and asset.decimals)

    for view in (*views, *(event_view(state, entry) for entry in entries)):
        check = CHECKS[type(view)]
        sequences = [each.sequence for each in check.entries(view)]
        sequences += [
            at for id in check.subjects(view) for at in origins(state, state.store, bytes.fromhex(id))
        ]
        shown = from_json(type(view), json.loads(json.dumps(to_json(view))))
        assert type(check.run(shown, Proved(Verified(run.genesis), map(item, sequences)))) is type(view)
