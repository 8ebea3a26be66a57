"""How commands show an agent: by the user's local name for it, or else by its published label, or its id."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING

from refundnet.errors import RefundnetError
from refundnet.files.keyring import Keyring
from refundnet.views.names import DID

if TYPE_CHECKING:
    from refundnet.client.clients import Client

# Opens a client on the nodes that the running command has used, if it has used any.
READER: ContextVar["Callable[[], Client] | None"] = ContextVar("reader", default=None)


class Labels:
    """Called with a value, it writes that as text, with each agent's name in place of its id."""

    def __init__(self, *expected: object) -> None:
        """The agents in `expected` are looked up at once, and any other when it first comes."""
        self._known, self._reader = Keyring().names(), READER.get()
        self._look_up(str(expected))

    def __call__(self, value: object) -> str:
        text = str(value)
        self._look_up(text)
        return DID.sub(lambda match: self._known.get(match[0], match[0]), text)

    def _look_up(self, text: str) -> None:
        unknown = [did for did in DID.findall(text) if did not in self._known]
        if not unknown or self._reader is None:
            return
        try:
            with self._reader() as client:
                self._known |= client.labels(unknown)
        except RefundnetError:
            # An id says as much as a name, so a node that gives none must not fail a command that is done.
            self._reader = None
