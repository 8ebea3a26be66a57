"""Each story that tries a loophole breaks nothing, and its checker fails once the loophole is opened."""

import inspect

import pytest

from refundnet_protocol.ledger import rations, recording, rights
from refundnet_protocol.ledger.accounts import consent, recovery
from refundnet_protocol.ledger.cases import actions, appeals, disputes, queue, rulings, standing
from refundnet_protocol.ledger.escrow import lifecycle as escrows
from refundnet_protocol.ledger.membership import grants
from refundnet_protocol.ledger.payments import findings
from refundnet_protocol.policy import AdmissionMode
from refundnet_testnet.checks import check
from refundnet_testnet.checks.table import CHECKERS
from refundnet_testnet.workload import accounts, bounds, draw_policy, loopholes, payments, solo

POLICY = draw_policy(0)._replace(
    admission=AdmissionMode.OPEN,
    panel_size=1,
    panel_timeout_ms=1500,
    appeal_window_ms=1500,
    open_cases_per_agent=1,
    cycle_window_ms=40_000,
    bound_window_ms=40_000,
)
# The story, the checker, and the bug: a function, a piece of its source, and what takes that piece's place.
BUGS = [
    (loopholes.settling_a_ruling_away, "settling_takes_no_remedy", actions._settle, "hold=hold", "hold=True"),
    (
        loopholes.settling_a_ruling_away,
        "settling_takes_no_remedy",
        actions._settle,
        "EscrowEnd.FINALIZE",
        "Ellipsis",
    ),
    (
        loopholes.last_minute_settlement,
        "settling_takes_no_remedy",
        actions._settle,
        "returned <",
        "returned >",
    ),
    (loopholes.early_trifle, "heard_before_money_goes", standing.close_claims, "escrow is None", "True"),
    (loopholes.joined_and_rejected, "last_word_can_be_appealed", appeals.losers_of, "= is_last_word", "= 0"),
    (loopholes.second_panel_by_a_halt, "claims_stay_closed", rulings.why_invalid, "CaseKind.HALT", "None"),
    (loopholes.obstructed_auction, "obstruction_wins_no_bond", escrows._time_out, "(is_cut_short", "(False"),
    (
        loopholes.obstructed_auction,
        "shared_panels_judge_only_their_pair",
        queue._concerns_only_its_pair,
        "==",
        "<=",
    ),
    (loopholes.old_refusal, "old_refusals_win_nothing", disputes._appeal_refusal, "refund.remaining", "0"),
    (loopholes.toggled_hub, "sponsors_keep_to_their_rations", rations.draw, "visits //", "0 //"),
    (
        bounds.way_up,
        "bound_requests_go_to_the_sponsor",
        grants._ask,
        "call.signer)\n",
        "call.signer) or state.policy.named_subgraphs[-1].sponsor\n",
    ),
    (accounts.standing_offer, "offers_fall_with_their_keys", actions.is_binding, "and access", "or access"),
    (accounts.standing_offer, "within_key_limits", rights._settled, "+ bond", ""),
    (accounts.old_keys_sales, "only_present_keys_act", consent._consent, "trade.payer is not None", "True"),
    (
        accounts.old_keys_sales,
        "old_keys_use_up_no_reference",
        recording._record_trade,
        "and is_payees_word",
        "",
    ),
    (accounts.false_alarm, "recovered_by_threshold", recovery._support, "return ", "return 9 or "),
    (payments.unsure_source, "doubts_are_not_hidden", findings._weigh, "better_is_unsure and", "False and"),
]


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(solo, "draw_policy", lambda *_: POLICY)

    def run(story):
        # One hub is enough, and a story that waits for a last call needs more time.
        left = iter(range(1 if story is loopholes.toggled_hub else 8))

        def limited(stage):
            if next(left, None) is not None:
                yield from story(stage)

        waits = story in (loopholes.last_minute_settlement, loopholes.obstructed_auction)
        return solo.run_solo(0, 28_000 if waits else 14_000, {limited: 1})

    return run


def plant(monkeypatch, function, old, new):
    source, changed = inspect.getsource(function), {}
    assert source.count(old) == 1, "the rule has been rewritten, so this bug must be too"
    exec(source.replace(old, new), function.__globals__, changed)
    monkeypatch.setattr(function, "__code__", changed[function.__name__].__code__)


@pytest.mark.parametrize(
    ("story", "invariant", "function", "old", "new"), BUGS, ids=[f"{each[1]}: {each[3]}" for each in BUGS]
)
def test_checker_passes_the_rule_and_sees_its_bug(story, invariant, function, old, new, run, monkeypatch):
    assert list(CHECKERS[invariant](run(story))) == []
    plant(monkeypatch, function, old, new)
    assert list(CHECKERS[invariant](run(story)))


@pytest.mark.long
@pytest.mark.parametrize("story", dict.fromkeys(each[0] for each in BUGS))
def test_story_breaks_no_invariant(story, run):
    assert check(run(story)) == []
