"""The clients' calls for sealed evidence.

A key is sealed only to readers that a receipt names, and a file is checked against the receipt that added it.
A light client proves both, so no node can read a file or pass off another.
"""

import secrets
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from refundnet.client import sealing
from refundnet.client.cases import CaseCalls, CaseLike
from refundnet.client.errors import NotFound, Unreadable, require_accepted
from refundnet.client.matching import having, require
from refundnet.client.steps import Steps, call
from refundnet.files.keys import EncryptionKey
from refundnet.views.cases import Evidence
from refundnet.views.evidence import EncryptionKeyInfo, FileAccess, Piece, PieceKept, Sharing
from refundnet.views.pages import MAX_PAGE_ITEMS, Page
from refundnet.views.receipts import OperationStatus, Receipt
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.hashing import digest
from refundnet_protocol.keys import from_did, to_did
from refundnet_protocol.ledger.cases import sealed
from refundnet_protocol.ledger.cases.actions import AddEvidence
from refundnet_protocol.ledger.cases.records import SealedFile
from refundnet_protocol.operation import Keyed
from refundnet_protocol.plain import from_plain

# A reader's present key, or that and the ones that it has replaced.
Keys = EncryptionKey | Sequence[EncryptionKey]

# How long a node may take over its peers.
_PEERS_S = 8


class _Item(NamedTuple):
    case: bytes
    number: int
    file_hash: bytes
    file: SealedFile

    @property
    def path(self) -> str:
        return f"/v1/cases/{self.case.hex()}/evidence/{self.number}"


