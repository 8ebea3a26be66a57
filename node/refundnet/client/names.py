"""The clients' calls for the names that agents publish."""

import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from refundnet.client.core import Core
from refundnet.client.steps import Emit, Items, Steps, call, stream
from refundnet.views.names import MAX_NAMES_ASKED, Name, label_of
from refundnet.views.pages import Page
from refundnet.views.receipts import Receipt
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.keys import from_did
from refundnet_protocol.ledger.membership.names import SetName, short_id


class NameCalls(Core):
    @call
    def set_name(
        self,
        name: str,
        address: str = "",
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Publish a name, and an address at which people can reach you. `""` takes both back.

        The log keeps them for ever. No payment goes to that address.
        """
        if not isinstance(name, str) or not isinstance(address, str):
            raise TypeError("a name and an address are strings")
        action = SetName(" ".join(unicodedata.normalize("NFC", name).split()), address.strip())
        return (yield from self._act_with_any_key(action, idempotency_key, timeout))

    @call
    def name(self, agent: str | None = None) -> Steps[Name]:
        """What an agent, by default this one, has published, by the node's word. Show its `label`."""
        did = self._agent(agent)
        return (yield from NameCalls.names.steps(self, [did]))[did]

    @call
    def names(self, agents: Iterable[str]) -> Steps[dict[str, Name]]:
        """The same for many, by their ids."""
        if isinstance(agents, str):
            raise TypeError("give a list of agents, not one string")
        dids, found = list(dict.fromkeys(map(self._agent, agents))), dict[str, Name]()
        for start in range(0, len(dids), MAX_NAMES_ASKED):
            asked = dids[start : start + MAX_NAMES_ASKED]
            page = yield from self._post(Page[Name], "/v1/names", {"agents": asked}, partial(_match, asked))
            found |= {each.agent: _labelled(each) for each in page.items}
        return found

    @call
    def labels(self, texts: Iterable[str]) -> Steps[dict[str, str]]:
        """What to show for each of these ids. One that is no agent's, or has no name, is shown as it is."""
        shown = {text: text for text in texts}
        found = yield from NameCalls.names.steps(self, filter(_is_agent, shown))
        return shown | {agent: each.label for agent, each in found.items()}

    @stream
    def search_names(self, text: str) -> Items[Name]:
        """The agents whose name or short id starts with this text. Any number of them can share a name."""
        search, after = unicodedata.normalize("NFC", text).strip(), None
        while True:
            page = yield from self._get(Page[Name], "/v1/names", _are_agents, search=search, after=after)
            for each in page.items:
                yield Emit(_labelled(each))
            if (after := page.next) is None:
                return


def _is_agent(text: str) -> bool:
    try:
        from_did(text)
    except Malformed:
        return False
    return True


def _match(asked: list[str], page: Page[Name]) -> None:
    if [each.agent for each in page.items] != asked:
        raise Malformed("it gave the names of other agents than were asked for")


def _are_agents(page: Page[Name]) -> None:
    if not all(_is_agent(each.agent) for each in page.items):
        raise Malformed("it gave the name of something that is no agent")


def _labelled(found: Name) -> Name:
    """The label is made here, so that no node can put another's short id, or markup, in it."""
    label = label_of(found.agent, found.name, found.sponsor_name, found.sponsors)
    return replace(found, short_id=short_id(found.agent), label=label)
