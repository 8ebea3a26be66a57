import json
import socket
import subprocess

import pytest

from refundnet_testnet.docker import image
from refundnet_testnet.docker.engine import compose_command, docker, why_unavailable
from refundnet_testnet.network import Plan, running
from tests.fixtures import wait_until
from tests.testnet.faults import FaultCases

# Every change gets a fault run on containers, in tests/chaos.
pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def told():
    return []


@pytest.fixture(scope="module")
def registry_that_is_down():
    if reason := why_unavailable():
        pytest.skip(reason)
    with socket.socket() as unheard, pytest.MonkeyPatch.context() as patch:
        unheard.bind(("127.0.0.1", 0))
        patch.setenv(image.BASE_VARIABLE, f"127.0.0.1:{unheard.getsockname()[1]}/python")
        yield


@pytest.fixture(scope="module")
def net(registry_that_is_down, tmp_path_factory, told):
    with running(Plan(docker=True), tmp_path_factory.mktemp("with a space $HOME"), told.append) as network:
        project = (network.directory / ".env").read_text().strip().partition("=")[2]
        assert [len(found) for found in belongings(project)] == [5, 4, 1]
        yield network
        network.pause(0)
    assert belongings(project) == [[], [], []]
    assert (network.directory / "logs" / "node0.log").read_text()


def belongings(project):
    kinds = ["container", "ls", "--all"], ["volume", "ls"], ["network", "ls"]
    return [docker(*kind, "--quiet", f"--filter=name={project}").split() for kind in kinds]


@pytest.fixture(scope="module")
def containers(net):
    """Those that Compose finds from the network's folder, with no options."""
    return subprocess.check_output([*compose_command(), "ps", "-q"], cwd=net.directory, text=True).split()


class TestFaults(FaultCases):
    # The relay is the same on both, and the wipe below also kills and starts a container.
    test_a_slow_link_holds_a_commit_for_at_least_a_round_trip = None
    test_a_killed_node_starts_again_with_its_addresses_and_its_data = None


def test_with_no_registry_it_makes_a_local_base_and_says_so(net, told):
    assert any("No registry gave" in line and "this machine's Python" in line for line in told)


def test_containers_run_as_an_ordinary_user_and_publish_only_on_loopback(containers):
    assert len(containers) == 5
    for container in json.loads(docker("inspect", *containers)):
        published = [port for ports in container["NetworkSettings"]["Ports"].values() for port in ports]
        assert {port["HostIp"] for port in published} == {"127.0.0.1"}
        assert [name.endswith("_private") for name in container["NetworkSettings"]["Networks"]] == [True]
    assert docker("exec", containers[0], "python", "-c", "import os; print(os.getuid())") == "10001"


def test_ready_nodes_are_healthy(net, containers):
    net.heal()
    health = ["inspect", "--format", "{{.State.Health.Status}}", *containers]
    wait_until(lambda: docker(*health).split() == ["healthy"] * 5)


def test_only_their_owner_can_reach_the_nodes_keys(net):
    assert net.nodes[0].home.parent.stat().st_mode & 0o777 == 0o700
