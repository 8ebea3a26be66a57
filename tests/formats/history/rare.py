"""Short stories that are sure of the actions and verdicts which the workload reaches seldom, or never."""

from itertools import pairwise

from refundnet_protocol.ledger.accounts.recovery import Freeze, SetRecovery
from refundnet_protocol.ledger.cases import sealed
from refundnet_protocol.ledger.cases.actions import Settle, Vote
from refundnet_protocol.ledger.cases.appeals import AppealRuling, WaiveAppeal
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.ledger.cases.records import Decision, Ruling
from refundnet_protocol.ledger.claims import Claim
from refundnet_protocol.ledger.escrow.actions import Cancel, Confirm, Deposit, Vouch
from refundnet_protocol.ledger.membership.admission import Admit, Leave
from refundnet_protocol.ledger.membership.changes import VoteForChange
from refundnet_protocol.ledger.membership.grants import AskForBound, DeclineBound, SetBound
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.ledger.money import Give
from refundnet_protocol.ledger.offers import DeclineOffer, Propose
from refundnet_protocol.ledger.payments.authority import DeclarePurchase, Revoke
from refundnet_protocol.ledger.payments.creditor import Acknowledge, DisputePayout, SetPayoutAddress
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.requests.opening import Delegate, RequestRefund
from refundnet_protocol.ledger.requests.records import TurnKind
from refundnet_protocol.ledger.requests.turns import TakeTurn
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms, TradeKind
from refundnet_testnet.workload.adversaries import cases_of
from refundnet_testnet.workload.escrow import fund
from refundnet_testnet.workload.membership import SPONSORS
from refundnet_testnet.workload.stage import ARBITERS, ASSET, USUAL_BOUND

NOTHING = bytes(32)


def unknown_things(stage):
    (agent,) = stage.newcomers(1)
    purchase = DeclarePurchase(stage.unique(), ASSET, 1, (agent.public,))
    asks = (Give("nothing", NOTHING, 1), Settle(NOTHING, 0), Revoke(NOTHING), TakeTurn(NOTHING, TurnKind.ASK))
    yield from stage.send(stage.sign(agent, *asks, purchase, purchase._replace(amount=2)))
    votes = (VoteForChange(Change(charter, None, stage.policy)) for charter in (stage.charter, 0))
    yield from stage.send(stage.sign(stage.keys[stage.validators[0].key], *votes))


def frozen(stage):
    owner, guardian = stage.newcomers(2)
    yield from stage.do(owner, SetRecovery((guardian.public,), 1, 3000))
    yield from stage.send(stage.sign(guardian, Freeze(), account=owner))
    yield from stage.do(owner, Leave())


def sponsored(stage):
    sponsor, (shop,) = SPONSORS["sponsor-b"], stage.newcomers(1)
    yield from stage.do(sponsor, Admit(shop.public))
    yield from stage.do(shop, AskForBound(ASSET, 5))
    yield from stage.send(
        stage.sign(sponsor, DeclineBound(shop.public, ASSET), SetBound(shop.public, ASSET, 5))
    )
    yield from stage.do(shop, Leave())


def groups(stage):
    payer, payee = stage.newcomers(2)
    yield from fund(stage, [payer], 2)
    for party, ending in ((payer, Confirm), (payee, Cancel)):
        terms = EscrowTerms(9000, EscrowMode.GROUP, payee_share_on_timeout_ppm=1)
        trade = yield from stage.record(payer, payee, 1, kind=TradeKind.ESCROW, escrow=terms)
        yield from stage.send(stage.sign(payer, Deposit(trade, 1), Vouch(trade)))
        yield from stage.do(party, ending(trade))


def _rulings(stage, buyer, seller):
    (case,) = yield from cases_of(stage, buyer, Dispute((yield from stage.record(buyer, seller, 1))))
    votes = [Vote(case, number, Ruling(Decision.REJECT)) for number in (2, 1)]
    yield from stage.send(*(stage.sign(each, *votes) for each in ARBITERS))
    return case


