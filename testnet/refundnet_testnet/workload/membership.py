"""Stories of sponsors, and of validators who vote on changes while refunds flow."""

from collections.abc import Sequence
from random import Random

from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.genesis import Validator, quorum_of
from refundnet_protocol.ledger.membership.admission import Admit, Dismiss
from refundnet_protocol.ledger.membership.changes import VoteForChange
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.policy import AgentBounds, NamedBound, NamedSubgraph, Policy
from refundnet_testnet.workload.refunds import edge
from refundnet_testnet.workload.stage import ASSET, GUILD, USUAL_BOUND, Stage, Stories, Story, key_of

SPONSORS = {name: key_of(name) for name in ("sponsor-a", "sponsor-b")}


def adjust_policy(random: Random, policy: Policy) -> Policy:
    bounds = (NamedBound(ASSET, USUAL_BOUND // random.choice((2, 5))),)
    sponsored = [NamedSubgraph(name, (), bounds, key.public) for name, key in SPONSORS.items()]
    return policy._replace(named_subgraphs=tuple(sorted((*policy.named_subgraphs, *sponsored))))


def sponsored_dust(stage: Stage) -> Story:
    """A sponsor's agents send small refunds, and one of them moves to the other sponsor."""
    first, second = stage.random.sample(list(SPONSORS.values()), 2)
    mover, *others = senders = stage.newcomers(3)
    yield from stage.send(stage.sign(first, *(Admit(each.public) for each in senders)))
    pairs = zip(senders, stage.newcomers(3), strict=True)
    yield from stage.send(*(edge(stage, *pair, USUAL_BOUND // 11) for pair in pairs))
    yield from stage.send(stage.sign(first, Dismiss(mover.public)), stage.sign(second, Admit(mover.public)))
    yield from stage.send(edge(stage, mover, others[0], USUAL_BOUND // 11))


def change_policy(stage: Stage) -> Story:
    """Windows and the bound move both ways. Sometimes one vote too few is cast."""
    draw, policy = stage.random, stage.policy
    bound = USUAL_BOUND * draw.randint(7, 12) // 10
    policy = policy._replace(
        assets=tuple(each._replace(bound=bound) if each.name == ASSET else each for each in policy.assets),
        cycle_window_ms=draw.choice((0, 4000, 15_000, FOREVER_MS)),
        bound_window_ms=draw.choice((5000, 15_000, 40_000)),
        link_share_ppm=draw.choice((0, 100_000, 300_000)),
        panel_timeout_ms=draw.choice((1500, 3000)),
    )
    if stage.rules.warns_of_bounds:
        own = AgentBounds(draw.choice(GUILD).public, (NamedBound(ASSET, USUAL_BOUND // draw.choice((1, 8))),))
        policy = policy._replace(agent_bounds=draw.choice(((), (own,))))
    voters = quorum_of(len(stage.validators)) - draw.choice((0, 0, 1))
    yield from vote(stage, Change(stage.charter, None, policy), voters)


def change_validators(stage: Stage, validators: Sequence[Validator]) -> Story:
    """Never drawn: a driver begins it once the newcomers' nodes run. It votes until the change passes."""
    while stage.validators != tuple(validators):
        yield from vote(stage, Change(stage.charter, tuple(validators), None), len(stage.validators))
        yield from stage.pause(500)


def vote(stage: Stage, change: Change, voters: int) -> Story:
    """That many validators vote for the change, if the stage has their keys."""
    keys = [stage.keys[each.key] for each in stage.validators if each.key in stage.keys]
    stage.random.shuffle(keys)
    yield from stage.send(*(stage.sign(key, VoteForChange(change)) for key in keys[:voters]))


STORIES: Stories = {sponsored_dust: 1, change_policy: 1}
