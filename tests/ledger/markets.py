"""Worlds with loop allowances, own bounds and sponsors, and the steps that their tests share."""

import pytest

from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.membership.admission import Admit, Join, Leave
from refundnet_protocol.ledger.refunds.gates import Refund
from tests.ledger.world import World, agent, key_of, names

APPROVED, HELD, CYCLE = "REFUND_APPROVED", "HELD_FOR_ARBITRATION", "CYCLE_DETECTED"

# A story runs under version 1, under version 2, and with a switch where it calls `switch`.
each_era = pytest.mark.parametrize("era", ["old", "new", "switched"])


def assets(allowance=0, bound=None, names=("credit",)):
    settings = {"decimals": 0, "loop_allowance": str(allowance), **({"bound": str(bound)} if bound else {})}
    return dict.fromkeys(names, settings)


def own(**bounds):
    return {key_of(name).id: {"credit": str(bound)} for name, bound in bounds.items()}


def sponsors(**bounds):
    return {
        name: {"sponsor": key_of(name).id, "bounds": {"credit": str(bound)}} for name, bound in bounds.items()
    }


def world_in(era, **options):
    return World(protocol_version=2 if era == "new" else 1, **options)


def switch(world, era):
    if era == "switched":
        world.upgrade()
        world.restart()


def admit(world, sponsor, *agents):
    for name in agents:
        assert world.do(sponsor, Admit(agent(name))).verdict == "ADMITTED"


def move(world, name, sponsor):
    world.do(name, Leave())
    world.do(name, Join(agent(sponsor)))
    admit(world, sponsor, name)


def one_sided(world, name, amount):
    return world.refund(name, world.trade(None, name, amount, paying_address="0x1"), amount)


def unheld(world, sender, receiver, amount):
    return world.do(sender, Refund(world.trade(receiver, sender, amount), amount, hold=False))


def volume(world, name):
    return world.state.graph.volumes["credit"].subgraph(agent(name)).volume


def sponsors_volumes(world):
    return dict(world.state.graph.volumes["credit"].named_volumes)


def warnings(world):
    """Each notice of a nearly used bound: who heard it, the volume and the bound."""
    entries = log.entries_from(world.state, 0, 10_000)
    notices = [each for each in entries if each.kind == "bound_nearly_used"]
    return [(sorted(set(names(each.audience))), each.detail.volume, each.detail.bound) for each in notices]
