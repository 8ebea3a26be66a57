"""Real nodes whose clocks jump a day ahead, and are put right. No other process sees the false time."""

import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from refundnet import Client, Key
from refundnet_protocol.durations import DAY_MS, HOUR_MS
from refundnet_protocol.policy import Policy
from tests.fixtures import PATIENCE_S, wait_until
from tests.network.nodes import Operated, answer

LIBFAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
pytestmark = pytest.mark.skipif(LIBFAKETIME is None, reason="needs Debian's libfaketime")


class Skewed(Operated):
    def set_clock(self, offset):
        """It takes effect within a second, as when NTP steps a clock."""
        draft = self._clock_file.with_suffix(".new")
        draft.write_text(f"{offset}\n")
        draft.replace(self._clock_file)

    def start(self):
        self.launch(
            LD_PRELOAD=str(LIBFAKETIME),
            FAKETIME_TIMESTAMP_FILE=str(self._clock_file),
            FAKETIME_CACHE_DURATION="1",
            FAKETIME_DONT_FAKE_MONOTONIC="1",
            FAKETIME_FORCE_MONOTONIC_FIX="0",
        )

    def status(self):
        return answer(f"{self.api}/v1/status").json()

    def ahead_ms(self):
        """How far the ledger's calendar time is ahead of the true time."""
        return self.status()["timestamp_ms"] - time.time() * 1000

    @property
    def _clock_file(self):
        return self.log_file.with_suffix(".clock")


@contextmanager
def network(cli, folder, ports, size):
    seats = []
    for number in range(size):
        key = Key.generate()
        key.save(folder / f"v{number}.key")
        seats += ["--validator", f"v{number}={key.id}@127.0.0.1:{ports.p2p(number)}"]
    genesis = folder / "genesis.toml"
    assert cli("genesis", "create", "--name", "clocks", "--out", genesis, *seats).status == 0
    nodes = [Skewed(folder, ports, at, genesis, "--key", folder / f"v{at}.key") for at in range(size)]
    with ExitStack() as ending:
        for node in nodes:
            node.set_clock("+0")
            node.start()
            ending.callback(node.kill)
        for node in nodes:
            node.wait_for("ready")
        wait_until(lambda: nodes[-1].status()["timestamp_ms"])
        yield nodes


@pytest.mark.parametrize(
    ("size", "restart"),
    [
        (1, False),
        pytest.param(1, True, marks=pytest.mark.long),
        pytest.param(4, False, marks=pytest.mark.long),
        pytest.param(4, True, marks=pytest.mark.long),
    ],
)
def test_the_ledgers_clock_resumes_after_a_jump_is_corrected(cli, tmp_path, ports, size, restart):
    with network(cli, tmp_path, ports, size) as nodes:
        wrong, witness = nodes[: size - size // 4], nodes[-1]
        began_s, began_ms = time.monotonic(), witness.status()["clock_ms"]
        for node in wrong:
            node.set_clock("+1d")
        wait_until(lambda: witness.ahead_ms() > DAY_MS - HOUR_MS)
        for node in wrong:
            if restart:
                node.kill()
            node.set_clock("+0")
        for node in wrong if restart else ():
            node.start()
        for node in wrong:
            node.wait_for("ready")

        with Client([node.api for node in nodes], Key.generate(), timeout=PATIENCE_S) as agent:
            wait_until(lambda: abs(witness.ahead_ms()) < HOUR_MS)
            order = agent.declare_purchase(reference="order", amount="25", asset="credit", valid_for="1s")
            wait_until(lambda: agent.gate(order).rule == "authority_ended")
            refused = agent.open_attempt(order)
        assert not refused.receipt.accepted
        assert abs(refused.receipt.timestamp_ms - time.time() * 1000) < HOUR_MS
        # The false day counts as an outage does, and the way back counts for nothing.
        gained_ms = witness.status()["clock_ms"] - began_ms
        assert gained_ms < (time.monotonic() - began_s) * 1000 + 2 * Policy().max_clock_gap_ms


@pytest.mark.long
def test_one_wrong_clock_moves_nothing_and_shows_in_the_log_and_in_status(cli, tmp_path, ports):
    with network(cli, tmp_path, ports, 4) as (wrong, witness, *_):
        wrong.set_clock("+1d")
        witness.wait_for("clock skew", "v0's clock")
        wrong.wait_for("clock skew", "behind")
        assert "v0's clock" in witness.status()["clock_warning"]
        assert "v0's clock" in cli("status", "--node", witness.api).out

        height = witness.status()["height"]
        wait_until(lambda: witness.status()["height"] > height + 4)
        assert abs(witness.ahead_ms()) < HOUR_MS

        wrong.set_clock("+0")
        wait_until(lambda: witness.status()["clock_warning"] is None)
