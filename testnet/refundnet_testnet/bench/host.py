"""A script that keeps four validators of whichever release's Python runs it, for `releases.py`.

So it may use only those names of the benchmark and the testnet that release 1 has too. It reads one JSON list
from each line, a command and its arguments, and answers each with one line. The network ends with its input.
"""

import json
import os
import shutil
import sys
import tempfile
from base64 import b64encode
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

from refundnet.server.home import Home
from refundnet_testnet.bench.history import disk
from refundnet_testnet.bench.market import BATCH
from refundnet_testnet.bench.rig import rigged


class Host:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack

    def version(self) -> str:
        return version("refundnet")

    def disk(self, refunds: int) -> dict[str, Any]:
        return disk(refunds)

    def start(self, singles: int, batched: int) -> list[str]:
        """Start a network in place of the last one, and return its APIs."""
        self.stop()
        self._rig = self._stack.enter_context(rigged(singles, batched))
        self._network = self._rig.network
        self._orders = {1: self._rig.take(singles), BATCH: self._rig.take(batched, BATCH)}
        self._used = dict.fromkeys(self._orders, 0)
        self._saved = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="refundnet-")))
        return list(self._network.apis)

    def sign(self, refunds: int, per_signature: int) -> list[str]:
        """Operations expire, so they are signed just before they are offered."""
        first = self._used[per_signature]
        self._used[per_signature] += refunds // per_signature
        orders = self._orders[per_signature][first : self._used[per_signature]]
        return [b64encode(each.raw).decode() for each in self._rig.sign(orders)]

    def pids(self) -> list[int | None]:
        return [each.pid for each in self._network.status()]

    def rewind(self) -> None:
        """Restart every node on the data that it had at the first call. It is quicker than more trades."""
        network, everyone = self._network, range(len(self._network.nodes))
        network.stop(*everyone)
        for node in network.nodes:
            data, saved = Home(node.home).data_dir, self._saved / node.name
            if saved.exists():
                shutil.rmtree(data)
                shutil.copytree(saved, data)
            else:
                shutil.copytree(data, saved)
        # Otherwise the copies would be written out in the middle of a measurement.
        os.sync()
        network.start(*everyone)
        network.wait_ready()
        self._used = dict.fromkeys(self._orders, 0)

    def stop(self) -> None:
        self._stack.close()


if __name__ == "__main__":
    with ExitStack() as held:
        host = Host(held)
        for line in sys.stdin:
            command, *arguments = json.loads(line)
            print(json.dumps(getattr(host, command)(*arguments)), flush=True)
