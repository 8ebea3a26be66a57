"""Stories of agents that play against the rules, each with an honest agent who answers in time."""

from collections.abc import Sequence

from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.cases.actions import Settle, Vote
from refundnet_protocol.ledger.cases.disputes import Appeal, Dispute
from refundnet_protocol.ledger.cases.records import Decision, EscrowEnd, Ruling
from refundnet_protocol.ledger.claims import Claim
from refundnet_protocol.ledger.escrow.actions import Deposit, Vouch
from refundnet_protocol.ledger.log import Notice
from refundnet_protocol.ledger.membership.admission import Admit, Dismiss, Join
from refundnet_protocol.ledger.payments.attempts import Observe
from refundnet_protocol.ledger.payments.creditor import DisputePayout
from refundnet_protocol.ledger.payments.facts import OUTSIDE, RailStatus
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.trades import EscrowMode, EscrowTerms, TradeKind
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.workload.escrow import fund
from refundnet_testnet.workload.stage import ARBITERS, USUAL_BOUND, Stage, Steps, Stories, Story, key_of

_PRICE = 60
_TIME_LOCK_MS = 3000
_POLL_MS = 300
_REJECT = Ruling(Decision.REJECT)
_FINALIZE = Ruling(Decision.REJECT, end_escrow=EscrowEnd.FINALIZE)


def cases_of(stage: Stage, signer: SigningKey, *actions: object) -> Steps[list[bytes]]:
    """The cases that these actions open or join."""
    (receipts,) = yield from stage.send(stage.sign(signer, *actions))
    return [receipt.detail.case for receipt in receipts if receipt.verdict is Verdict.CASE_OPENED]


def _last_notice(stage: Stage, case: bytes) -> Notice | None:
    return stage.notices[case][-1] if stage.notices[case] else None


def see_through(
    stage: Stage, cases: Sequence[bytes], ruling: Ruling | None, until: Sequence[str] = ("case_ended",)
) -> Story:
    """Each panel signs this ruling as it is seated. With none, the panels stay silent."""
    answered: set[int] = set()
    for _ in range(0, 6 * stage.policy.panel_timeout_ms, _POLL_MS):
        notices = [_last_notice(stage, case) for case in cases]
        if all(notice and notice.kind in until for notice in notices):
            return
        votes = []
        for notice in filter(None, notices):
            if (
                ruling
                and notice.kind in ("case_opened", "panel_replaced")
                and notice.sequence not in answered
            ):
                answered.add(notice.sequence)
                vote = Vote(notice.subject, notice.detail.panel_number, ruling)
                votes += [stage.sign(stage.keys[arbiter], vote) for arbiter in notice.detail.panel[:2]]
        yield from stage.send(*votes) if votes else stage.pause(_POLL_MS)


def _escrow(
    stage: Stage, payer: SigningKey | None, payee: SigningKey, terms: EscrowTerms
) -> Steps[bytes | None]:
    return (yield from stage.record(payer, payee, _PRICE, kind=TradeKind.ESCROW, escrow=terms))


def silent_buyer(stage: Stage) -> Story:
    """A buyer takes delivery on more escrows than the seller may have heard at once, and confirms none."""
    buyer, seller = stage.newcomers(2)
    count = stage.policy.open_cases_per_agent + stage.random.randint(1, 8)
    yield from fund(stage, [buyer], count * _PRICE)
    terms = EscrowTerms(_TIME_LOCK_MS)
    trades = [stage.trade(buyer, seller, _PRICE, kind=TradeKind.ESCROW, escrow=terms) for _ in range(count)]
    yield from stage.send(stage.sign(seller, *map(RecordTrade, trades)))
    cases = yield from cases_of(stage, seller, *(Dispute(each.trade.id) for each in trades))
    yield from see_through(stage, cases, stage.random.choice((_FINALIZE, None)))
    yield from stage.send(stage.sign(seller, *(Claim(each.trade.id) for each in trades)))


def puppets_dispute_first(stage: Stage) -> Story:
    """The payee's puppets keep an auction in dispute, and a bidder asks to be heard among them."""
    payee, bidder, *puppets = stage.newcomers(7)
    yield from fund(stage, [bidder, *puppets], _PRICE)
    if not (lot := (yield from _escrow(stage, None, payee, EscrowTerms(_TIME_LOCK_MS, EscrowMode.AUCTION)))):
        return
    yield from stage.send(*(stage.sign(each, Deposit(lot, 1)) for each in (bidder, *puppets)))
    ruling, bidders_turn = stage.random.choice((_REJECT, None)), stage.random.choice(puppets)
    for puppet in puppets:
        cases = yield from cases_of(stage, puppet, Dispute(lot))
        if puppet is bidders_turn:
            yield from cases_of(stage, bidder, Dispute(lot))
        yield from see_through(stage, cases, ruling)
    yield from stage.notice(lot, "escrow_ended", 2 * _TIME_LOCK_MS)
    yield from stage.do(bidder, Claim(lot))


