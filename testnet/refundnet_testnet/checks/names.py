"""A name is its own agent's last word, and imitates no id or sponsor."""

from collections.abc import Iterator

from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.membership import names
from refundnet_testnet.checks.decoding import action_of
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book


def names_are_their_agents_own(history: History) -> Iterator[str]:
    """A name is its own agent's last word, can be found, and imitates no id or sponsor."""
    book, published = Book(history), dict[bytes, str]()
    for entry in book.before_each_entry():
        if isinstance(entry, Receipt) and entry.kind == "set_name" and entry.reason.accepted:
            name = published[entry.signer] = action_of(entry).name
            own = (None, entry.signer, book.graph.sponsors.get(entry.signer))
            others = {_letters(each.name) for each in book.policy.named_subgraphs if each.sponsor not in own}
            if _letters(name) in others or "z6Mk" in name or '"' in name or not name.isprintable():
                yield f"receipt {entry.sequence} accepts the name {name!a}"
    # A ledger may have run on past the last commit that the history holds.
    if history.ledger and history.commits and history.ledger.height == history.commits[-1].height:
        state = history.ledger.state
        published = {agent: name for agent, name in published.items() if name}
        if {agent: each.name for agent, each in state.walk(names.NAMES)} != published:
            yield "the ledger holds other names than its agents last published"
        found = [agent for _, agent in names.search(state, "", limit=2 * len(published) + 1)]
        if sorted(found) != sorted(2 * list(published)):
            yield "a search does not find each agent once by its name and once by its short id"


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


CHECKERS: dict[str, Checker] = {"names_are_their_agents_own": names_are_their_agents_own}
