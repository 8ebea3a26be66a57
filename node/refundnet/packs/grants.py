"""The entries that gave keys their rights. A pack holds one for each key other than an account's first.

That the key had not been removed since, and was within its limit, follows from the validators' verdict.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from refundnet.packs.container import FalsePack
from refundnet_protocol.durations import format_duration
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger.accounts import reasons
from refundnet_protocol.ledger.accounts.owning import AddKey, RotateKey
from refundnet_protocol.ledger.accounts.records import Role
from refundnet_protocol.ledger.accounts.recovery import SetRecovery
from refundnet_protocol.ledger.log import Entry, Receipt
from refundnet_protocol.ledger.recording import TradeDetail
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import codec


class Grant(NamedTuple):
    entry: Entry
    account: bytes
    keys: tuple[bytes, ...]
    role: Role
    rights: AddKey | None = None

    def to_json(self) -> dict[str, Any]:
        """As a pack has it. This is frozen."""
        shown: dict[str, Any] = {
            "account": to_did(self.account),
            "key": [to_did(key) for key in self.keys],
            "role": self.role.value,
            "given_in_entry": self.entry.sequence,
        }
        if rights := self.rights:
            shown["actions"] = list(rights.actions)
            shown["limits"] = [{"asset": each.asset, "amount": each.amount} for each in rights.limits]
            shown["per"] = format_duration(rights.per_ms)
            shown["valid_for"] = rights.valid_for_ms and format_duration(rights.valid_for_ms)
        return shown


def grants_cited(entry: Entry) -> list[int]:
    """The sequences of the grants of a receipt's own key, and of the keys that signed its trade."""
    if not isinstance(entry, Receipt):
        return []
    cited = set() if entry.granted_by is None else {entry.granted_by}
    if entry.reason.detail is TradeDetail and entry.encoded_detail:
        cited.update(codec(TradeDetail).decode(entry.encoded_detail).key_grants)
    return sorted(cited)


def read_grants(entries: Sequence[Entry], definitions: Sequence[Entry]) -> dict[int, Grant]:
    """By sequence. Raises `FalsePack` or `Malformed` unless each key had the right that it used."""
    cited = {sequence for entry in entries for sequence in grants_cited(entry)}
    grants = {each.sequence: _read_grant(each) for each in definitions if each.sequence in cited}
    if missing := cited - grants.keys():
        raise FalsePack(f"it lacks entry {min(missing)}, which gave a key its rights")
    for entry in entries:
        if isinstance(entry, Receipt) and entry.signing_key is not None:
            _check_right(entry, None if entry.granted_by is None else grants[entry.granted_by])
    return grants


def _read_grant(entry: Entry) -> Grant:
    if not isinstance(entry, Receipt):
        if entry.kind == reasons.KEY_RECOVERED.name:
            recovered = codec(reasons.KeyRecovered).decode(entry.encoded_detail)
            return Grant(entry, recovered.account, (recovered.new_key,), Role.OWNER)
    elif entry.reason is reasons.ADDED:
        added = codec(AddKey).decode(entry.encoded_action)
        return Grant(entry, entry.signer, (added.key,), Role.WORKER, added)
    elif entry.reason is reasons.ROTATED:
        return Grant(
            entry, entry.signer, (codec(RotateKey).decode(entry.encoded_action).new_key,), Role.OWNER
        )
    elif entry.reason in (reasons.RECOVERY_SET, reasons.RECOVERY_QUEUED):
        return Grant(entry, entry.signer, codec(SetRecovery).decode(entry.encoded_action).keys, Role.RECOVERY)
    raise FalsePack(f"entry {entry.sequence} gives no key any rights")


def _check_right(receipt: Receipt, grant: Grant | None) -> None:
    took_effect = receipt.reason.accepted or receipt.verdict is Verdict.HELD_FOR_ARBITRATION
    if grant is None:
        has_right = not took_effect
    else:
        has_right = grant.account == receipt.signer and receipt.signing_key in grant.keys
        if took_effect and (rights := grant.rights):
            age_ms = receipt.clock_ms - grant.entry.clock_ms
            has_right &= rights.valid_for_ms is None or age_ms < rights.valid_for_ms
            # Any worker may carry a trade that its account's own key signed.
            has_right &= receipt.kind in (*rights.actions, "record_trade")
    if not has_right:
        raise FalsePack(f"the key that signed entry {receipt.sequence} had no right to")
