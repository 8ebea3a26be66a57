"""The package as a user gets it: outside the checkout, and with no compiler."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
TEST_TOOLS = ("hypothesis", "pytest", "pytest-timeout", "pytest-trio", "pytest-xdist", "trustme")
USERS_OF_DEPENDENCIES = (
    "tests/api",
    "tests/cli/test_root.py",
    "tests/cli/test_agent_commands.py",
    "tests/client/test_refunds.py",
    "tests/formats/test_encoding.py",
    "tests/network/test_one_node.py",
    "tests/server/test_access_control.py",
    "tests/server/test_logs.py",
)


def run(*command, cwd, **options):
    environment = {
        **os.environ,
        "CC": "false",
        "CXX": "false",
        "PYTHONPATH": "",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(source, folder):
    """By the README's command, at the versions that the other tests use. Gives the environment's bin."""
    run(find_uv_bin(), "venv", "--python", sys.executable, "env", cwd=folder)
    options = ["--python", "env", "--constraint", ROOT / "constraints.txt", "--override", "-"]
    run(find_uv_bin(), "pip", "install", *options, source, cwd=folder, input="fastecdsa>=3")
    return folder / "env" / "bin"


def test_the_wheel_holds_every_file_and_runs_a_network_with_only_its_declared_dependencies(tmp_path):
    run(find_uv_bin(), "build", "--wheel", "--out-dir", tmp_path, cwd=ROOT)
    programs = install(next(tmp_path.glob("*.whl")), tmp_path)
    (installed,) = programs.parent.glob("lib/*/site-packages")
    for package in "protocol/refundnet_protocol", "node/refundnet", "testnet/refundnet_testnet":
        assert files_in(installed / Path(package).name) == files_in(ROOT / package)

    assert_runs_a_network(programs, tmp_path)


def assert_runs_a_network(programs, tmp_path):
    testnet = [programs / "refundnet", "testnet"]
    shown = json.loads(run(*testnet, "up", "--dir", "net", "--validators", "1", "--json", cwd=tmp_path))
    try:
        assert shown["nodes"][0]["ready"]
        assert run(programs / "refundnet", "status", "--node", shown["nodes"][0]["api"], cwd=tmp_path)
    finally:
        run(*testnet, "down", "--dir", "net", cwd=tmp_path)


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_it_works_on_the_lowest_versions_that_it_allows(tmp_path):
    """The tools that test it are the newest that those versions allow."""
    run(find_uv_bin(), "venv", "--python", sys.executable, "env", cwd=tmp_path)
    pip = [find_uv_bin(), "pip", "install", "--python", "env"]
    lowest = ["--resolution", "lowest-direct", "--override", ROOT / "overrides.txt"]
    run(*pip, *lowest, "--editable", ROOT, cwd=tmp_path)
    programs = tmp_path / "env" / "bin"
    installed = run(find_uv_bin(), "pip", "freeze", "--python", "env", "--exclude-editable", cwd=tmp_path)
    run(*pip, *TEST_TOOLS, "--constraint", "-", cwd=tmp_path, input=installed)

    assert_runs_a_network(programs, tmp_path)
    options = ["-q", "-m", "not long", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inner"]
    run(programs / "python", "-m", "pytest", *options, *USERS_OF_DEPENDENCIES, cwd=ROOT)


def files_in(folder):
    return {
        path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"
    }


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this copy is not a git repository")
@pytest.mark.long
def test_it_installs_from_a_local_git_url(tmp_path):
    programs = install(f"git+{ROOT.as_uri()}", tmp_path)
    assert run(programs / "refundnet", "--version", cwd=tmp_path) == f"refundnet {version('refundnet')}\n"
