"""How many signatures this machine can check, which no network of singly signed operations can outrun."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack

from refundnet_protocol.keys import SigningKey
from refundnet_protocol.signatures import verify

_KEY = SigningKey(bytes(32))
# The message is as long as a refund's signed bytes.
_MESSAGE = bytes(170)
_SIGNATURE = _KEY.sign(_MESSAGE)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def checks_per_s(duration_s: float) -> float:
    """Measure on every core at once."""
    command = [sys.executable, "-P", "-m", __name__, str(duration_s)]
    with ExitStack() as stack:
        workers = [
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            for _ in range(cores())
        ]
        # Each worker says when it is ready, and starts when its input ends.
        for worker in workers:
            assert worker.stdout is not None
            worker.stdout.readline()
        for worker in workers:
            assert worker.stdin is not None
            worker.stdin.close()
        return sum(float(worker.stdout.read()) for worker in workers if worker.stdout)


def check_cpu_s(count: int = 2000) -> float:
    """One check's processor time, in this process."""
    started = time.process_time()
    for _ in range(count):
        verify(_KEY.public, _MESSAGE, _SIGNATURE)
    return (time.process_time() - started) / count


if __name__ == "__main__":
    print(flush=True)
    sys.stdin.read()
    checked, began = 0, time.monotonic()
    while (elapsed_s := time.monotonic() - began) < float(sys.argv[1]):
        checked += verify(_KEY.public, _MESSAGE, _SIGNATURE)
    print(checked / elapsed_s)
