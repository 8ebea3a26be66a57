from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.store import MemoryStore
from tests.ledger.world import World

GENESIS = World().genesis
KEYS = st.lists(st.sampled_from([0, 1, 255]), min_size=1, max_size=2).map(bytes)


class StateIsADict(RuleBasedStateMachine):
    """However its rows lie across the running commit, sealed commits, the cache and the store."""

    table = Table("test", int, cached=True)

    def __init__(self):
        super().__init__()
        self.store = MemoryStore()
        self.state = State(GENESIS, self.store)
        self.rows, self.sealed = {}, {}

    @rule(key=KEYS, value=st.integers(0, 9))
    def put(self, key, value):
        self.state.put(self.table, key, value)
        self.rows[key] = value

    @rule(key=KEYS)
    def delete(self, key):
        self.state.delete(self.table, key)
        self.rows.pop(key, None)

    @rule(keys=st.lists(KEYS, max_size=8))
    def read_ahead(self, keys):
        self.state.read_ahead(self.table, keys)

    @rule()
    def seal(self):
        self.state.seal()
        self.sealed = dict(self.rows)

    @rule()
    def discard(self):
        self.state.discard()
        self.rows = dict(self.sealed)

    @precondition(lambda self: self.rows == self.sealed)
    @rule()
    def flush(self):
        self.store.apply(self.state.take_writes())

    @rule(
        key=KEYS,
        prefix=st.sampled_from([b"", b"\0", b"\xff"]),
        after=st.none() | KEYS,
        limit=st.integers(1, 3),
    )
    def read(self, key, prefix, after, limit):
        assert self.state.get(self.table, key) == self.rows.get(key)
        under = sorted(
            (key[len(prefix) :], value) for key, value in self.rows.items() if key.startswith(prefix)
        )
        rows = [row for row in under if after is None or row[0] > after]
        assert self.state.scan(self.table, prefix, after=after, limit=limit) == rows[:limit]
        assert list(self.state.walk(self.table, prefix, after=after)) == rows


class UncachedStateIsADict(StateIsADict):
    """What was read ahead outlives its commit, and must follow the later ones."""

    table = Table("test", int)


TestState, TestUncachedState = StateIsADict.TestCase, UncachedStateIsADict.TestCase
TestState.settings = TestUncachedState.settings = settings(max_examples=max(30, settings().max_examples // 4))
