"""No removed key acts, no worker passes its limit, and only a threshold recovers, after the delay.

All is worked out from the log. Spending is what the receipts show to have gone, not what the ledger charged.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from refundnet_protocol.ledger.cases.reasons import OFFERED
from refundnet_protocol.ledger.log import Entry, Receipt
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.checks.decoding import action_of, detail_of
from refundnet_testnet.checks.history import Checker, History
from refundnet_testnet.checks.naive.book import Book, is_refund

_VOTES = ("freeze", "unfreeze", "recover", "cancel_recovery")
_DEFENCES = (
    "record_trade",
    "dispute",
    "appeal",
    "appeal_ruling",
    "add_evidence",
    "name_readers",
    "share_evidence",
    "dispute_payout",
)


@dataclass
class _Account:
    owner: bytes
    former_owners: set[bytes] = field(default_factory=set)
    # By key: the receipt that added it.
    workers: dict[bytes, Receipt] = field(default_factory=dict)
    # Each is a `SetRecovery`.
    recovery: Any = None
    next_recovery: Any = None
    next_owner: bytes | None = None
    due_ms: int = 0
    frozen_until_ms: int = 0
    votes: list[Receipt] = field(default_factory=list)

    def lets(self, key: bytes, kind: str, clock_ms: int) -> bool:
        is_frozen = clock_ms < self.frozen_until_ms
        if self.recovery and key in self.recovery.keys:
            return kind in _VOTES or (kind in _DEFENCES and (is_frozen or self.next_owner is not None))
        if is_frozen or kind in _VOTES:
            return False
        if key not in self.workers:
            return key == self.owner
        added = self.workers[key]
        rights = action_of(added)
        has_expired = rights.valid_for_ms is not None and clock_ms >= added.clock_ms + rights.valid_for_ms
        return not has_expired and kind in (*rights.actions, "record_trade", "unknown_action")

    def note(self, entry: Entry) -> None:
        if not isinstance(entry, Receipt):
            if entry.kind == "key_recovered":
                self._hand_over(detail_of(entry).new_key, remove_workers=True)
                self.frozen_until_ms = 0
            else:
                self.recovery = self.next_recovery if self.next_recovery.keys else None
            self.next_owner = self.next_recovery = None
            return
        action = action_of(entry)
        match entry.cause:
            case "key_added":
                self.workers[action.key] = entry
            case "key_removed":
                self.workers.pop(action.key, None)
            case "key_rotated":
                self._hand_over(action.new_key, action.remove_workers)
            case "recovery_set":
                self.recovery = action
            case "recovery_change_queued":
                self.next_recovery, self.due_ms = action, entry.clock_ms + self.recovery.delay_ms
            case "frozen":
                self.frozen_until_ms, self.next_recovery = entry.clock_ms + 2 * self.recovery.delay_ms, None
            case "unfrozen":
                self.frozen_until_ms = 0
            case "recovery_started" if action.new_key != self.next_owner:
                self.next_owner, self.next_recovery = action.new_key, None
                self.due_ms = entry.clock_ms + self.recovery.delay_ms
                if entry.clock_ms < self.frozen_until_ms:
                    self.frozen_until_ms = max(self.frozen_until_ms, self.due_ms)
            case "change_cancelled":
                self.next_owner = self.next_recovery = None
        if entry.kind in _VOTES:
            self.votes.append(entry)

    def _hand_over(self, new_key: bytes, remove_workers: bool) -> None:
        self.former_owners.add(self.owner)
        self.owner = new_key
        if remove_workers:
            self.workers.clear()


class _Accounts(dict[bytes, _Account]):
    def __missing__(self, agent: bytes) -> _Account:
        account = self[agent] = _Account(agent)
        return account


def _before_each_entry(history: History) -> Iterator[tuple[Entry, _Accounts]]:
    accounts = _Accounts()
    for entry in history.entries():
        yield entry, accounts
        if isinstance(entry, Receipt):
            if entry.verdict is Verdict.KEYS_CHANGED or entry.cause == "recovery_vote_counted":
                accounts[entry.signer].note(entry)
        elif entry.kind in ("key_recovered", "recovery_changed"):
            accounts[entry.subject].note(entry)


def _took_effect(receipt: Receipt) -> bool:
    return receipt.reason.accepted or receipt.verdict is Verdict.HELD_FOR_ARBITRATION


def _key_of(receipt: Receipt) -> bytes:
    return receipt.signing_key or receipt.signer


def _consenting_keys(receipt: Receipt, accounts: _Accounts) -> Iterator[tuple[bytes, bytes]]:
    """For a trade that this receipt recorded: each party, with the key that speaks for it."""
    if receipt.kind != "record_trade" or receipt.cause not in ("recorded", "countersigned"):
        return
    signed = action_of(receipt).signed
    for party, named in ((signed.trade.payee, signed.payee_key), (signed.trade.payer, signed.payer_key)):
        if party is not None:
            account, key = accounts[party], named or party
            is_carried = key in (account.owner, *account.former_owners) and not signed.trade.terms.escrow
            is_afresh = party == receipt.signer and (_key_of(receipt) == account.owner or not is_carried)
            yield party, _key_of(receipt) if is_afresh else key


def only_present_keys_act(history: History) -> Iterator[str]:
    """No key that is removed, expired, frozen or without the right acts for an account. A trade that such a
    key signed locks nothing.
    """
    signed_by = {
        operation.id: operation.signing_key
        for commit in history.commits
        for block in commit.blocks
        for operation in block.operations
    }
    for receipt, accounts in _before_each_entry(history):
        if not isinstance(receipt, Receipt):
            continue
        if receipt.signing_key != signed_by[receipt.operation]:
            yield f"receipt {receipt.sequence} names another key than the one that signed"
        uses_its_key = not receipt.retryable and receipt.verdict is not Verdict.IDEMPOTENCY_CONFLICT
        if uses_its_key and not accounts[receipt.signer].lets(
            _key_of(receipt), receipt.kind, receipt.clock_ms
        ):
            yield f"receipt {receipt.sequence} ran a {receipt.kind} for a key that had no right to"
        for party, key in _consenting_keys(receipt, accounts):
            account = accounts[party]
            if party in detail_of(receipt).unconfirmed:
                was_owner = key in (account.owner, *account.former_owners)
                trade = action_of(receipt).signed.trade
                is_sound = was_owner and trade.payer is not None and not trade.terms.escrow
            else:
                is_sound = account.lets(key, receipt.kind, receipt.clock_ms)
            if not is_sound:
                yield f"receipt {receipt.sequence} recorded a trade on the word of a key that had no right"


def within_key_limits(history: History) -> Iterator[str]:
    """In no window does a worker refund, give, issue, deposit, attempt or sign for more than its limit."""
    decimals = {asset.name: asset.decimals for asset in history.genesis.policy.assets}
    spent: defaultdict[tuple[bytes, bytes, str], list[tuple[int, int]]] = defaultdict(list)
    book = Book(history)
    for (receipt, accounts), _ in zip(_before_each_entry(history), book.before_each_entry(), strict=True):
        if not (isinstance(receipt, Receipt) and _took_effect(receipt) and receipt.asset in decimals):
            continue
        for agent, key, amount in _given_away(receipt, accounts, book):
            if added := accounts[agent].workers.get(key):
                rights, spends = action_of(added), spent[agent, key, receipt.asset]
                spends.append((receipt.clock_ms, amount))
                total = sum(each for at_ms, each in spends if at_ms + rights.per_ms > receipt.clock_ms)
                limit = Decimal(dict(rights.limits).get(receipt.asset, 0)).scaleb(decimals[receipt.asset])
                if total > limit:
                    yield f"with receipt {receipt.sequence} a worker has spent {total} of {limit:f}"


def _given_away(receipt: Receipt, accounts: _Accounts, book: Book) -> Iterator[tuple[bytes, bytes, int]]:
    """Each account, key and amount."""
    action = action_of(receipt)
    if is_refund(receipt) and detail_of(receipt).sender == receipt.signer:
        yield receipt.signer, _key_of(receipt), detail_of(receipt).amount
    elif receipt.kind == "settle" and receipt.signer != (hearing := book.hearings[action.case]).refunder:
        deal, terms = hearing.deal, hearing.deal.trade.terms.escrow
        bond = terms.bond if terms and not deal.ended else 0
        yield receipt.signer, _key_of(receipt), deal.trade.amount - deal.returned - action.amount + bond
    elif receipt.kind in ("give", "issue", "deposit", "open_attempt"):
        yield receipt.signer, _key_of(receipt), action.amount
    for party, key in _consenting_keys(receipt, accounts):
        trade = action.signed.trade
        escrow = trade.terms.escrow
        if party == trade.payee:
            yield party, key, trade.amount + (escrow.bond if escrow else 0)
        elif trade.kind == "swap" or (escrow and escrow.mode == "single"):
            yield party, key, trade.amount


def recovered_by_threshold(history: History) -> Iterator[str]:
    """Only a threshold of recovery keys freezes or recovers an account, and no change skips the delay."""
    for entry, accounts in _before_each_entry(history):
        if isinstance(entry, Receipt):
            account = accounts[entry.signer]
            if entry.cause == "recovery_set" and account.recovery:
                yield f"receipt {entry.sequence} changed the recovery keys with no delay"
            if entry.kind in _VOTES and entry.verdict is Verdict.KEYS_CHANGED:
                is_repeated = entry.kind == "recover" and action_of(entry).new_key == account.next_owner
                voters = {
                    _key_of(vote)
                    for vote in (*account.votes, entry)
                    if (vote.kind, vote.encoded_action) == (entry.kind, entry.encoded_action)
                    and vote.clock_ms + account.recovery.delay_ms > entry.clock_ms
                }
                if len(voters) < account.recovery.threshold and not is_repeated:
                    yield f"receipt {entry.sequence} passed a {entry.kind} with {len(voters)} votes"
        elif entry.kind in ("key_recovered", "recovery_changed"):
            account = accounts[entry.subject]
            if entry.kind == "key_recovered":
                is_awaited = detail_of(entry).new_key == account.next_owner
            else:
                is_awaited = account.next_recovery is not None
            if not is_awaited or entry.clock_ms < account.due_ms:
                yield f"notice {entry.sequence} makes a change that had not waited out its delay"


def offers_fall_with_their_keys(history: History) -> Iterator[str]:
    """Nothing is settled for an amount that only a key which has lost its right had offered."""
    # By case and party: its latest offer.
    offers: defaultdict[bytes, dict[bytes, Receipt]] = defaultdict(dict)
    for receipt, accounts in _before_each_entry(history):
        if not (isinstance(receipt, Receipt) and receipt.kind == "settle" and _took_effect(receipt)):
            continue
        standing = offers[action_of(receipt).case]
        if receipt.reason is OFFERED:
            standing[receipt.signer] = receipt
        # A payer that has everything back can settle for 0 alone.
        elif action_of(receipt).amount and not any(
            party != receipt.signer and accounts[party].lets(_key_of(offer), "settle", receipt.clock_ms)
            for party, offer in standing.items()
        ):
            yield f"receipt {receipt.sequence} settles on the word of a key that has no right to"


def old_keys_use_up_no_reference(history: History) -> Iterator[str]:
    """A trade that is unconfirmed for its payee bars no one-sided sale, until value has gone back on it."""
    book = Book(history)
    for entry in book.before_each_entry():
        if isinstance(entry, Receipt) and entry.verdict is Verdict.DUPLICATE_REFERENCE:
            if entry.kind != "record_trade" or action_of(entry).signed.trade.payer is not None:
                continue
            earlier = book.deals[detail_of(entry).trade]
            if earlier.trade.payee in earlier.unconfirmed and not (earlier.returned or earlier.was_held):
                yield f"receipt {entry.sequence} refuses a sale because of a trade that an old key signed"


CHECKERS: dict[str, Checker] = {
    "only_present_keys_act": only_present_keys_act,
    "within_key_limits": within_key_limits,
    "recovered_by_threshold": recovered_by_threshold,
    "offers_fall_with_their_keys": offers_fall_with_their_keys,
    "old_keys_use_up_no_reference": old_keys_use_up_no_reference,
}
