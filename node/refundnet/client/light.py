"""The light client: asks the node that gave an answer to prove it, before any call sees the answer.

After each answer it posts to `/v1/proofs` on the same node. It names the entries that the answer holds, the
ids of its trades, payments, cases and threads, and how many handovers and charters it has already. The node
answers with one certified checkpoint, a Merkle path for each entry, the entries that made those records, and
the handovers and votes that the client lacks.

The ledger's clock comes from an entry of the checkpoint's own height. On an idle network it comes from that
commit's changes to the state, which the checkpoint also hashes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, cast

from refundnet.client.errors import ApiError
from refundnet.client.matching import refuting
from refundnet.client.nodes import Deadline, Nodes
from refundnet.client.proved_views import CHECKS, Proved
from refundnet.client.steps import Behind, NoAnswer, Steps
from refundnet.client.verified import ProvedHead, Verified, from_base64
from refundnet.packs.evidence import Item
from refundnet.views.ids import parse_id
from refundnet.views.network import NodeStatus
from refundnet.views.packs import NOT_CERTIFIED
from refundnet.views.proofs import MAX_PROVED_SEQUENCES, MAX_PROVED_SUBJECTS, Proofs
from refundnet.views.receipts import Receipt
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.genesis import Genesis, genesis_from_dict
from refundnet_protocol.ledger.log import decode_entry

T = TypeVar("T")

# How long a node may wait for the validators' votes, before the next node is asked.
_WAIT_S = 3.0
# A head that was proved longer ago than this is proved again before anything is signed.
_FRESH_MS = 2000
# How far the ledger's clock may be past its last certified value, on a network that is working.
_CERTIFYING_MS = 10_000


class LightClient:
    """With no genesis at hand, it takes one from a node, and checks it against the network's id."""

    def __init__(self, nodes: Nodes, genesis: Genesis | None) -> None:
        self._nodes = nodes
        self.verified = None if genesis is None else Verified(genesis)
        self._wants_new_head = False

    def check(self, url: str, answer: T) -> Steps[T]:
        """The answer, once every view in it that `CHECKS` lists is proved. Raises `NoAnswer`."""
        views: list[Any] = []
        _map_views(answer, lambda view: views.append(view) or view)  # type: ignore[func-returns-value]
        checked = []
        for batch in _batches(views):
            checked += yield from self._check_batch(url, batch)
        in_order = iter(checked)
        return cast(T, _map_views(answer, lambda _: next(in_order)))

    def genesis(self, url: str) -> Steps[Genesis]:
        return (yield from self._verified(url)).genesis

    def head(self, status: NodeStatus, deadline: Deadline) -> Steps[NodeStatus]:
        """The status, with what is signed taken from a proof: the height, the clock and the version.

        Only the epoch is the node's word, and it is kept within what the proof and the time since allow.
        """
        verified = self.verified
        head = verified.head if verified else None
        if (
            verified is None
            or head is None
            or head.age_ms > _FRESH_MS
            or self._wants_new_head
            or status.dag != verified.charter.dag
        ):
            self._wants_new_head = False
            verified, head = yield from self._nodes.each(deadline, self._prove_head)
        epoch_ms, clock_ms = verified.genesis.policy.epoch_length_ms, head.clock_ms + head.age_ms
        return replace(
            status,
            height=head.height,
            clock_ms=clock_ms,
            epoch=max(head.clock_ms // epoch_ms, min(status.epoch, (clock_ms + _CERTIFYING_MS) // epoch_ms)),
            protocol_version=verified.charter.protocol_version,
        )

    def doubt_head(self) -> None:
        """Have the head proved again before the next signature."""
        self._wants_new_head = True

    def _prove_head(self, url: str) -> Steps[tuple[Verified, ProvedHead]]:
        yield from self._prove(url, {}, [], clock=True)
        if self.verified is None or (head := self.verified.head) is None:
            raise Behind("history was rolled back while it answered")
        return self.verified, head

    def _verified(self, url: str) -> Steps[Verified]:
        if self.verified is None:
            document = yield from self._ask(url, dict[str, Any], "/v1/genesis", None)
            with refuting():
                genesis = genesis_from_dict(document)
                if genesis.network.hex() != self._nodes.network:
                    raise Malformed(f"it gave a genesis that is not that of network {self._nodes.network}")
            self.verified = self.verified or Verified(genesis)
        return self.verified

    def _check_batch(self, url: str, views: Sequence[Any]) -> Steps[list[Any]]:
        checks = [(CHECKS[type(view)], view) for view in views]
        with refuting():
            subjects = {parse_id(id).hex() for check, view in checks for id in check.subjects(view)}
            encoded = [
                from_base64(each.encoded or "") for check, view in checks for each in check.entries(view)
            ]
            held = {decode_entry(each).sequence: each for each in encoded}
        if not held and not subjects and all(isinstance(view, Receipt) for view in views):
            return list(views)
        try:
            items = yield from self._prove(url, held, sorted(subjects))
        except _TooLarge:
            if len(views) == 1:
                raise
            middle = len(views) // 2
            first = yield from self._check_batch(url, views[:middle])
            return first + (yield from self._check_batch(url, views[middle:]))
        proved = Proved((yield from self._verified(url)), items)
        with refuting():
            return [check.run(view, proved) for check, view in checks]

    def _prove(
        self, url: str, held: dict[int, bytes], subjects: list[str], *, clock: bool = False
    ) -> Steps[list[Item]]:
        verified = yield from self._verified(url)
        # Each round but the last brings a certified handover or charter, and there are only so many.
        while True:
            dag, charter = verified.dag, verified.charter.number
            body = {
                "sequences": list(held),
                "subjects": subjects,
                "dag": dag,
                "charter": charter,
                "clock": clock,
            }
            proofs = yield from self._ask(url, Proofs, "/v1/proofs", body, wait=_WAIT_S)
            with refuting():
                items, has_clock = verified.take(proofs, list(held.values()), dag)
                if proofs.more and (verified.dag, verified.charter.number) == (dag, charter):
                    raise Malformed("it promises more of its proof, and gives none")
                if clock and not (has_clock or proofs.more):
                    raise Malformed("it gave no proof of the ledger's clock")
            if not proofs.more:
                break
        if head := verified.head:
            self._nodes.proved_height = head.height
            self._nodes.seen = max(self._nodes.seen, head.height)
        return items

    def _ask(self, url: str, view: type[T], path: str, body: object, **query: Any) -> Steps[T]:
        """A node's refusal to prove is no answer to the call that is being checked."""
        try:
            return (yield from self._nodes.ask_one(url, view, path, body, **query))
        except ApiError as error:
            if error.problem.code == NOT_CERTIFIED:
                raise Behind(f"it cannot prove its answer yet: {error}") from None
            if error.problem.code == "too_large":
                raise _TooLarge(f"it gives no proof: {error}") from None
            hint = "; a node of the first release cannot, so upgrade it" * (error.problem.status == 404)
            raise NoAnswer(f"it gives no proof: {error}{hint}") from None


class _TooLarge(NoAnswer):
    pass


def _map_views(value: Any, change: Callable[[Any], Any]) -> Any:
    # This recurses only as deep as a view's annotations go.
    if type(value) in CHECKS:
        return change(value)
    if isinstance(value, tuple) and value and is_dataclass(value[0]):
        return tuple(_map_views(item, change) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        old = {field.name: getattr(value, field.name) for field in fields(value)}
        new = {name: _map_views(item, change) for name, item in old.items()}
        return value if all(new[name] is old[name] for name in old) else replace(value, **new)
    return value


def _batches(views: Sequence[Any]) -> Iterator[list[Any]]:
    """As many views as one request can prove."""
    batch: list[Any] = []
    entries = subjects = 0
    for view in views:
        check = CHECKS[type(view)]
        more_entries, more_subjects = len(check.entries(view)), len(check.subjects(view))
        if entries + more_entries > MAX_PROVED_SEQUENCES or subjects + more_subjects > MAX_PROVED_SUBJECTS:
            yield batch
            batch, entries, subjects = [], 0, 0
        batch.append(view)
        entries, subjects = entries + more_entries, subjects + more_subjects
    if batch:
        yield batch
