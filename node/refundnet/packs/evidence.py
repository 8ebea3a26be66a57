"""What a set of log entries is evidence of. Kind, id and height all follow from the entries themselves."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from refundnet.packs.container import FalsePack
from refundnet.packs.grants import Grant, read_grants
from refundnet.views.packs import PackKind
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.ledger.actions import RECEIPT_KINDS
from refundnet_protocol.ledger.cases.history import history_digest
from refundnet_protocol.ledger.cases.reasons import CASE_ENDED, CASE_OPENINGS
from refundnet_protocol.ledger.cases.records import CaseKind
from refundnet_protocol.ledger.log import NOTICE_KINDS, Entry, Notice, Receipt
from refundnet_protocol.ledger.payments.reasons import GateDetail
from refundnet_protocol.ledger.requests.records import Block
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.proofs import MAX_PROVED
from refundnet_protocol.schema import Size, codec


class Sources(NamedTuple):
    """Encoded entries. The proof has a path for each, in this order."""

    entries: Annotated[tuple[bytes, ...], Size(1, MAX_PROVED)]
    # The votes that added their assets, for those that the genesis lacks, and their keys' grants.
    definitions: Annotated[tuple[bytes, ...], Size(0, MAX_PROVED)]


class Item(NamedTuple):
    """An entry, decoded strictly."""

    entry: Entry
    action: Any
    detail: Any
    # None where no asset was known, as for a refund of no trade. Amounts are then in smallest units.
    decimals: int | None


class Evidence(NamedTuple):
    genesis: Genesis
    kind: PackKind
    id: str
    items: tuple[Item, ...]
    # By sequence: the entries that gave their rights to the keys that signed.
    grants: Mapping[int, Grant] = {}

    @property
    def height(self) -> int:
        return self.items[-1].entry.height

    def notices(self, kind: str) -> list[Item]:
        """Those about the pack's own case."""
        return [item for item in self.items if _is_notice(item, kind) and _subject(item) == self.id]


def detail_type(entry: Entry) -> type[Any] | None:
    kind = entry.reason.detail if isinstance(entry, Receipt) else NOTICE_KINDS[entry.kind].detail
    return kind if entry.encoded_detail else None


def read_evidence(genesis: Genesis, entries: Sequence[Entry], definitions: Sequence[Entry]) -> Evidence:
    """Raises `FalsePack` or `Malformed` unless they make one receipt, one decision or one case."""
    for group in (entries, definitions):
        sequences = [entry.sequence for entry in group]
        if sequences != sorted(set(sequences)):
            raise FalsePack("its entries are repeated or out of order")
    grants = read_grants(entries, definitions)
    added = _added_assets(genesis, entries, [each for each in definitions if each.sequence not in grants])
    items = tuple(read_item(entry, _decimals(genesis, added, entry)) for entry in entries)
    return _evidence_of(genesis, items)._replace(grants=grants)


def _evidence_of(genesis: Genesis, items: tuple[Item, ...]) -> Evidence:
    first = items[0]
    if len(items) > 1:
        return _case(genesis, items)
    is_decision = isinstance(first.detail, GateDetail)
    if isinstance(first.entry, Receipt):
        return Evidence(
            genesis, PackKind.DECISION if is_decision else PackKind.RECEIPT, first.entry.id, items
        )
    if not is_decision:
        raise FalsePack("its one entry is neither a receipt nor a decision")
    return Evidence(genesis, PackKind.DECISION, first.entry.subject.hex(), items)


def read_item(entry: Entry, decimals: int | None) -> Item:
    """Raises `FalsePack` or `Malformed` unless this release can read the entry."""
    action, kind = None, detail_type(entry)
    if isinstance(entry, Receipt):
        if entry.kind not in RECEIPT_KINDS:
            raise FalsePack(f"this release knows no action {entry.kind[:40]!a}; upgrade refundnet")
        action = codec(RECEIPT_KINDS[entry.kind].action).decode(entry.encoded_action)
    return Item(entry, action, kind and codec(kind).decode(entry.encoded_detail), decimals)


