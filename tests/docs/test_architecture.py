"""The architecture page names real code, and its toy action works in a copy of the source."""

import json
import os
import re
import shutil
import subprocess
import sys

from tests.manual import ROOT, blocks

PACKAGES = ["node/refundnet", "protocol/refundnet_protocol", "testnet/refundnet_testnet"]
PAGE = (ROOT / "docs" / "architecture.md").read_text()


def find(path):
    folders = [ROOT, ROOT / "protocol/refundnet_protocol/ledger", *(ROOT / each for each in PACKAGES)]
    return [folder / path for folder in folders if (folder / path).exists()]


def test_every_file_and_folder_that_it_names_exists():
    paths = re.findall(r"`(\w[\w/]*(?:\.py|/))`", PAGE)
    assert paths and [path for path in paths if not find(path)] == []


def test_each_step_of_a_refund_names_a_function_of_its_file():
    steps = re.findall(r"^\| \d+ \| `(.*?)` \| `(.*?)` \|", PAGE, re.MULTILINE)
    assert steps
    for path, function in steps:
        assert any(f"def {function}(" in file.read_text() for file in find(path)), (path, function)


def test_the_toy_action_is_judged_and_read_back(tmp_path):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package)
    *additions, trial = blocks("architecture.md", "python")
    for addition in additions:
        file = tmp_path / addition.splitlines()[0].removeprefix("# ")
        file.write_text(f"{file.read_text()}\n\n{addition}")
    copies = os.pathsep.join(str((tmp_path / package).parent) for package in PACKAGES)
    environment = {**os.environ, "PYTHONPATH": copies}

    def python(*arguments):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    shown = python("-m", "refundnet", "testnet", "up", "--dir", "net", "--validators", "1", "--json")
    try:
        environment["REFUNDNET_NODE"] = json.loads(shown)["nodes"][0]["api"]
        python("-c", trial)
    finally:
        python("-m", "refundnet", "testnet", "down", "--dir", "net")