def waived(stage):
    buyer, seller = stage.newcomers(2)
    yield from stage.do(buyer, WaiveAppeal((yield from _rulings(stage, buyer, seller))))


def appealed(stage):
    """An appeal's panel has more than one seat, so an arbiter can try to vote twice."""
    buyer, seller = stage.newcomers(2)
    case = yield from _rulings(stage, buyer, seller)
    share = sealed.ShareEvidence(case, 0, sealed.SealedKey(seller.public, NOTHING, bytes(sealed.BOX_BYTES)))
    yield from stage.send(stage.sign(buyer, AppealRuling(case), share))
    seated = (yield from stage.notice(case, "appeal_opened")).detail
    vote = Vote(case, seated.panel_number, Ruling(Decision.REJECT))
    yield from stage.send(stage.sign(stage.keys[seated.panel[0]], vote._replace(panel_number=1), vote, vote))
    for party in (buyer, seller):
        yield from stage.do(party, Settle(case, 0))


def settled(stage):
    buyer, seller = stage.newcomers(2)
    (case,) = yield from cases_of(stage, buyer, Dispute((yield from stage.record(buyer, seller, 1))))
    yield from stage.send(*(stage.sign(each, Settle(case, 0)) for each in (buyer, seller)))


def halted(stage):
    buyer, seller = stage.newcomers(2)
    trade = yield from stage.record(buyer, seller, 3 * USUAL_BOUND, max_refunds=2)
    other = yield from stage.record(buyer, seller, 1)
    yield from stage.send(stage.sign(seller, Refund(trade, 2 * USUAL_BOUND), Refund(other, 1)))


def acknowledged(stage):
    buyer, seller = stage.newcomers(2)
    trade = yield from stage.record(buyer, seller, 1)
    yield from stage.do(seller, Refund(trade, 1))
    payout = (yield from stage.do(buyer, Claim(trade))).detail.payout
    yield from stage.do(buyer, SetPayoutAddress(payout, "0xB0B"))
    yield from stage.send(stage.sign(buyer, Acknowledge(payout), DisputePayout(payout)))


def declined(stage):
    buyer, seller = stage.newcomers(2)
    signed = stage.trade(buyer, seller, 1, record_by_ms=stage.clock_ms + 20_000)
    yield from stage.do(seller, Propose(signed.trade, seller.public, signed.payee_signature))
    yield from stage.send(stage.sign(buyer, *[DeclineOffer(signed.trade.id)] * 2))


def bad_turns(stage):
    buyer, seller = stage.newcomers(2)
    request = RequestRefund((yield from stage.record(buyer, seller, 9)), 1)
    ((asked, _),) = yield from stage.send(stage.sign(buyer, request, request))
    thread = asked.detail.thread
    withdrawal = TakeTurn(thread, TurnKind.WITHDRAW)
    yield from stage.send(
        stage.sign(seller, TakeTurn(thread, TurnKind.ASK, "x" * 5000), TakeTurn(thread, TurnKind.OFFER))
    )
    yield from stage.send(stage.sign(buyer, withdrawal, withdrawal))


def long_chain(stage):
    yield from _pass_on(stage, stage.newcomers(stage.policy.loop_prevention.max_depth + 3))


def ring(stage):
    yield from _pass_on(stage, stage.newcomers(2) * 2)


def _pass_on(stage, agents):
    thread = None
    for payer, payee in pairwise(agents):
        trade = yield from stage.record(payer, payee, 9)
        asked = yield from stage.do(payer, Delegate(thread, trade) if thread else RequestRefund(trade, 1))
        if not asked.reason.accepted:
            return
        thread = asked.detail.thread


STORIES = (
    unknown_things,
    frozen,
    sponsored,
    groups,
    waived,
    appealed,
    settled,
    halted,
    acknowledged,
    declined,
    bad_turns,
    long_chain,
    ring,
)
