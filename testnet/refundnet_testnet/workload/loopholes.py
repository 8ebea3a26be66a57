"""Stories of agents that try two rules at once, such as a queue and a last call."""

from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger import rations
from refundnet_protocol.ledger.cases.actions import Settle
from refundnet_protocol.ledger.cases.appeals import AppealRuling
from refundnet_protocol.ledger.cases.disputes import Appeal, Dispute
from refundnet_protocol.ledger.cases.records import Decision, EscrowEnd, Ruling
from refundnet_protocol.ledger.escrow.actions import Deposit
from refundnet_protocol.ledger.escrow.timing import longest_case_ms, respite_ms
from refundnet_protocol.ledger.membership.admission import Admit
from refundnet_protocol.ledger.membership.grants import SetBound
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms, TradeKind
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.workload.adversaries import cases_of, see_through
from refundnet_testnet.workload.escrow import fund
from refundnet_testnet.workload.membership import SPONSORS
from refundnet_testnet.workload.refunds import edge
from refundnet_testnet.workload.stage import ASSET, USUAL_BOUND, Stage, Steps, Stories, Story

_PRICE = 60
# It is above any bound that a story's policy has.
_FORTUNE = 2 * USUAL_BOUND
_TIME_LOCK_MS = 3000
_REJECT = Ruling(Decision.REJECT)
_FINALIZE = Ruling(Decision.REJECT, end_escrow=EscrowEnd.FINALIZE)


def _funded_escrow(stage: Stage, buyer: SigningKey, seller: SigningKey, price: int) -> Steps[bytes | None]:
    yield from fund(stage, [buyer], price)
    terms = EscrowTerms(_TIME_LOCK_MS)
    return (yield from stage.record(buyer, seller, price, kind=TradeKind.ESCROW, escrow=terms))


def _to_last_call_ms(stage: Stage) -> int:
    return _TIME_LOCK_MS + 2 * longest_case_ms(stage.policy)


def _fill_queue(stage: Stage, agent: SigningKey) -> Story:
    """Cases with an accomplice, whose silent panels keep the agent's next case waiting until a last call."""
    (accomplice,), policy = stage.newcomers(1), stage.policy
    turns = _to_last_call_ms(stage) // (2 * policy.panel_timeout_ms) + 2
    sales = [stage.trade(agent, accomplice, 1) for _ in range(turns * policy.open_cases_per_agent)]
    yield from cases_of(stage, agent, *map(RecordTrade, sales), *(Dispute(each.trade.id) for each in sales))


def _ruled(stage: Stage, cases: list[bytes], ruling: Ruling) -> Story:
    """Like `see_through`, but it stops while the ruling can still be appealed."""
    yield from see_through(stage, cases, ruling, until=("ruling_given", "case_ended"))


def settling_a_ruling_away(stage: Stage) -> Story:
    """After a ruling for the seller, the sides agree on a trifle, or on so much that it would be held."""
    buyer, seller = stage.newcomers(2)
    if stage.policy.appeal_window_ms and (
        trade := (yield from _funded_escrow(stage, buyer, seller, _FORTUNE))
    ):
        cases = yield from cases_of(stage, buyer, Dispute(trade))
        yield from _ruled(stage, cases, _FINALIZE)
        amount = stage.random.choice((1, _FORTUNE - 1))
        yield from stage.send(
            *(stage.sign(each, Settle(case, amount)) for case in cases for each in (buyer, seller))
        )


def early_trifle(stage: Stage) -> Story:
    """A buyer has a trifle awarded on a live escrow, in the hope that this closes the seller's claim."""
    buyer, seller = stage.newcomers(2)
    if trade := (yield from _funded_escrow(stage, buyer, seller, _PRICE)):
        for party, ruling in ((buyer, Ruling(Decision.AWARD, 1)), (seller, _FINALIZE)):
            yield from see_through(stage, (yield from cases_of(stage, party, Dispute(trade))), ruling)


def last_minute_settlement(stage: Stage) -> Story:
    """A buyer takes the seller's standing offer as the last call comes, to leave the rest to the lock."""
    buyer, seller = stage.newcomers(2)
    yield from _fill_queue(stage, seller)
    if not (trade := (yield from _funded_escrow(stage, buyer, seller, _PRICE))):
        return
    for case in (yield from cases_of(stage, seller, Dispute(trade))):
        yield from stage.do(seller, Settle(case, 1))
        if (yield from stage.notice(case, "case_opened", _to_last_call_ms(stage) + respite_ms(stage.policy))):
            yield from stage.do(buyer, Settle(case, 1))


