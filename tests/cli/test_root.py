"""What holds for every command."""

import subprocess
import sys

import pytest
from typer.core import TyperGroup

import refundnet
from refundnet.cli.root import build
from refundnet.cli.table import COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_an_example(cli, name):
    command = build([name]).commands[name]
    paths = [(name,)]
    if isinstance(command, TyperGroup):
        paths += [(name, inner) for inner in command.commands]
    for path in paths:
        ran = cli(*path, "--help")
        assert ran.status == 0
        assert "Example" in ran.out, path
        assert f"refundnet {name}" in ran.out.partition("Example")[2], path


def test_no_arguments_list_every_command_and_a_wrong_one_is_one_line(cli):
    listed = {line.split()[0] for line in cli().out.splitlines() if line.startswith("  ")}
    assert listed >= set(COMMANDS)
    wrong = cli("refnud")
    assert (wrong.status, wrong.out, wrong.err.count("\n")) == (2, "", 1)


def test_a_command_after_two_dashes_is_run_and_not_its_stand_in(cli):
    assert cli("--", "testnet", "--", "kill").status == 2


def test_a_client_command_imports_nothing_heavy(solo):
    script = (
        "import sys; from refundnet.cli import main; "
        "assert main() == 0; "
        "from refundnet.cli.commands import explain, graph, refund, trade; "
        "print(*sys.modules)"
    )
    words = [sys.executable, "-c", script, "status", "--node", solo.url]
    loaded = set(subprocess.run(words, capture_output=True, text=True, check=True).stdout.split())
    assert "httpx" in loaded
    assert loaded & {"fastapi", "starlette", "libp2p", "structlog"} == set()


def test_every_export_is_there_and_nothing_else_is():
    assert {"AsyncClient", "Client", "Key", "Pending", "Refused", "Verdict"} <= set(refundnet.__all__)
    assert all(getattr(refundnet, name).__name__ == name for name in refundnet.__all__)
    assert not hasattr(refundnet, "Core")


def test_a_shell_can_complete_inside_a_group(cli, monkeypatch, capsys):
    asked = {"_REFUNDNET_COMPLETE": "complete_bash", "COMP_WORDS": "refundnet trade acc", "COMP_CWORD": "2"}
    for name, value in asked.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit):
        cli()
    assert capsys.readouterr().out.split() == ["accept"]
