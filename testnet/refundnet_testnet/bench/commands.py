"""What a command costs from start to end: a client's beside a bare httpx script, and an offline replay."""

import statistics
import subprocess
import sys
import tempfile
import time
from base64 import b64encode
from pathlib import Path

from refundnet import Key
from refundnet_testnet.bench.rig import Figures, Rig
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.histories import write_history

_GET = "import httpx, sys; print(httpx.get(sys.argv[1] + '/v1/status').raise_for_status().json())"
_POST = (
    "import httpx, sys; print(httpx.post(sys.argv[1] + '/v1/operations?wait=60', "
    "json={'operation': sys.argv[2]}, timeout=90).raise_for_status().json())"
)
_REFUNDNET = ("-m", "refundnet")


def measure(rig: Rig, runs: int) -> Figures:
    """Medians. The script's refund is signed beforehand; the command reads a key and the trade, and signs."""
    api, rows = rig.network.apis[0], []
    with tempfile.TemporaryDirectory() as folder:
        for run in range(runs):
            (seller, [trade]), other = rig.take(2)
            [operation] = rig.sign([other])
            key_file = Path(folder, f"{run}.key")
            Key(seller.seed).save(key_file)
            refund = ("refund", trade.id.hex(), "0.01", "--as", str(key_file), "-k", trade.reference)
            rows.append(
                (
                    _wall_s(*_REFUNDNET, "status", "--node", api),
                    _wall_s("-c", _GET, api),
                    # A refund that closes a loop is a result too.
                    _wall_s(*_REFUNDNET, *refund, "--node", api, "--timeout", "60", allowed=(0, 1)),
                    _wall_s("-c", _POST, api, b64encode(operation.raw).decode()),
                )
            )
    names = ("status_ms", "status_script_ms", "refund_ms", "refund_script_ms")
    medians = (round(1000 * statistics.median(column)) for column in zip(*rows, strict=True))
    return {"commands": dict(zip(names, medians, strict=True))}


def replay(rows: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "history.csv")
        write_history(path, rows, seed=1)
        return {"replay": {"rows": rows, "seconds": round(_wall_s(*_REFUNDNET, "replay", str(path)), 1)}}


def _wall_s(*arguments: str, allowed: tuple[int, ...] = (0,)) -> float:
    started = time.monotonic()
    done = subprocess.run([sys.executable, "-P", *arguments], capture_output=True, text=True)
    if done.returncode not in allowed or "Traceback" in done.stderr:
        raise NetworkError(f"a command under measurement failed: {done.stderr.strip()[-300:]}")
    return time.monotonic() - started
