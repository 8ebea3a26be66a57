"""A world whose agents ask each other for refunds."""

import itertools
from hashlib import sha256

from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.requests.opening import Delegate, RequestRefund
from refundnet_protocol.ledger.requests.records import INBOX, THREADS, TurnKind, threads_in
from refundnet_protocol.ledger.requests.turns import TakeTurn
from refundnet_protocol.policy import policy_from_dict
from tests.ledger.world import World, agent, names

# No run of four turns recurs in this, so only the budget stops it.
RAMBLE = [{"a": "ask", "c": "clarify", "d": "decline"}[letter] for letter in "aaacadccddacca"]


def file_hash(content):
    return sha256(str(content).encode()).digest()


class Talk(World):
    """Keywords are those of the policy's `loop_prevention` table; `world` holds those of `World`."""

    def __init__(self, *, world=None, **loops):
        super().__init__(**(world or {}), loop_prevention=loops)

    def amend(self, **loops):
        """The validators vote for new thresholds."""
        wanted = policy_from_dict({"loop_prevention": loops}, self.state.policy)
        self.change(loop_prevention=loops)
        assert self.state.policy == wanted

    def ask(self, payer, payee, amount=10, note="", **envelope):
        """A request on a new trade."""
        return self.request(payer, self.trade(payer, payee, max(amount, 100)), amount, note, **envelope)

    def request(self, name, trade, amount=10, note="", **envelope):
        return self.do(name, RequestRefund(trade, amount, note), **envelope)

    def open(self, payer="a", payee="b", amount=10):
        return accepted(self.ask(payer, payee, amount))

    def pass_on(self, name, thread, target, amount=None):
        """Delegate along a new trade."""
        return self.do(name, Delegate(thread, self.trade(name, target, 100), amount))

    def chain(self, agents):
        """The first asks the second, and each delegates to the next. Returns the threads."""
        threads = [self.open(agents[0], agents[1])]
        for name, target in itertools.pairwise(agents[1:]):
            threads.append(accepted(self.pass_on(name, threads[-1], target)))
        return threads

    def say(self, name, thread, kind, note="", *, amount=None, file=None, **envelope):
        evidence = None if file is None else file_hash(file)
        return self.do(name, TakeTurn(thread, TurnKind(kind), note, amount, evidence), **envelope)

    def reply(self, thread, kind, note="", **fields):
        """A turn by whoever the thread waits for."""
        return self.say(names([self.thread(thread).waits_for])[0], thread, kind, note, **fields)

    def converse(self, thread, kinds):
        """The sides alternate, each turn in new words. Returns the verdicts."""
        return [self.reply(thread, kind, f"wording {self.ledger.height}").verdict for kind in kinds]

    def loop(self, thread):
        """Go round in circles until a guard trips. Returns that receipt."""
        self.converse(thread, ["ask"] * 5)
        return self.reply(thread, "ask")

    def thread(self, thread):
        return self.state.get(THREADS, thread)

    def inbox(self, name):
        return [thread.id for thread in threads_in(self.state, INBOX, agent(name), limit=100)]

    def history(self, subject):
        return log.history(self.state, subject, limit=1000)


def accepted(receipt):
    assert receipt.verdict == "REQUEST_ACCEPTED", receipt.cause
    return receipt.subject
