"""Adds the published names of the agents that an answer mentions."""

from refundnet.client.clients import AsyncClient
from refundnet.errors import RefundnetError
from refundnet.mcp.marking import MARK
from refundnet.mcp.session import Answer
from refundnet.views.names import DID

_MOST_NAMES = 100


async def with_names(client: AsyncClient, answer: Answer) -> Answer:
    """The ids stay where they are, since tools take those. An agent chooses its name, so each is marked."""
    agents = list(dict.fromkeys(DID.findall(str(answer))))[:_MOST_NAMES]
    try:
        labels = await client.labels(agents)
    except RefundnetError:
        # The tool may have moved money, so its answer must not be lost for want of a name.
        return answer
    names = {agent: {MARK: label} for agent, label in labels.items() if label != agent}
    return answer | {"names": names} if names else answer
