import pytest

from refundnet_testnet.docker import containers
from refundnet_testnet.errors import NetworkError

SLOW_TO_FREEZE = "`docker pause` failed: OCI runtime pause failed: unable to freeze: unknown"


def pause_after(failures, monkeypatch, tmp_path):
    """No test can make a real engine fail in this way on demand. Gives the containers paused."""
    paused = []

    def docker(command, *arguments):
        if command == "ps":
            return "node0 a\nnode1 b"
        if arguments == ("b",) and failures:
            raise NetworkError(failures.pop())
        return paused.extend(arguments)

    monkeypatch.setattr(containers, "docker", docker)
    monkeypatch.setattr(containers, "_FREEZE_RETRY_S", 0)
    containers.Containers("project", tmp_path, 2).pause(["node0", "node1"])
    return paused


def test_a_container_that_is_slow_to_freeze_is_paused_in_the_end(monkeypatch, tmp_path):
    assert pause_after([SLOW_TO_FREEZE] * 3, monkeypatch, tmp_path) == ["a", "b"]


@pytest.mark.parametrize("failures", [[SLOW_TO_FREEZE] * 100, ["the container is not running"]])
def test_a_pause_that_cannot_succeed_says_why(monkeypatch, tmp_path, failures):
    with pytest.raises(NetworkError, match=failures[0]):
        pause_after(list(failures), monkeypatch, tmp_path)
