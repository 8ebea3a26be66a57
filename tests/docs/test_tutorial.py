"""The tutorial, word for word, in a real shell."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from refundnet import Agent, Client, Key
from tests.manual import examples

MARK = "@@ "
TRIES = 30
LINES = [line.partition("  # ")[::2] for line in examples("tutorial.md").splitlines()]


def as_typed(command, promise):
    """A reader repeats a command whose answer comes `soon`."""
    if words := promise.partition("soon: ")[2]:
        tries = f"for try in $(seq {TRIES})"
        command = f'{tries}; do {command} | grep -w "{words}" && break; sleep 1; done'
    return f'{command}\nSTATUS=$?; echo "{MARK}$STATUS"; [ $STATUS = 0 ] || exit 1\n'


def test_the_tutorial_gives_the_answers_that_it_promises(tmp_path):
    (tmp_path / "shop.py").write_text(examples("tutorial.md", "python"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = {"cwd": tmp_path, "env": {**os.environ, "PATH": path}, "stderr": subprocess.STDOUT}
    script = "".join(as_typed(*line) for line in LINES)
    with (tmp_path / "printed").open("w") as printed:
        process = subprocess.Popen(["sh", "-c", script], stdout=printed, start_new_session=True, **shell)
        try:
            process.wait()
        finally:
            if process.returncode != 0:
                subprocess.run(["refundnet", "testnet", "down", "--dir", "net"], **shell)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    results = re.findall(rf"(.*?){MARK}(\d+)\n", (tmp_path / "printed").read_text(), re.DOTALL)
    for (command, promise), (output, status) in zip(LINES, results, strict=True):
        assert (status, promise.removeprefix("soon: ") in output) == ("0", True), (command, output)
        if "refundnet statement" in command:
            assert len(re.findall("refund_sent.*lamp", output)) == 1
    assert "WARNING" not in (tmp_path / "shop.log").read_text()


def test_its_worker_gets_the_actions_that_its_agent_needs():
    (granted,) = re.findall(r"--action (\S+)", examples("tutorial.md"))
    with Client("http://127.0.0.1:7401", Key.generate()) as unused:
        agent = Agent(unused, on_offer=bool, on_request=bool, trust_node=True)
    assert sorted(granted.split(",")) == agent.actions