def joined_and_rejected(stage: Stage) -> Story:
    """A seller joins the buyer's queued dispute, and appeals the rejection that would close its claim."""
    buyer, seller = stage.newcomers(2)
    if not stage.policy.appeal_window_ms:
        return
    yield from _fill_queue(stage, buyer)
    if trade := (yield from _funded_escrow(stage, buyer, seller, _PRICE)):
        yield from cases_of(stage, buyer, Dispute(trade))
        for case in (yield from cases_of(stage, seller, Dispute(trade))):
            yield from _ruled(stage, [case], _REJECT)
            yield from stage.do(seller, AppealRuling(case))


def second_panel_by_a_halt(stage: Stage) -> Story:
    """A seller has a refund held, so that the halt's panel may finalize its escrow."""
    buyer, seller = stage.newcomers(2)
    if trade := (yield from _funded_escrow(stage, buyer, seller, _FORTUNE)):
        held = yield from stage.do(seller, Refund(trade, _FORTUNE - 1))
        if held and held.verdict is Verdict.HELD_FOR_ARBITRATION:
            yield from see_through(stage, [held.detail.case], _FINALIZE)


def obstructed_auction(stage: Stage) -> Story:
    """A bidder's queued dispute keeps the payee from naming a winner, so that a timeout slashes its bond."""
    payee, bidder, other = stage.newcomers(3)
    yield from fund(stage, [payee, bidder, other], _PRICE)
    yield from _fill_queue(stage, bidder)
    terms = EscrowTerms(_TIME_LOCK_MS, EscrowMode.AUCTION, bond=_PRICE, slash_on_timeout_ppm=WHOLE_PPM // 2)
    if lot := (yield from stage.record(None, payee, _PRICE, kind=TradeKind.ESCROW, escrow=terms)):
        # With the other's bid in it, this case must not go to the panel that the pair shares.
        bidders = (bidder, other)[: stage.random.randint(1, 2)]
        yield from stage.send(*(stage.sign(each, Deposit(lot, 1)) for each in bidders))
        yield from cases_of(stage, bidder, Dispute(lot))


def old_refusal(stage: Stage) -> Story:
    """A refund is refused more than once, and each refusal is appealed after the one before has won."""
    buyer, seller = stage.newcomers(2)
    amount = USUAL_BOUND // 5
    yield from stage.send(edge(stage, buyer, seller, amount))
    if not (trade := (yield from stage.record(buyer, seller, 3 * amount))):
        return
    (refusals,) = yield from stage.send(stage.sign(seller, *[Refund(trade, amount)] * 3))
    for refusal in refusals[1:]:
        cases = yield from cases_of(stage, seller, Appeal(refusal.sequence))
        yield from see_through(stage, cases, Ruling(Decision.AWARD, amount))


def toggled_hub(stage: Stage) -> Story:
    """A sponsor gives a hub a bound and takes it away, more often than its ration allows."""
    if not stage.rules.group_work_is_rationed:
        return
    sponsor, (hub, *buyers) = SPONSORS["sponsor-a"], stage.newcomers(rations.FREE_VISITS + 3)
    yield from stage.do(sponsor, Admit(hub.public))
    sales = [stage.trade(buyer, hub, 1) for buyer in buyers]
    yield from stage.send(stage.sign(hub, *map(RecordTrade, sales)))
    yield from stage.send(stage.sign(hub, *(Refund(each.trade.id, 1) for each in sales)))
    # The ration refills while they travel, so it takes some more turns than the burst allows.
    turns = rations.BURST_MS * rations.VISITS_PER_MS // len(buyers) + 20
    toggles = [SetBound(hub.public, ASSET, amount) for amount in (USUAL_BOUND // 10, 0)] * (turns // 2)
    yield from stage.send(stage.sign(sponsor, *toggles), stage.sign(sponsor, *toggles))


def rare_hub(stage: Stage) -> Story:
    """A hub takes more actions than dozens of other stories, so few runs get one."""
    if stage.random.random() < 0.05:
        yield from toggled_hub(stage)


STORIES: Stories = dict.fromkeys(
    (
        settling_a_ruling_away,
        early_trifle,
        last_minute_settlement,
        joined_and_rejected,
        second_panel_by_a_halt,
        obstructed_auction,
        old_refusal,
        rare_hub,
    ),
    1,
)
