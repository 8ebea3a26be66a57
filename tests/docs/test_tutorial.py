"""The tutorial, word for word, in a real shell."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.manual import examples

MARK = "@@ "


def test_the_tutorial_gives_the_answers_that_it_promises(tmp_path):
    lines = examples("tutorial.md").splitlines()
    script = "".join(f'{line}\necho "{MARK}$?"\n' for line in lines)
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    shell = {
        "cwd": tmp_path,
        "env": environment,
        "text": True,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
    }
    try:
        printed = subprocess.run(["sh", "-c", script], **shell).stdout
    finally:
        subprocess.run(["refundnet", "testnet", "down", "--dir", "net"], **shell)
    results = re.findall(rf"(.*?){MARK}(\d+)\n", printed, re.DOTALL)
    for line, (output, status) in zip(lines, results, strict=True):
        promised_status, words = re.fullmatch(r"(?:exits (\d): )?(.*)", line.partition("  # ")[2]).groups()
        assert (status, words in output) == (promised_status or "0", True), (line, output)
    rivals = [
        output.partition(":")[0]
        for line, (output, _) in zip(lines, results, strict=True)
        if "|| true" in line
    ]
    assert sorted(rivals) == ["AMOUNT_EXCEEDED", "REFUND_APPROVED"]
