"""The ledger's clock, worked out from the commits and their blocks' timestamps."""

from refundnet_protocol.genesis import quorum_of
from refundnet_protocol.ledger.clock import LAG_MS, LEAD_MS, PULL_MS
from refundnet_protocol.versions import Rules
from refundnet_testnet.checks.history import Committed


class Clock:
    def __init__(self) -> None:
        self.clock_ms = 0
        self._timestamp_ms = 0
        # By validator of this DAG: its last timestamp, and the time that its own clock gave the ledger then.
        self._paces: dict[int, tuple[int, int]] = {}
        self._dag = 0

    def advance(self, commit: Committed, rules: Rules, max_gap_ms: int, validators: int) -> None:
        """Move to this commit, which ran under these rules and with this many validators."""
        if commit.dag != self._dag:
            self._dag, self._paces = commit.dag, {}
        if not commit.timestamp_ms:
            return
        last_ms = self._timestamp_ms or commit.timestamp_ms
        wanted_ms = self.clock_ms + min(max_gap_ms, max(0, commit.timestamp_ms - last_ms))
        if not rules.paced_clock:
            self.clock_ms, self._timestamp_ms = wanted_ms, max(last_ms, commit.timestamp_ms)
            return
        self._timestamp_ms = commit.timestamp_ms
        self._paces = self._paces or dict.fromkeys(range(validators), (last_ms, self.clock_ms))
        # A test's commit may have no blocks. It then stands for validators whose clocks all agree.
        stamps_ms = {block.ref.author: block.timestamp_ms for block in commit.blocks}
        if not stamps_ms or validators == 1:
            stamps_ms = dict.fromkeys(self._paces, commit.timestamp_ms)
        own_ms = {
            author: pace_ms + max(0, stamps_ms.get(author, 0) - stamp_ms)
            for author, (stamp_ms, pace_ms) in self._paces.items()
        }
        # The clock goes as far as more validators vouch for than can lie.
        vouched_ms = sorted(own_ms.values())[quorum_of(validators) - 1]
        if vouched_ms - self.clock_ms <= LEAD_MS + PULL_MS:
            wanted_ms = max(wanted_ms, min(vouched_ms - LEAD_MS, self.clock_ms + max_gap_ms))
        self.clock_ms = max(self.clock_ms, min(wanted_ms, vouched_ms))
        for author, stamp_ms in stamps_ms.items():
            lead_ms = max(-LAG_MS, min(LEAD_MS, own_ms[author] - self.clock_ms))
            self._paces[author] = (stamp_ms, self.clock_ms + lead_ms)