class EvidenceCalls(CaseCalls):
    @call
    def publish_encryption_key(
        self, key: EncryptionKey, *, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Have evidence sealed for you to this key, in place of any other. Save the key first."""
        (checked,) = _as_keys(key)
        return (yield from self._act(sealed.PublishEncryptionKey(checked.public), idempotency_key, timeout))

    @call
    def encryption_key(self, agent: str | None = None) -> Steps[EncryptionKeyInfo]:
        """The encryption key that an agent has published, by default this one, by the node's word."""
        agent = self._agent(agent)
        path = f"/v1/agents/{agent}/encryption-key"
        return (yield from self._get(EncryptionKeyInfo, path, having(agent=agent)))

    @call
    def send_evidence(
        self, case: CaseLike, data: bytes, key: EncryptionKey, *, note: str = ""
    ) -> Steps[Sharing]:
        """Put a file in a case, sealed so that only its parties and its panel can read it.

        `key` is the one that you have published. Raises `Refused` or `Pending`. Run again with the same
        arguments, it adds nothing twice, and does what was left undone.
        """
        if not isinstance(data, bytes):
            raise TypeError(f"give the file's bytes, not {type(data).__name__}")
        case_id, (own,) = self._case_id(case), _as_keys(key)
        encrypted = sealing.encrypt(data, case_id, own)
        if (yield from EvidenceCalls.encryption_key.steps(self)).key != own.id:
            raise ValueError("publish this encryption key first, or you could not open your own file")
        action = AddEvidence(case_id, sha256(data).digest(), note, encrypted.file)
        name = digest(b"evidence-item/1", encrypted.file.pieces[0] + note.encode(errors="backslashreplace"))
        receipt = require_accepted((yield from self._act(action, f"evidence:{name.hex()}")))
        item, copies = _Item(case_id, receipt.sequence or 0, action.file_hash, encrypted.file), []
        for number, piece in enumerate(encrypted.pieces):
            body = {"data": b64encode(piece).decode()}
            kept = yield from self._post(PieceKept, f"{item.path}/pieces/{number}", body, wait=_PEERS_S)
            copies.append(kept.copies)
        readers = yield from self._readers(case_id)
        # A depositor who is no party reads only its own files.
        readers.setdefault(self.id, own.public)
        return (yield from self._seal_for(item, encrypted.file_key, readers, nodes=1 + min(copies)))

    @call
    def fetch_evidence(self, case: CaseLike, item: Evidence | int, keys: Keys) -> Steps[bytes]:
        """The sealed file that is this item, or has this `number`, checked against its hash on the ledger.

        Raises `Unreadable` if none of your `keys` opens it, and `NotFound` if no node in reach has it.
        """
        found = yield from self._item(self._case_id(case), item)
        _, data = yield from self._open(
            found, (yield from self._access(found.case, found.number)), _as_keys(keys)
        )
        return data

    @call
    def share_evidence(
        self, case: CaseLike, keys: Keys, *, reader: str | None = None
    ) -> Steps[list[Sharing]]:
        """Seal each file that you can read for the readers that lack it, such as a new panel.

        With `reader`, it seals them for that one, even if a file's giver says that it has. It signs nothing
        if there is nothing to do. Raises `Refused` or `Pending`.
        """
        case_id, own, reader = self._case_id(case), _as_keys(keys), reader and self._agent(reader)
        done, after = list[Sharing](), None
        while True:
            page = yield from self._evidence_page(case_id, after, MAX_PAGE_ITEMS)
            for evidence in page.items:
                # Another party's false or missing file must not keep the others from the panel.
                with suppress(Unreadable, NotFound):
                    if sharing := (yield from self._share(case_id, evidence, own, reader)):
                        done.append(sharing)
            if (after := page.next) is None:
                return done

    def _share(
        self, case: bytes, evidence: Evidence, keys: Sequence[EncryptionKey], reader: str | None
    ) -> Steps[Sharing | None]:
        if evidence.number is None or evidence.size_bytes is None:
            return None
        access = yield from self._access(case, evidence.number)
        wanted = (reader,) if reader else access.unshared
        if not (wanted and access.keys):
            return None
        item = yield from self._item(case, evidence)
        file_key = yield from self._file_key(item, access, keys)
        readers = yield from self._readers(case)
        if reader and reader not in readers:
            raise ValueError(f"{reader} is neither a party to this case nor on its panel")
        chosen = {agent: key for agent, key in readers.items() if agent in wanted or key is None}
        return (yield from self._seal_for(item, file_key, chosen))

    def _evidence_page(self, case: bytes, after: object, limit: int) -> Steps[Page[Evidence]]:
        return (
            yield from self._get(Page[Evidence], f"/v1/cases/{case.hex()}/evidence", after=after, limit=limit)
        )

    def _item(self, case: bytes, item: Evidence | int) -> Steps[_Item]:
        """What the receipt that added it says, since a list of evidence is only the node's word."""
        if type(item) is int:
            page = yield from self._evidence_page(case, item - 1 if item > 0 else None, 1)
            if not page.items or page.items[0].number != item:
                raise ValueError(f"this case has no sealed file number {item}")
            item = page.items[0]
        if not isinstance(item, Evidence) or item.number is None:
            raise TypeError(f"give an item of `case_evidence`, or its number, not {type(item).__name__}")
        receipt = yield from self._read_receipt(Receipt(item.receipt, OperationStatus.FINAL))
        require(receipt, kind="add_evidence", accepted=True, sequence=item.number, signer=item.party)
        added = from_plain(AddEvidence, receipt.action, 0)
        if added.case != case or added.sealed is None:
            raise ValueError(f"item {item.number} is no sealed file of this case; only its hash may be known")
        return _Item(case, item.number, added.file_hash, added.sealed)

    def _access(self, case: bytes, number: int) -> Steps[FileAccess]:
        path = f"/v1/cases/{case.hex()}/evidence/{number}/access"
        return (yield from self._get(FileAccess, path, agent=self.id))

    def _file_key(self, item: _Item, access: FileAccess, keys: Sequence[EncryptionKey]) -> Steps[bytes]:
        """The file is fetched only if sharers have given different keys, to tell the true one."""
        first, *others = _candidates(item, access, keys)
        return (yield from self._open(item, access, keys))[0] if others else first

    def _open(
        self, item: _Item, access: FileAccess, keys: Sequence[EncryptionKey]
    ) -> Steps[tuple[bytes, bytes]]:
        """The file's key, and the file."""
        candidates, pieces = _candidates(item, access, keys), []
        for number, hashed in enumerate(item.file.pieces):

            def expect(piece: Piece, hashed: bytes = hashed) -> None:
                if sha256(b64decode(piece.data)).digest() != hashed:
                    raise Malformed("it gave a piece of evidence that lacks the hash on the ledger")

            piece = yield from self._get(Piece, f"{item.path}/pieces/{number}", expect, wait=_PEERS_S)
            pieces.append(b64decode(piece.data))
        for file_key in candidates:
            if (data := sealing.decrypt(pieces, file_key, item.file_hash)) is not None:
                return file_key, data
        raise Unreadable(
            f"item {item.number} does not open to the file whose hash its giver signed; "
            "its giver or a sharer sealed something else"
        )

    def _readers(self, case: bytes) -> Steps[dict[str, bytes | None]]:
        receipt = require_accepted((yield from self._act(sealed.NameReaders(case), secrets.token_hex(16))))
        return {
            to_did(each.agent): each.key for each in from_plain(sealed.Readers, receipt.detail, 0).readers
        }

    def _seal_for(
        self, item: _Item, file_key: bytes, readers: dict[str, bytes | None], nodes: int | None = None
    ) -> Steps[Sharing]:
        boxes = {
            agent: sealed.SealedKey(from_did(agent), key, box)
            for agent, key in readers.items()
            if key and (box := sealing.seal_key(file_key, item.case, item.file, key))
        }
        shares = [sealed.ShareEvidence(item.case, item.number, each) for each in boxes.values()]
        actions = [Keyed(secrets.token_hex(16), each) for each in shares]
        receipts = (yield from self._act_all(actions)) if actions else []
        served = tuple(
            agent
            for agent, receipt in zip(boxes, receipts, strict=True)
            if receipt.cause != sealed.NOT_A_READER.cause and require_accepted(receipt)
        )
        keyless = tuple(agent for agent in readers if agent not in served)
        return Sharing(item.case.hex(), item.number, sealed_for=served, keyless=keyless, nodes=nodes)


def _as_keys(keys: Keys) -> Sequence[EncryptionKey]:
    listed = keys if isinstance(keys, list | tuple) else [keys]
    checked = [each for each in listed if isinstance(each, EncryptionKey)]
    if len(checked) != len(listed):
        raise TypeError("evidence is sealed with an EncryptionKey, and not with the Key that signs")
    return checked


def _candidates(item: _Item, access: FileAccess, keys: Sequence[EncryptionKey]) -> list[bytes]:
    boxes = (bytes.fromhex(each.box) for each in access.keys)
    if found := sealing.open_keys(boxes, item.case, item.file, keys):
        return found
    raise Unreadable(
        f"item {item.number} is not sealed to an encryption key that you hold; "
        "publish one, and have a party share the case's evidence"
    )
