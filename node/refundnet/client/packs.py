"""The clients' calls for evidence packs, and for checking a node's word."""

from refundnet.client.core import RETRY_S, SLICE_S
from refundnet.client.errors import ApiError, Pending
from refundnet.client.matching import refuting
from refundnet.client.steps import Sleep, Steps, call
from refundnet.client.trades import TradeCalls
from refundnet.errors import RefundnetError
from refundnet.packs import FalsePack, container
from refundnet.packs.receipts import check_receipt
from refundnet.packs.verifying import GenesisLike, as_genesis, open_pack
from refundnet.views.cases import Case
from refundnet.views.ids import is_id
from refundnet.views.packs import NOT_CERTIFIED
from refundnet.views.payments import Payment
from refundnet.views.receipts import Receipt
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.log import parse_receipt_id, receipt_id


class NotCertified(RefundnetError):
    """The time ran out before a node could prove it. The same call can safely be made again."""

    exit_status = 3


class PackCalls(TradeCalls):
    @call
    def export(
        self, of: Receipt | Payment | Case | str, *, height: int | None = None, timeout: float | None = None
    ) -> Steps[bytes]:
        """The evidence pack of a receipt, a case or a payment's last decision, once it is certified.

        `height` gives a case or a payment as it stood then. Raises `NotCertified` if the time runs out.
        """
        if not isinstance(of, Receipt | Payment | Case | str):
            raise TypeError(f"give a receipt, a payment, a case or an id, not {type(of).__name__}")
        if height is not None and type(height) is not int:
            raise TypeError(f"a height is an integer, not {type(height).__name__}")
        if isinstance(of, Receipt):
            self._saw(of.height)
        pack = yield from self._fetch_pack(of if isinstance(of, str) else of.id, timeout, height=height)
        try:
            container.check_form(pack, container.read_members(pack))
        except FalsePack as error:
            raise FalsePack(f"{self.url} sent no sound pack: {error}") from None
        return pack

    @call
    def verify_receipt(
        self, receipt: Receipt, genesis: GenesisLike, *, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Check every field of a receipt against a genesis that you hold, so as not to trust the node.

        Raises `FalsePack` if the node lied, and `NotCertified` or `NotFound` if it gives no proof.
        """
        if not isinstance(receipt, Receipt):
            raise TypeError(f"give the receipt itself, not {type(receipt).__name__}")
        trusted = as_genesis(genesis)
        if receipt.verdict is None:
            raise Pending(receipt)
        self._saw(receipt.height)
        pack = yield from self._fetch_pack(receipt.id, timeout, quick=True)
        try:
            evidence, _ = open_pack(pack, trusted)
        except FalsePack as error:
            raise FalsePack(f"{self.url} sent a false pack: {error}") from None
        return check_receipt(receipt, evidence.items[0])

    def _check_pack(self, url: str, pack: bytes) -> Steps[bytes]:
        if self._light:
            genesis = yield from self._light.genesis(url)
            with refuting():
                open_pack(pack, genesis)
        return pack

    def _fetch_pack(self, id: str, timeout: float | None, **query: object) -> Steps[bytes]:
        path, deadline = f"/v1/packs/{_checked(id.strip())}", self._deadline(timeout)
        while True:
            query["wait"] = round(min(deadline.left_s, SLICE_S), 3)
            try:
                return (
                    yield from self._nodes.ask(
                        bytes, path, query, None, deadline, from_seen=True, check=self._check_pack
                    )
                )
            except ApiError as error:
                if error.problem.code != NOT_CERTIFIED:
                    raise
                if not deadline.left_s:
                    raise NotCertified(str(error)) from None
            self._nodes.move_on(self.url)
            yield Sleep(min(RETRY_S, deadline.left_s))


def _checked(id: str) -> str:
    try:
        return id.lower() if is_id(id) else receipt_id(*parse_receipt_id(id))
    except Malformed:
        raise Malformed(f"{id[:80]!r} is not the id of a receipt, a payment or a case") from None
