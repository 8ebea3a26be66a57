"""The manual's examples run as they are printed."""

import shlex

from tests.manual import examples


def test_the_examples_in_the_agents_guide_run(solo, monkeypatch):
    monkeypatch.setenv("REFUNDNET_NODE", solo.url)
    monkeypatch.setenv("REFUNDNET_GENESIS", str(solo.genesis_file))
    names = {}
    exec(examples("agents.md", "python"), names)
    with names["alice"], names["bob"] as bob:
        assert len(list(bob.graph())) == 3


def test_the_examples_on_the_commands_page_run(cli, solo, monkeypatch):
    monkeypatch.setenv("REFUNDNET_NODE", solo.url)
    for line in examples("commands.md", "sh").splitlines():
        ran = cli(*shlex.split(line)[1:])
        assert ran.status == 0, (line, ran.err)
    assert '[label="60 credit"]' in ran.out
