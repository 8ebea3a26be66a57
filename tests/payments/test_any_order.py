"""Whatever is stated, by whomever, in whatever order: judged by a tally that shares no code with the gate."""

from hypothesis import event, given
from hypothesis import strategies as st

from refundnet_protocol.ledger.cases.records import Decision
from refundnet_protocol.ledger.payments.authority import Authorize, Revoke
from refundnet_protocol.ledger.payments.creditor import Acknowledge, DisputePayout
from tests.payments.stories import agents, payout, purchase

_REPORT = st.tuples(
    st.just("observe"),
    st.sampled_from(["spender", "spender", "owner", "rail", "stranger"]),
    st.sampled_from(["failed", "failed", "paid", "pending", "unknown"]),
    # How many attempts back.
    st.sampled_from([0, 0, 0, 1, 2]),
    st.booleans(),
)
_OTHER = st.tuples(
    st.sampled_from(["revoke", "authorize", "deliver", "acknowledge", "dispute", "uphold", "reject", "wait"])
)
_STEPS = st.lists(st.one_of(_REPORT, _REPORT, st.just(("fail",)), _OTHER), min_size=4, max_size=14)


class Tally:
    def __init__(self):
        self.opened = 0
        # By attempt, then by source.
        self.words = {}
        self.acknowledged = False
        self.granted = None

    def hear(self, source, attempt, status, correction):
        words = self.words.setdefault(attempt, {})
        if words.get(source) != "paid" or correction:
            words[source] = status

    def check_allow(self):
        assert not self.acknowledged
        assert not any("paid" in words.values() for words in self.words.values())
        for attempt in {*range(1, self.opened + 1), *self.words}:
            assert "failed" in self.words.get(attempt, {}).values(), f"attempt {attempt} is still open"
            assert self.words[attempt].get("rail", "failed") == "failed"
        assert self.granted == self.opened or not (self.opened or self.words)


def play(story, tally, step):
    world, kind = story.world, step[0]
    if kind == "fail":
        for role in ("spender", "rail"):
            play(story, tally, ("observe", role, "failed", 0, False))
    elif kind == "observe":
        _, role, status, back, correction = step
        name = {"spender": story.spender, "owner": story.owner}.get(role, role)
        attempt = max(tally.opened - back, 0)
        if story.observe(name, status, attempt, correction=correction).reason.accepted:
            assert name != "stranger"
            tally.hear(name, attempt, status, correction)
    elif kind == "revoke":
        world.do(story.owner, Revoke(story.id))
    elif kind == "authorize":
        world.do(story.owner, Authorize(story.id, agents(story.spender)))
    elif kind == "deliver":
        story.fulfil(story.owner, "delivered")
    elif kind == "acknowledge":
        tally.acknowledged |= world.do("buyer", Acknowledge(story.id)).reason.accepted
    elif kind == "dispute":
        world.do("buyer", DisputePayout(story.id))
    elif kind == "wait":
        world.wait("7d")
    elif story.state == "DISPUTED":
        world.rule(story.record.case, Decision(kind))


@given(st.booleans(), st.booleans(), _STEPS)
def test_no_order_of_facts_gives_two_open_attempts_or_an_allow_after_a_payment(is_payout, is_eager, steps):
    story, tally = payout() if is_payout else purchase(), Tally()
    story.world.do(story.owner, Authorize(story.id, agents(story.spender), sources=agents("rail")))
    for at, step in enumerate(steps):
        # The worst owner and the worst spender: they grant and open whenever the ledger lets them.
        if story.retry().reason.accepted:
            tally.granted = tally.opened
        if story.answer.decision == "ALLOW":
            tally.check_allow()
        if (is_eager or at % 2) and story.open().verdict == "ATTEMPT_OPENED":
            tally.check_allow()
            tally.opened += 1
        play(story, tally, step)
        if is_payout and not tally.acknowledged and story.state != "CLOSED":
            assert story.owed["payout"] == 40
            assert story.is_listed_as_debt_of("buyer")
    event(f"attempts: {min(tally.opened, 3)}")
