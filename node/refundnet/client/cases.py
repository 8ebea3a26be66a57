"""The clients' calls for cases and arbitration."""

from refundnet.client.matching import having
from refundnet.client.steps import Items, Steps, call, stream
from refundnet.client.trades import TradeCalls, TradeLike
from refundnet.views.cases import ArbiterRecord, Case, Evidence, Preview, ReviewedRefund, Ruling, signed_form
from refundnet.views.ids import parse_id
from refundnet.views.receipts import Event, OperationStatus, Receipt
from refundnet_protocol.ledger.cases import records
from refundnet_protocol.ledger.cases.actions import AddEvidence, Settle, Vote
from refundnet_protocol.ledger.cases.appeals import AppealRuling, WaiveAppeal
from refundnet_protocol.ledger.cases.disputes import Appeal, Dispute
from refundnet_protocol.plain import to_plain

# A case, its id, or the receipt that opened it.
CaseLike = Case | Receipt | str


class CaseCalls(TradeCalls):
    @call
    def dispute(
        self, trade: TradeLike, *, note: str = "", idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Open a case on a trade, as a party or a depositor. The receipt's `case` is its id.

        Past your quota of open cases it is accepted all the same, with the cause `queued`.
        """
        ref = yield from self._trade(trade)
        return (yield from self._act_on(ref, Dispute(ref.id, note), idempotency_key, timeout))

    @call
    def appeal(
        self, refusal: Receipt | str, *, note: str = "", idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Open a case against a cycle refusal or a flag, given its receipt or that receipt's id."""
        if isinstance(refusal, str):
            refusal = yield from self._read_receipt(Receipt(refusal, OperationStatus.UNKNOWN))
        if not isinstance(refusal, Receipt):
            raise TypeError(f"give a receipt or its id, not {type(refusal).__name__}")
        # A dry run's receipt has a sequence too, which by now may be another's.
        if refusal.status != "final" or refusal.sequence is None:
            raise ValueError(f"that receipt is {refusal.status}; only a final one can be appealed")
        self._saw(refusal.height)
        return (yield from self._act(Appeal(refusal.sequence, note), idempotency_key, timeout))

    @call
    def add_evidence(
        self,
        case: CaseLike,
        file_hash: str,
        *,
        note: str = "",
        idempotency_key: str,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Put a file's SHA-256, in hex, in a case. `send_evidence` also takes the file to the panel."""
        action = AddEvidence(self._case_id(case), parse_id(file_hash, "a file's SHA-256"), note)
        return (yield from self._act(action, idempotency_key, timeout))

    @call
    def settle(
        self, case: CaseLike, amount: str, *, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Offer to end a dispute with this refund, which may be "0". The same from the other side ends it."""
        case = yield from self._read_case(case)
        action = Settle(self._case_id(case), (yield from self._units(amount, case.asset, allow_zero=True)))
        return (yield from self._act(action, idempotency_key, timeout))

    @call
    def vote(
        self,
        case: CaseLike,
        ruling: Ruling | str,
        *,
        reason: str = "",
        idempotency_key: str,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Vote for a ruling, or a bare decision such as "release". It cannot be taken back.

        Given a `Case`, the vote is for the panel that sat when that was read. The `reason` is public, and
        need not match those of the other arbiters.
        """
        case = yield from self._read_case(case)
        action = Vote(
            self._case_id(case), case.panel_number, (yield from self._ruling_in(case, ruling)), reason
        )
        return (yield from self._act(action, idempotency_key, timeout))

    @call
    def appeal_ruling(
        self, case: CaseLike, *, note: str = "", idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Put a dispute that you lost before a larger panel, within the policy's `appeal_window`.

        Then `share_evidence`, so that the new panel can read the files.
        """
        return (yield from self._act(AppealRuling(self._case_id(case), note), idempotency_key, timeout))

    @call
    def waive_appeal(
        self, case: CaseLike, *, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Give up your appeal. The ruling takes effect once every loser has."""
        return (yield from self._act(WaiveAppeal(self._case_id(case)), idempotency_key, timeout))

    @call
    def arbiter(self, agent: str | None = None) -> Steps[ArbiterRecord]:
        """An arbiter's record, by default this one's. Raises `NotFound`."""
        agent = self._agent(agent)
        return (yield from self._get(ArbiterRecord, f"/v1/arbiters/{agent}", having(arbiter=agent)))

    @stream
    def arbiters(self) -> Items[ArbiterRecord]:
        """The record of each arbiter in the policy."""
        yield from self._items(ArbiterRecord, "/v1/arbiters", limit=None)

    @call
    def preview(self, case: CaseLike, ruling: Ruling | str) -> Steps[Preview]:
        """What a ruling would do if it had its majority now. Nothing is signed or kept."""
        case = yield from self._read_case(case)
        body = to_plain((yield from self._ruling_in(case, ruling)), (yield from self._decimals(case.asset)))
        return (yield from self._post(Preview, f"{self._case_path(case)}/preview", body))

    @call
    def case(self, case: CaseLike) -> Steps[Case]:
        """How a case stands now. Raises `NotFound`."""
        return (yield from self._get(Case, self._case_path(case), having(id=self._case_id(case).hex())))

    @stream
    def cases(self, agent: str | None = None, *, open: bool = False, queued: bool = False) -> Items[Case]:
        """The network's cases, oldest first, or those in which this agent is a party or an arbiter.

        The network's `open` cases are those before arbiters. Its `queued` ones wait for a panel.
        """
        agent = None if agent is None else self._agent(agent)
        yield from self._items(Case, "/v1/cases", agent=agent, open=open or None, queued=queued or None)

    @stream
    def waiting_cases(self, arbiter: str | None = None) -> Items[Case]:
        """The cases that wait for an arbiter's vote, by default this one's, oldest first."""
        yield from self._items(Case, "/v1/cases", agent=self._agent(arbiter), waiting=True)

    @stream
    def case_refunds(self, case: CaseLike) -> Items[ReviewedRefund]:
        """The refunds under review, oldest first."""
        yield from self._items(ReviewedRefund, f"{self._case_path(case)}/refunds")

    @stream
    def case_evidence(self, case: CaseLike) -> Items[Evidence]:
        """The evidence, oldest first."""
        yield from self._items(Evidence, f"{self._case_path(case)}/evidence")

    @stream
    def case_history(self, case: CaseLike) -> Items[Event]:
        """Every receipt and notice that is part of the case."""
        yield from self._items(Event, f"{self._case_path(case)}/history")

    def _case_id(self, case: CaseLike) -> bytes:
        if not isinstance(case, Receipt):
            return parse_id(case.id if isinstance(case, Case) else case, "a case's id")
        if case.case is None:
            raise ValueError(f"that receipt names no case: it is {case.verdict or case.status}")
        self._saw(case.height)
        return parse_id(case.case)

    def _case_path(self, case: CaseLike) -> str:
        return f"/v1/cases/{self._case_id(case).hex()}"

    def _read_case(self, case: CaseLike) -> Steps[Case]:
        return case if isinstance(case, Case) else (yield from CaseCalls.case.steps(self, case))

    def _ruling_in(self, case: Case, ruling: Ruling | str) -> Steps[records.Ruling]:
        if not isinstance(ruling, Ruling | str):
            raise TypeError(f'give a Ruling, or a decision such as "release", not {type(ruling).__name__}')
        spelt = vars(Ruling(ruling) if isinstance(ruling, str) else ruling)
        return signed_form(spelt, (yield from self._decimals(case.asset)))
