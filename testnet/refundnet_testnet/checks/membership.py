"""Only a quorum changes the validators or the policy, and a sponsored network records only its own."""

from collections.abc import Iterator

from refundnet_protocol.ledger.log import Receipt
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.upgrades import split_version
from refundnet_testnet.checks.decoding import action_of
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book


def changed_by_quorum(history: History) -> Iterator[str]:
    """A change takes effect in the commit in which more than two thirds stand behind it, and only then."""
    validators, charter, dag = history.genesis.validators, 0, 0
    votes: dict[bytes, Change | None] = {}
    for commit in history.commits:
        if commit.dag != dag:
            yield f"height {commit.height} belongs to DAG {commit.dag}; the changes so far give {dag}"
        passed: Change | None = None
        for entry in commit.entries:
            if isinstance(entry, Receipt) and entry.kind == "vote_for_change" and entry.reason.accepted:
                change = votes[entry.signer] = action_of(entry).change
                backers = sum(votes.get(validator.key) == change for validator in validators)
                passes = change and change.charter == charter and 3 * backers > 2 * len(validators)
                if bool(passes) != (entry.verdict is Verdict.CHANGE_ENACTED):
                    yield f"receipt {entry.sequence} is {entry.verdict} with {backers} votes"
                if passes:
                    passed, charter, votes = change, charter + 1, {}
        notices = {entry.kind: entry for entry in commit.entries}
        new_validators = (
            notices["validators_changed"].detail.validators if "validators_changed" in notices else None
        )
        voted_for = (passed.validators, passed.policy is not None) if passed else (None, False)
        if (new_validators, "policy_changed" in notices) != voted_for:
            yield f"height {commit.height} announces another change than the one that passed"
        if new_validators:
            validators, dag = split_version(new_validators)[0], dag + 1


def only_admitted_trade(history: History) -> Iterator[str]:
    """Under sponsored admission, each party to a new trade has a sponsor."""
    book = Book(history)
    for entry in book.before_each_entry():
        if isinstance(entry, Receipt) and entry.kind == "record_trade" and entry.cause == "recorded":
            trade, graph = action_of(entry).signed.trade, book.graph
            sponsors = {named.sponsor for named in book.policy.named_subgraphs} - {None}
            for party in (
                filter(None, (trade.payer, trade.payee)) if book.policy.admission == "sponsored" else ()
            ):
                if party in book.dismissed or graph.sponsors.get(party) not in sponsors:
                    yield f"receipt {entry.sequence} records a trade of an agent that has no sponsor"


CHECKERS: dict[str, Checker] = {
    "changed_by_quorum": changed_by_quorum,
    "only_admitted_trade": only_admitted_trade,
}