def _added_assets(
    genesis: Genesis, entries: Sequence[Entry], definitions: Sequence[Entry]
) -> dict[str, tuple[int, int]]:
    """Each one's decimals, which never change, and the height of the vote that shows them."""
    wanted = {entry.asset for entry in entries} - {asset.name for asset in genesis.policy.assets}
    added: dict[str, tuple[int, int]] = {}
    for vote in definitions:
        passed = isinstance(vote, Receipt) and vote.verdict is Verdict.CHANGE_ENACTED
        policy = read_item(vote, None).action.change.policy if passed else None
        new = [each for each in (policy.assets if policy else ()) if each.name in wanted - added.keys()]
        if not new:
            raise FalsePack(f"entry {vote.sequence} adds none of its assets")
        added |= {asset.name: (asset.decimals, vote.height) for asset in new}
    return added


def _decimals(genesis: Genesis, added: dict[str, tuple[int, int]], entry: Entry) -> int | None:
    if entry.asset is None:
        return None
    if asset := genesis.policy.asset(entry.asset):
        return asset.decimals
    if entry.asset in added and added[entry.asset][1] < entry.height:
        return added[entry.asset][0]
    # A refusal may name an asset that never was.
    if isinstance(entry, Notice) or entry.reason.accepted:
        raise FalsePack(f"it lacks the vote that added the asset {entry.asset}")
    return None


def _case(genesis: Genesis, items: tuple[Item, ...]) -> Evidence:
    openings = [at for at, item in enumerate(items) if item.entry.kind in CASE_OPENINGS]
    kinds = tuple(items[at].entry.kind for at in openings)
    is_one_case = len({items[at].entry.subject for at in openings}) == 1
    if not is_one_case or (len(kinds) > 1 and kinds != CASE_OPENINGS) or openings[0] == 0:
        raise FalsePack("its entries do not hold the opening of exactly one case")
    opened, cause = items[openings[0]], items[openings[0] - 1]
    evidence = Evidence(genesis, PackKind.CASE, _subject(opened), items)
    ids = {opened.entry.subject, opened.detail.trade}
    if not ids & _named_by(cause):
        raise FalsePack("it lacks the action that opened its case")
    cited = {cause.action.receipt} if cause.entry.kind == "appeal" else set()
    for item in items:
        if isinstance(item.detail, Block) and item.detail.case == opened.entry.subject:
            ids.add(item.detail.thread)
            cited.update(item.detail.caused_by)
    for item in items:
        # A thread's history also has news of the threads that were delegated from it, at any depth.
        is_news = opened.detail.kind is CaseKind.LOOP and item.entry.kind.startswith("thread_")
        if not (ids & _named_by(item) or item.entry.sequence in cited or is_news):
            raise FalsePack(f"entry {item.entry.sequence} is no part of its case")
    endings = {Verdict.CASE_DECIDED, Verdict.CASE_SETTLED}
    has_ended = any(getattr(item.entry, "verdict", None) in endings for item in items)
    if has_ended and not evidence.notices(CASE_ENDED.name):
        raise FalsePack("it lacks the notice that ended its case")
    for ended in evidence.notices(CASE_ENDED.name):
        sequences = [item.entry.sequence for item in items if item is not ended]
        if ended.detail.history != history_digest(sequences, ended.detail.history_page_count):
            raise FalsePack("an entry of its case was left out, or another was put in")
    return evidence


def _named_by(item: Item) -> set[bytes]:
    records, names = (item.action, item.detail), ("case", "trade", "thread")
    found = {item.entry.subject, *(getattr(record, name, None) for record in records for name in names)}
    return {each for each in found if each is not None}


def _is_notice(item: Item, kind: str) -> bool:
    return isinstance(item.entry, Notice) and item.entry.kind == kind


def _subject(item: Item) -> str:
    return (item.entry.subject or b"").hex()
