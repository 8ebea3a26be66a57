"""An agent's halts, flags and subgraphs."""

from collections.abc import Iterator

from refundnet.api.accounts import account_view
from refundnet.api.agents import agent_view
from refundnet.api.arbiters import arbiter_view
from refundnet.api.bounds import asset_bounds
from refundnet.api.names import name_view
from refundnet.api.rendering import amount_of
from refundnet.server.service import Service
from refundnet.text import count_of
from refundnet.views.account_words import account_facts
from refundnet.views.case_words import arbiter_facts
from refundnet.views.codec import to_json
from refundnet.views.explanations import Explanation, Related, facts
from refundnet_protocol.indexes.books import journal
from refundnet_protocol.indexes.books.index import BOOKS
from refundnet_protocol.indexes.books.movements import Figure
from refundnet_protocol.ledger.agents import agent_record
from refundnet_protocol.ledger.state import State


def explain_agent(state: State, agent: bytes) -> Explanation:
    view = agent_view(state, agent)
    halts = f"halted by {count_of(len(view.halted_by), 'open case')}" if view.halted else "not halted"
    standing = sum(flag.cleared_by is None for flag in view.flags)
    summary = f"This agent is {halts}, and has {count_of(standing, 'flag')}."
    name = name_view(state, agent)
    shown = facts(
        ("name", name.name and name.label),
        ("address", name.address),
        *(
            (
                f"subgraph {each.name}" if each.name else "own bound" if each.own else "subgraph",
                f"{count_of(each.member_count, 'agent')}, "
                f"at {each.volume} of a bound of {each.bound} {each.asset}",
            )
            for each in view.subgraphs
        ),
        *(
            ("loop allowance", f"{each.loop_allowance_left} of {each.loop_allowance} {each.asset} is left")
            for each in (asset_bounds(state, agent, asset) for asset in state.graph.flows)
        ),
        *_debts(state, agent),
        ("dependency hash", view.dependency_hash),
    )
    if (record := arbiter_view(state, agent)).listed or record.drawn:
        shown += arbiter_facts(record)
    if agent_record(state, agent).has_account:
        account = account_view(state, agent)
        shown = (*account_facts(account), *shown)
        summary += " Its recovery keys have frozen it." if account.frozen_until_ms else ""
    related = (
        *(Related("halted by", case) for case in view.halted_by),
        *(
            Related("cleared flag" if flag.cleared_by else "flag", flag.receipt, flag.flag)
            for flag in view.flags
        ),
    )
    return Explanation(view.id, "agent", summary, shown, related, to_json(view))


def explain_account(service: Service, id: bytes) -> Explanation | None:
    """An entry about an account's keys has the account as its subject, in hex."""
    state = service.ledger.state
    return explain_agent(state, id) if agent_record(state, id).has_account else None


def _debts(state: State, agent: bytes) -> Iterator[tuple[str, str]]:
    if BOOKS.cursor(state.store) < state.log_length:
        yield "debts", "not known until this node has indexed its log"
        return
    for asset in (each.name for each in state.policy.assets):
        figures = journal.figures_before(state.store, journal.book_of(agent, asset), state.log_length)
        for label, unclaimed, payable in (
            ("owes", figures[Figure.OWES_UNCLAIMED], figures[Figure.OWES_PAYABLE]),
            ("is owed", figures[Figure.OWED_UNCLAIMED], figures[Figure.OWED_PAYABLE]),
        ):
            if unclaimed or payable:
                total, part = amount_of(state, unclaimed + payable, asset), amount_of(state, unclaimed, asset)
                yield label, f"{total} {asset}, of which {part} is not claimed yet"
