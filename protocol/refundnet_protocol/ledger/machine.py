"""Runs commits: moves the clock, fires deadlines, and judges each operation once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import NamedTuple

from refundnet_protocol.encoding import ordered, pack
from refundnet_protocol.genesis import Genesis, Validator
from refundnet_protocol.hashing import ZERO_DIGEST, digest
from refundnet_protocol.ledger import clock, deadlines, log, overdue
from refundnet_protocol.ledger.accounts import access, owning, recovery
from refundnet_protocol.ledger.accounts.records import key_record
from refundnet_protocol.ledger.actions import DEADLINES, action_kind
from refundnet_protocol.ledger.agents import AGENTS
from refundnet_protocol.ledger.envelope import Carrier, Keyed, Operation
from refundnet_protocol.ledger.graph import edges
from refundnet_protocol.ledger.hooks import HOOKS
from refundnet_protocol.ledger.log import LOG, Entry, Receipt
from refundnet_protocol.ledger.membership import admission
from refundnet_protocol.ledger.membership.changes import enact_passed
from refundnet_protocol.ledger.money import issue_genesis_balances
from refundnet_protocol.ledger.outcomes import IDEMPOTENCY_CONFLICT, Call, Outcome
from refundnet_protocol.ledger.recent import RecentOperations
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.ledger.rights import right_of
from refundnet_protocol.ledger.state import Changes, State, Table
from refundnet_protocol.limits import MAX_SEEN_AHEAD
from refundnet_protocol.schema import codec
from refundnet_protocol.store import Store, Write
from refundnet_protocol.versions import NEWEST_VERSION


class Standing(StrEnum):
    READY = "ready"
    # Its epoch or the height that it had seen is still to come. Keep it back.
    EARLY = "early"
    TOO_FAR_AHEAD = "too_far_ahead"
    JUDGED = "judged"
    # It never took effect, and never can.
    EXPIRED = "expired"


class Execution(NamedTuple):
    height: int
    clock_ms: int
    # New log entries, in order. An action that got its first receipt again adds none.
    entries: tuple[Entry, ...]
    changes: Changes
    changes_digest: bytes
    judged: tuple[bytes, ...]
    # Operations that were ordered too early. They are not used up, and must be proposed again.
    passed_over: tuple[bytes, ...]
    # Set if this commit changed the validators, and so ends its DAG.
    next_validators: tuple[Validator, ...] | None = None


class Judged(NamedTuple):
    height: int
    # The sequence of each action's receipt.
    receipts: tuple[int, ...]


class _Span(NamedTuple):
    first: int
    end: int


_OPERATIONS = Table("operations", Judged)
# signer + idempotency key: the sequence of the receipt that used it up.
_KEYS = Table("keys", int)
# By height, for commits that added entries.
_SPANS = Table("spans", _Span)
_KEY_ACTIONS = frozenset(kind.name for kind in (*owning.ACTIONS, *recovery.ACTIONS))


class Ledger:
    def __init__(self, genesis: Genesis, store: Store) -> None:
        self.genesis = genesis
        # For reading. Only `execute` may change it.
        self.state = State(genesis, store)
        self.state.hooks = HOOKS
        edges.load(self.state)
        self._recent = RecentOperations(self.state.height)
        # Whether deadlines are due that the last commit had no room for.
        self._has_overdue = self.state.rules.deadline_rows_per_commit is not None and deadlines.any_due(
            self.state
        )

    @property
    def has_work_left(self) -> bool:
        """Whether automatic work was carried over, so that the next commit should come soon."""
        return self._has_overdue or self.state.graph.is_behind

    @property
    def height(self) -> int:
        return self.state.height

    @property
    def clock_ms(self) -> int:
        return self.state.clock_ms

    @property
    def epoch(self) -> int:
        return self.state.epoch

    def execute(
        self,
        height: int,
        timestamp_ms: int,
        commit_digest: bytes,
        dag: int,
        blocks: Sequence[Carrier],
        block_times_ms: Mapping[int, int] | None = None,
    ) -> Execution:
        """Run the next commit. Its operations have been verified, under the version in force.

        `block_times_ms` is for `clock.advance`.
        """
        state = self.state
        if state.charter.protocol_version > NEWEST_VERSION:
            raise ValueError(f"this release cannot run protocol version {state.charter.protocol_version}")
        if height != state.height + 1:
            raise ValueError(f"commit {height} does not follow height {state.height}")
        first = state.log_length
        state.height, state.seed = height, commit_digest
        if height == 1:
            issue_genesis_balances(state, self.genesis.balances)
        clock.advance(state, timestamp_ms, block_times_ms)
        edges.expire(state)
        self._has_overdue = deadlines.fire_due(state, DEADLINES)
        # A network's first commit has no time yet, so its operations wait for one that can date them.
        can_judge = state.timestamp_ms > 0 or not state.rules.dated_entries

        if operations := [each for block in blocks for each in block.operations]:
            self._read_ahead(operations)
        judged, passed_over = [], []
        receipts: dict[int, Receipt] = {}
        for block in blocks:
            for operation in block.operations:
                standing = self._standing(operation, height - 1)
                if standing is Standing.READY and can_judge:
                    answers = self._judge(operation, dag, block)
                    sequences = tuple([receipt.sequence for receipt in answers])
                    state.put(_OPERATIONS, operation.id, Judged(height, sequences))
                    self._recent.add(operation)
                    receipts.update(zip(sequences, answers, strict=True))
                    judged.append(operation.id)
                elif standing in (Standing.READY, Standing.EARLY, Standing.TOO_FAR_AHEAD):
                    passed_over.append(operation.id)
        self._recent.end_commit(height)
        next_validators = enact_passed(state)

        entries = tuple(
            receipts.get(at) or log.load_entry(state.need(LOG, ordered(at)))
            for at in range(first, state.log_length)
        )
        if entries:
            state.put(_SPANS, ordered(height), _Span(first, state.log_length))
        changes = state.seal()
        return Execution(
            height=height,
            clock_ms=state.clock_ms,
            entries=entries,
            changes=changes,
            changes_digest=digest(b"changes/1", pack(changes)),
            judged=tuple(judged),
            passed_over=tuple(passed_over),
            next_validators=next_validators,
        )

    def take_writes(self) -> list[Write]:
        """What to store. The store must show these before the ledger is used again."""
        return self.state.take_writes()

    def standing(self, operation: Operation) -> Standing:
        return self._standing(operation, self.height)

    def admits(self, signer: bytes) -> bool:
        """Whether to take this key's operations. Refusing a stranger at the door keeps it out of the log."""
        return admission.is_known(self.state, signer)

    def knows_key(self, operation: Operation) -> bool:
        """Whether its key is, or was, one of its account's. Anyone can sign in any account's name."""
        key = operation.signing_key
        return key is None or key_record(self.state, operation.signer, key) is not None

    def share_of(self, operation: Operation) -> bytes:
        """Whose rate, and whose turn in a queue, the operation uses."""
        key = operation.signing_key
        return operation.signer if key is None else access.share_of(self.state, operation.signer, key)

    def has_expired(self, signed_epoch: int) -> bool:
        """Whether an operation of that epoch that has not been judged never can be."""
        return self.state.epoch >= signed_epoch + self.state.policy.operation_epochs

    def judged(self, operation_id: bytes) -> Judged | None:
        return self.state.get(_OPERATIONS, operation_id)

    def receipts(self, operation_id: bytes) -> list[Receipt] | None:
        """One for each of the operation's actions, or None if it has not been judged."""
        judged = self.judged(operation_id)
        if judged is None:
            return None
        return [*map(_as_receipt, self.state.need_all(LOG, [*map(ordered, judged.receipts)]))]

    def receipt_by_key(self, signer: bytes, key: str) -> Receipt | None:
        """The receipt that used this idempotency key up."""
        sequence = self.state.get(_KEYS, signer + key.encode())
        return None if sequence is None else _as_receipt(self.state.need(LOG, ordered(sequence)))

    def encoded_entries_at(self, height: int) -> list[bytes]:
        """One commit's entries, as they are hashed."""
        span = self.state.get(_SPANS, ordered(height))
        return self.state.need_all(LOG, [*map(ordered, range(span.first, span.end))]) if span else []

    @contextmanager
    def trial(self) -> Iterator[State]:
        """The state, to be changed and then put back. Edges that a trial adds are not seen by its gates."""
        self.state.trial = True
        try:
            yield self.state
        finally:
            self.state.trial = False
            self.state.discard()

    def dry_run(
        self, signer: bytes, actions: Sequence[Keyed], signing_key: bytes | None = None
    ) -> list[Receipt]:
        """The receipts that these actions would get now. At most one should be a refund: see `trial`."""
        operation = Operation(
            ZERO_DIGEST, signer, self.epoch, self.height, tuple(actions), b"", signing_key=signing_key
        )
        with self.trial():
            return self._judge(operation, 0, Carrier(0, 0, (), ()))

    def _read_ahead(self, operations: Sequence[Operation]) -> None:
        """Refunds are most of the work, and the store finds what they need sooner all at once."""
        state = self.state
        state.read_ahead(
            _OPERATIONS, [each.id for each in operations if not self._recent.is_surely_new(each)]
        )
        # A batch's keys lie side by side, and are found quickly enough one by one.
        lone = [each.signer + each.actions[0].key.encode() for each in operations if len(each.actions) == 1]
        state.read_ahead(_KEYS, lone)
        trades = [action.trade for each in operations for _, action in each.actions if type(action) is Refund]
        records = state.read_ahead(TRADES, trades)
        state.read_ahead(AGENTS, [record.payer for record in records if record and record.payer])

    def _standing(self, operation: Operation, executed_height: int) -> Standing:
        if not self._recent.is_surely_new(operation) and self.judged(operation.id) is not None:
            return Standing.JUDGED
        epochs_ahead, heights_ahead = operation.epoch - self.state.epoch, operation.seen - executed_height
        if epochs_ahead < 0 and self.has_expired(operation.epoch):
            return Standing.EXPIRED
        if epochs_ahead > self.state.policy.operation_epochs or heights_ahead > MAX_SEEN_AHEAD:
            return Standing.TOO_FAR_AHEAD
        return Standing.EARLY if epochs_ahead > 0 or heights_ahead > 0 else Standing.READY

    def _judge(self, operation: Operation, dag: int, block: Carrier) -> list[Receipt]:
        state, signer, signing_key = self.state, operation.signer, operation.signing_key
        receipts = []
        epoch, timestamp_ms = state.epoch, state.entry_timestamp_ms
        is_known = admission.is_known(state, signer)
        agent = state.get(AGENTS, signer)
        # A first key that is its account's only one may do anything, and pays for no check.
        is_only_key = signing_key is None and not (agent and agent.has_account)
        for position, (key, action) in enumerate(operation.actions):
            kind = action_kind(action)
            encoded_action = codec(kind.action).encode(action)
            first = self.receipt_by_key(signer, key)
            if first and (first.kind, first.encoded_action) == (kind.name, encoded_action):
                receipts.append(first)
                continue
            if self._has_overdue:
                overdue.fire_touched(state, signer, action)
            # Taken before the rule runs, so that a receipt comes before the notices that it causes.
            sequence = state.log_length
            state.log_length += 1
            # Read before the rule runs, since that may take the key's rights away.
            granted_by = None if signing_key is None else access.grant_of(state, signer, signing_key)
            if first:
                outcome = Outcome(IDEMPOTENCY_CONFLICT, None, first.subject)
            elif not is_known:
                outcome = Outcome(admission.STRANGER)
            else:
                call = Call(signer, sequence, operation.seen, operation.epoch, key, signing_key)
                if is_only_key and kind.name not in _KEY_ACTIONS:
                    outcome = kind.run(state, call, action)
                else:
                    outcome = access.run_with_key(state, call, kind, right_of(kind.name), action)
                    is_only_key = False
                if not outcome.reason.retryable:
                    state.put(_KEYS, signer + key.encode(), sequence)
            receipt = Receipt(
                sequence=sequence,
                height=state.height,
                clock_ms=state.clock_ms,
                epoch=epoch,
                operation=operation.id,
                position=position,
                signer=signer,
                key=key,
                signed_epoch=operation.epoch,
                seen=operation.seen,
                dag=dag,
                author=block.author,
                round=block.round,
                vector=block.vector,
                kind=kind.name,
                encoded_action=encoded_action,
                verdict=outcome.reason.verdict,
                cause=outcome.reason.cause,
                retryable=outcome.reason.retryable,
                retry_at_ms=outcome.retry_at_ms,
                subject=outcome.subject,
                asset=outcome.asset,
                audience=outcome.audience,
                encoded_detail=log.encode_detail(outcome.detail),
                timestamp_ms=timestamp_ms,
                signing_key=signing_key,
                granted_by=granted_by,
            )
            state.put(LOG, ordered(sequence), log.encode_entry(receipt))
            receipts.append(receipt)
        return receipts


def _as_receipt(encoded: bytes) -> Receipt:
    entry = log.load_entry(encoded)
    if not isinstance(entry, Receipt):
        raise LookupError(f"the log has no receipt at {entry.sequence}")
    return entry
