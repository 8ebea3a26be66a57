"""No conversation goes on for ever, and the guards remember only what is open or recent."""

from itertools import cycle, islice
from math import ceil, log

from hypothesis import given, settings
from hypothesis import strategies as st

from refundnet_protocol.ledger.requests.actions import WINDOWS
from refundnet_protocol.ledger.requests.opening import Delegate
from refundnet_protocol.ledger.requests.records import INBOX, LIVE_BY_PAIR, LIVE_BY_TRADE, THREADS
from tests.ledger.world import names
from tests.requests.talk import Talk

STOPS = ("LOOP_DETECTED", "TURN_BUDGET_EXCEEDED")
MEMORY = [table.name for table in (INBOX, LIVE_BY_PAIR, LIVE_BY_TRADE, *(each.table for each in WINDOWS))]
words = st.binary(max_size=20).map(lambda raw: raw.decode(errors="replace"))
chatter = st.sampled_from(["ask", "clarify", "decline"])


def turns_until_stopped(world, thread, turns, most):
    """`turns` gives the arguments of `reply`. Fails if more than `most` are accepted."""
    for count, (kind, fields) in enumerate(islice(turns, most + 1)):
        receipt = world.reply(thread, kind, **fields)
        if receipt.verdict != "TURN_ACCEPTED":
            assert receipt.verdict in STOPS
            assert world.case(receipt.detail.case).is_open
            return count
    raise AssertionError(f"still going after {most} turns")


@settings(max_examples=30)
@given(st.data(), st.integers(3, 16))
def test_any_conversation_without_progress_is_stopped_within_the_budget(data, budget):
    length = data.draw(st.integers(2, budget - 1))
    world = Talk(turn_budget=budget, fingerprint_length=length)
    script = data.draw(st.lists(st.tuples(chatter, words), min_size=budget + 1, max_size=budget + 1))
    spoken = turns_until_stopped(
        world, world.open(), ((kind, {"note": note}) for kind, note in script), budget
    )

    # The plain statement of both guards. The sides alternate, so a turn's parity gives its sender.
    shapes = [(number % 2, kind) for number, (kind, _) in enumerate(script)]
    runs = [shapes[end - length : end] for end in range(length, len(shapes) + 1)]
    repeats = [number + length - 1 for number, run in enumerate(runs) if run in runs[:number]]
    assert spoken == min([*repeats, budget])


@settings(max_examples=25)
@given(st.integers(1, 4), st.lists(st.none() | chatter, max_size=6), st.randoms(use_true_random=True))
def test_random_evidence_cannot_fake_progress_for_ever(allowance, pattern, random):
    world = Talk(evidence_per_party=allowance)
    thread = world.open()
    turns = (
        (kind, {}) if kind else ("evidence", {"file": random.random()}) for kind in cycle([None, *pattern])
    )
    turns_until_stopped(world, thread, turns, (2 * allowance + 1) * 13)
    assert world.thread(thread).progress <= 2 * allowance


@settings(max_examples=40)
@given(st.lists(st.integers(1, 1000) | chatter, min_size=1, max_size=12))
def test_offers_that_swing_cannot_fake_progress_for_ever(pattern):
    world = Talk()
    thread = world.open(amount=1000)
    turns = ((move, {}) if isinstance(move, str) else ("offer", {"amount": move}) for move in cycle(pattern))
    # Each side has only so many figures, and a gap counts once.
    turns_until_stopped(world, thread, turns, (2 * len(pattern) + 1) * 13)


@settings(max_examples=25)
@given(st.integers(10, 10**4), st.integers(0, 300), st.integers(10, 50), st.booleans())
def test_offers_that_creep_cannot_fake_progress_for_ever(amount, step_per_mille, share, both_creep):
    world = Talk(progress_share=f"{share}%")
    thread = world.open(amount=amount)

    def creep():
        while True:
            now = world.thread(thread)
            step = max(1, (now.asked - now.offered) * step_per_mille // 1000)
            if now.waits_for == now.responder:
                yield "offer", {"amount": min(now.offered + step, now.asked)}
            else:
                yield ("offer", {"amount": max(now.asked - step, now.offered)}) if both_creep else ("ask", {})

    # Each step of progress takes that share off the gap, and the last takes its last unit.
    most_progress = ceil(log(amount) / -log(1 - share / 100)) + 1
    turns_until_stopped(world, thread, creep(), (most_progress + 1) * 13)
    assert world.thread(thread).progress <= most_progress


def test_creeping_by_one_unit_is_no_progress():
    world = Talk()
    thread = world.open(amount=10**18)
    offers = (amount for step in range(1, 99) for amount in (step, 10**18 - step))
    assert turns_until_stopped(world, thread, (("offer", {"amount": each}) for each in offers), 12) == 5


def rows(world):
    return sum(len(world.store.tables[table]) for table in (*MEMORY, "ledger_deadlines"))


def test_memory_stays_flat_while_history_grows():
    world, sizes = Talk(), []
    for number in range(40):
        buyer, shop = f"buyer{number}", f"shop{number}"
        threads = [(name, world.open(name, other)) for name, other in [(buyer, shop), (shop, buyer)] * 2]
        assert world.ask(buyer, shop).verdict == "CIRCUIT_OPEN"
        for name, thread in threads:
            world.say(name, thread, "withdraw")
        world.wait("1m")
        sizes.append(rows(world))
    assert len(set(sizes[5:])) == 1
    world.wait("5m")
    assert rows(world) == 0


moves = st.tuples(
    st.sampled_from(["request", "delegate", "loop", "withdraw", "refund", "wait", "amend", "restart"]),
    st.permutations("abc"),
    st.integers(0, 99),
)


@settings(max_examples=30)
@given(st.lists(moves, min_size=10, max_size=30))
def test_whatever_happens_every_thread_ends_and_is_forgotten(script):
    world = Talk(fingerprint_length=2, max_bounces=2)
    threads = [world.open()]
    for move, (one, other, _), number in script:
        thread = world.thread(threads[number % len(threads)])
        requester, responder = names([thread.requester, thread.responder])
        if move == "request" or (move == "delegate" and responder != other):
            if move == "request":
                receipt = world.ask(one, other)
            else:
                receipt = world.do(responder, Delegate(thread.id, world.trade(responder, other, 50)))
            threads += [receipt.subject] if receipt.reason.accepted else []
        elif move == "loop":
            for name in [requester, responder] * 3:
                world.say(name, thread.id, "ask")
        elif move == "withdraw":
            world.say(requester, thread.id, "withdraw")
        elif move == "refund":
            world.refund(responder, thread.trade, 1 + number % 20)
        elif move == "wait":
            world.wait(number**5 // 10)
        elif move == "amend":
            world.amend(cooldown=f"{number + 1}m", thread_timeout=f"{number + 1}h", rate_limit=number % 3 + 1)
        elif move == "restart":
            world.restart()
    for _ in range(4):
        world.wait("14d")
    assert all(thread.has_ended for _, thread in world.state.walk(THREADS))
    assert rows(world) == 0
