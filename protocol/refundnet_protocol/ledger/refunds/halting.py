"""Who is halted when a refund is held, and which refunds its case reviews.

A halt should stop those whose refunds filled the bound. But anyone can cause one for free, so it must be of
no use against others. A refund with no counterpart, or past its sender's own bound, halts that sender alone.
An agent is halted for somebody else's refund at most once in a bound window. The sender is not simply halted
in their place: a buyer could then fill its own bound, and freeze any shop that refunds it.
"""

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger.agents import AGENTS, agent_record
from refundnet_protocol.ledger.graph.edges import EDGES
from refundnet_protocol.ledger.graph.named import Named
from refundnet_protocol.ledger.graph.volumes import Volumes
from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.refunds.bounds import Breach, Fit
from refundnet_protocol.ledger.state import State

# A case lists those that it halts in one record. Only `link_share = 0` or a named subgraph gives so many.
MAX_HALTED = 5000


def breach(state: State, record: TradeRecord, misfit: Fit, sender: bytes, amount: int) -> Breach | None:
    """None if there is nobody to halt."""
    volumes = state.graph.volumes[record.asset]
    linked = misfit.linked.members if misfit.linked else frozenset()
    if halts_sender_alone(state, record, misfit):
        halted = {sender}
    else:
        halted = set(linked).union(*(_biggest_senders(named, sender, amount) for named in misfit.named))
    if state.rules.halts_spare_bystanders:
        halted = {agent for agent in halted if agent == sender or not _is_spared(state, agent)}
    if not halted:
        return None
    if len(halted) > MAX_HALTED:
        by_size = sorted(halted, key=lambda agent: (agent != sender, -volumes.sent_by(agent), agent))
        halted = set(by_size[:MAX_HALTED])
    reviewed = set(volumes.sent_from([sender]) if misfit.passes_own else volumes.touching(linked))
    for named in misfit.named:
        reviewed.update(_counted_in(state, volumes, named))
    return Breach(tuple(sorted(halted)), tuple(sorted(reviewed)), tuple(named.name for named in misfit.named))


def halts_sender_alone(state: State, record: TradeRecord, misfit: Fit) -> bool:
    """Whether nobody else can be to blame for this breach."""
    return misfit.passes_own or (state.rules.halts_spare_bystanders and record.is_one_sided)


def note_bystanders(state: State, halted: tuple[bytes, ...], sender: bytes) -> None:
    """Remember who is being halted for another's refund."""
    if state.rules.halts_spare_bystanders:
        for agent in halted:
            if agent != sender:
                record = agent_record(state, agent)._replace(halted_for_another_ms=state.clock_ms)
                state.put(AGENTS, agent, record)


def _is_spared(state: State, agent: bytes) -> bool:
    last_ms = agent_record(state, agent).halted_for_another_ms
    return last_ms is not None and state.clock_ms - last_ms < state.policy.bound_window_ms


def _biggest_senders(named: Named, sender: bytes, amount: int) -> list[bytes]:
    """As many members as make up half of what members sent, with the held refund counted to its sender.

    An agent that has left the sponsor is out of its reach, except for its own refund.
    """
    sent = {agent: total for agent, total in named.sent.items() if agent in named.members}
    sent[sender] = named.sent.get(sender, 0) + amount
    volume, covered, biggest = sum(sent.values()), 0, []
    for member in sorted(sent, key=lambda member: (-sent[member], member)):
        biggest.append(member)
        covered += sent[member]
        if 2 * covered >= volume:
            break
    return biggest


def _counted_in(state: State, volumes: Volumes, named: Named) -> list[int]:
    """The sequences of the refunds that make up a named subgraph's volume."""
    sequences = []
    for agent, total in named.sent.items():
        sent = volumes.sent_from([agent])
        if total < volumes.sent_by(agent):
            # It has also refunded under another sponsor, or under none.
            edges = state.need_all(EDGES, [*map(ordered, sent)])
            counting = volumes.named_subgraphs.counting
            sent = [edge.sequence for edge in edges if named in counting(agent, edge.counting)]
        sequences += sent
    return sequences
