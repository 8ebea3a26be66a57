"""The pages' commands, run as they are printed, on the network that the pages start."""

import os
import re
import shlex
import tomllib
from pathlib import Path

from refundnet_protocol.policy import Asset, Policy, policy_from_dict
from tests.manual import blocks

# Where a reader finds each value that the pages say to copy, in the output of the command before.
COPIED = {
    "REFUNDNET_NODE": r"(http://\S+)",
    "CASE": r"^case +(\w+)$",
    "ITEM": r"^Item (\d+) is in",
    "FIRST": r"^panel +(\w+),",
    "SECOND": r"^panel +\w+, (\w+),",
}


def follow(block, cli, monkeypatch):
    """A comment after a command gives its exit status, if not 0, and how its output starts."""
    output = ""
    for line in block.splitlines():
        words = shlex.split(os.path.expandvars(line), comments=True)
        if words[0] == "echo":
            Path(words[3]).write_text(words[1] + "\n")
        elif words[0] == "refundnet":
            status, start = re.fullmatch(r" ?(?:exits (\d): )?(.*)", line.partition(" #")[2]).groups()
            ran = cli(*words[1:])
            output = ran.out
            assert ran.status == int(status or 0), (line, ran)
            assert output.startswith(start), (line, ran)
        else:
            name, _, value = words[-1].partition("=")
            monkeypatch.setenv(name, re.search(COPIED[name], output, re.M)[1] if value == "..." else value)


def test_pages_take_a_halt_to_a_claim_and_an_escrow_to_its_end(cli, monkeypatch):
    start, *arbitration, end = blocks("arbitration.md")
    same_start, *escrow, same_end = blocks("escrow.md")
    assert (same_start, same_end) == (start, end)
    try:
        for block in (start, *arbitration, *escrow):
            follow(block, cli, monkeypatch)
    finally:
        follow(end, cli, monkeypatch)


def test_pages_named_subgraph_is_a_valid_policy():
    (text,) = blocks("rules.md", "toml")
    policy = policy_from_dict(tomllib.loads(text), Policy(assets=(Asset("credit", 2),)))
    assert policy.named_subgraphs[0].bounds == (("credit", 25_000),)
