"""Stories of agents that publish names."""

from refundnet_protocol.ledger.actions import version_of
from refundnet_protocol.ledger.membership.names import SetName
from refundnet_testnet.workload.stage import Stage, Stories, Story

_NAMES = ("Ann", "ann", "Bob's Books", "", "Sponsor A", "did:key:z6Mk", "Ann\u202e", 'Ann" (sponsor a')


def agents_take_names(stage: Stage) -> Story:
    """Two agents each take two names at once. Some are shared, and some imitate an id or a sponsor."""
    if version_of(SetName("")) <= stage.rules.version:
        drawn = ((each, stage.random.choice(_NAMES)) for each in stage.agents(2) * 2)
        yield from stage.send(*(stage.sign(agent, SetName(name)) for agent, name in drawn))


STORIES: Stories = {agents_take_names: 1}