def puppet_fills_a_group(stage: Stage) -> Story:
    """The payee tops up its own group, for the share that a timeout pays. Some payers are taken in."""
    organiser, payee, depositor, puppet = stage.newcomers(4)
    yield from fund(stage, [depositor, puppet], _PRICE)
    terms = EscrowTerms(_TIME_LOCK_MS, EscrowMode.GROUP, payee_share_on_timeout_ppm=WHOLE_PPM // 2)
    if not (trade := (yield from _escrow(stage, organiser, payee, terms))):
        return
    yield from stage.do(depositor, Deposit(trade, _PRICE // 10))
    yield from stage.do(puppet, Deposit(trade, _PRICE))
    if stage.rules.groups_need_vouching:
        yield from stage.do(stage.random.choice((organiser, puppet, payee)), Vouch(trade))
    yield from stage.notice(trade, "escrow_ended", 2 * _TIME_LOCK_MS)
    yield from stage.send(*(stage.sign(each, Claim(trade)) for each in (depositor, payee)))


def self_halting_payee(stage: Stage) -> Story:
    """A payee gets itself halted again and again, to keep a bid locked."""
    payee, bidder = stage.newcomers(2)
    yield from fund(stage, [bidder], _PRICE)
    if not (lot := (yield from _escrow(stage, None, payee, EscrowTerms(_TIME_LOCK_MS, EscrowMode.AUCTION)))):
        return
    yield from stage.do(bidder, Deposit(lot, _PRICE))
    for _ in range(6):
        sale = stage.trade(None, payee, 2 * USUAL_BOUND, paying_address="0x1")
        operation = stage.sign(payee, RecordTrade(sale), Refund(sale.trade.id, 2 * USUAL_BOUND))
        (receipts,) = yield from stage.send(operation)
        if stage.notices[lot] or not receipts or receipts[-1].verdict is not Verdict.HELD_FOR_ARBITRATION:
            break
        yield from see_through(stage, [receipts[-1].detail.case], None)
    yield from stage.do(bidder, Claim(lot))


def repeat_litigant(stage: Stage) -> Story:
    """A buyer that has lost disputes again, and then earns a flag in order to appeal it."""
    buyer, shop = stage.newcomers(2)
    if not (trade := (yield from stage.record(buyer, shop, _PRICE))):
        return
    yield from stage.do(shop, Refund(trade, 1))
    award = Ruling(Decision.AWARD, _PRICE // 3)
    for ruling in (_REJECT, award):
        yield from see_through(stage, (yield from cases_of(stage, buyer, Dispute(trade))), ruling)
    (receipts,) = yield from stage.send(stage.sign(buyer, Refund(trade, 1), seen=stage.height))
    if receipts:
        cases = yield from cases_of(stage, buyer, Appeal(receipts[0].sequence))
        ruling = stage.random.choice((award, Ruling(Decision.REJECT, clear_flag=True)))
        yield from see_through(stage, cases, ruling)


def lying_debtor(stage: Stage) -> Story:
    """A debtor reports many payouts paid. The creditor disputes them all, and panels may be silent."""
    creditor, debtor = stage.newcomers(2)
    count = 2 * stage.policy.open_cases_per_agent + 1
    sales = [stage.trade(creditor, debtor, 1) for _ in range(count)]
    ids = [each.trade.id for each in sales]
    yield from stage.send(stage.sign(debtor, *map(RecordTrade, sales), *(Refund(each, 1) for each in ids)))
    (claims,) = yield from stage.send(stage.sign(creditor, *map(Claim, ids)))
    if not (payouts := [receipt.detail.payout for receipt in claims if receipt.reason.accepted]):
        return
    yield from stage.send(stage.sign(debtor, *(Observe(each, OUTSIDE, RailStatus.PAID) for each in payouts)))
    cases = yield from cases_of(stage, creditor, *map(DisputePayout, payouts))
    yield from see_through(stage, cases, stage.random.choice((Ruling(Decision.UPHOLD), None)))
    yield from see_through(stage, (yield from cases_of(stage, debtor, DisputePayout(payouts[0]))), _REJECT)


def seller_gives_in(stage: Stage) -> Story:
    """The seller refunds all of a disputed escrow, and the panel stays silent."""
    buyer, seller = stage.newcomers(2)
    yield from fund(stage, [buyer, seller], _PRICE)
    terms = EscrowTerms(_TIME_LOCK_MS, bond=stage.random.choice((0, 0, 5)))
    if trade := (yield from _escrow(stage, buyer, seller, terms)):
        cases = yield from cases_of(stage, buyer, Dispute(trade))
        yield from stage.do(seller, Refund(trade, _PRICE))
        for case in cases if terms.bond else ():
            yield from stage.do(buyer, Settle(case, 0))
        yield from stage.notice(trade, "escrow_ended")
        yield from stage.do(buyer, Claim(trade))


def packed_panel(stage: Stage) -> Story:
    """The seller's sponsor has some of the arbiters too, and may let them go just before the dispute."""
    sponsor = key_of(next(named.name for named in stage.policy.named_subgraphs if named.sponsor))
    buyer, seller = stage.newcomers(2)
    own = ARBITERS[: stage.random.randint(1, 3)]
    if stage.rules.joining_needs_consent:
        yield from stage.send(*(stage.sign(each, Join(sponsor.public)) for each in own))
    yield from stage.send(stage.sign(sponsor, *(Admit(each.public) for each in (seller, *own))))
    trade = yield from stage.record(buyer, seller, _PRICE)
    leaving = stage.sign(sponsor, *(Dismiss(each.public) for each in own))
    leaves_first = stage.random.random() < 0.5
    if leaves_first:
        yield from stage.send(leaving)
    cases = (yield from cases_of(stage, buyer, Dispute(trade))) if trade else []
    if not leaves_first:
        yield from stage.send(leaving)
    yield from see_through(stage, cases, _REJECT)


STORIES: Stories = dict.fromkeys(
    (
        silent_buyer,
        puppets_dispute_first,
        puppet_fills_a_group,
        self_halting_payee,
        repeat_litigant,
        lying_debtor,
        seller_gives_in,
        packed_panel,
    ),
    1,
)
