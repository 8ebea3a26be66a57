"""A real process's life: how it starts, what it refuses, and how it ends, by a signal or by its disk."""

import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest
import trustme

from refundnet import Client, Key, RefundnetError
from refundnet_testnet.network.probe import probe
from tests.fixtures import PATIENCE_S, make_trade, wait_until
from tests.network.nodes import Operated, answer, found_alone, listening


@pytest.fixture
def node(tmp_path, ports):
    genesis, key = found_alone(tmp_path)
    return Operated(tmp_path, ports, 0, genesis, "--key", key)


def approve(api, seller, key, timeout=PATIENCE_S, **options):
    with (
        Client(api, seller, timeout=timeout, **options) as payee,
        Client(api, Key.generate(), timeout=timeout, **options) as payer,
    ):
        receipt = payee.refund(make_trade(payer, payee, reference=key), "1", idempotency_key=key)
    assert receipt.verdict in ("REFUND_APPROVED", None)
    return receipt


def read_again(api, receipt):
    with Client(api, timeout=PATIENCE_S) as client:
        return client.receipt(receipt.id, timeout=0)


def test_a_guarded_node_runs_on_an_encrypted_key_and_ends_cleanly_on_ctrl_c(tmp_path, ports):
    genesis, key = found_alone(tmp_path, passphrase="sesame")
    node = Operated(tmp_path, ports, 0, genesis, "--key", key)
    assert "seed" not in node.home.key_file.read_text()
    authority, token = trustme.CA(), "t" * 32
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(node.home.path / "api.pem")
    (node.home.path / "token").write_text(f"{token}\r\n")
    with node.home.settings_file.open("a") as file:
        file.write('api_token_file = "token"\napi_certificate_file = "api.pem"\napi_key_file = "api.pem"\n')
    api, trust = node.api.replace("http:", "https:"), ssl.create_default_context(cafile=tmp_path / "ca.pem")

    with node.running(REFUNDNET_PASSPHRASE="sesame"):
        assert approve(api, Key.generate(), "a", token=token, ca_file=tmp_path / "ca.pem").accepted
        with pytest.raises(RefundnetError, match="token is missing or wrong"):
            approve(api, Key.generate(), "b", token="u" * 32, ca_file=tmp_path / "ca.pem")
        assert answer(f"{api}/readyz", verify=trust).status_code == 200
        assert answer(f"{api}/metrics", verify=trust).status_code == 401
        node.process.send_signal(signal.SIGINT)
        assert node.ending()[0] == 0
    assert [line["event"] for line in node.events()] == ["started", "ready", "stopping", "stopped"]
    assert token not in node.log_file.read_text()


def test_a_taken_port_gives_a_one_line_error(node, capsys):
    with listening(node.api_port):
        assert node.command("run") == 2
    assert capsys.readouterr().err == (
        f"error: 127.0.0.1:{node.api_port} is already in use; stop what listens there, or change api_listen\n"
    )


def test_beyond_loopback_it_will_not_start_unguarded(node, capsys):
    assert node.command("run", "--api-listen", f"0.0.0.0:{node.api_port}") == 2
    assert "beyond loopback; set api_token_file" in capsys.readouterr().err


def test_a_running_nodes_home_is_locked(node, tmp_path, capsys):
    with node.home.locked():
        for words in ["run"], ["reset"], ["restore", tmp_path / "backup.db"]:
            assert node.command(*words) == 2
            assert f"in use by another node (process {os.getpid()})" in capsys.readouterr().err


WRITER = """
import pathlib, sys
from refundnet.server.storage import SqliteStore, StorageError
store = SqliteStore(pathlib.Path(sys.argv[1]), b"n", b"k")
for number in range(30):
    try:
        store.commit([("t", bytes([number]), b"")])
        print("acknowledged")
    except StorageError as error:
        print(error)
"""


def test_one_failed_sync_is_never_retried_or_acknowledged(tmp_path):
    if not shutil.which("strace") or subprocess.run(["strace", "-o/dev/null", "true"]).returncode:
        pytest.skip("strace, which makes the sync fail, does not work here")
    failing = ["strace", "-o/dev/null", "-einject=fsync,fdatasync:error=EIO:when=20"]
    lines = subprocess.check_output([*failing, sys.executable, "-c", WRITER, tmp_path / "n.db"], text=True)
    before, _, after = lines.partition("storage failed")
    assert "acknowledged" in before and "SQLITE_IOERR_FSYNC" in after and "acknowledged" not in after


def test_any_fault_before_it_serves_is_a_failed_start(node, capsys):
    node.home.data_dir.mkdir(exist_ok=True)
    node.home.database_file.mkdir()
    assert node.command("run") == 2
    assert str(node.home.database_file) in capsys.readouterr().err


@pytest.mark.long
def test_it_goes_on_and_can_be_stopped_while_nobody_reads_its_log(node):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, b"\n")
    os.set_blocking(writing, True)
    run = [sys.executable, "-m", "refundnet", "node", "run", "--home", node.home.path]
    with subprocess.Popen(run, stderr=writing) as process, open(reading), open(writing):  # noqa: PTH123
        try:
            wait_until(lambda: (found := probe(node.api_port)) and found.ready)
            assert approve(node.api, Key.generate(), "unread").accepted
            process.terminate()
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit a process that is running")
def test_it_outlives_exhausted_descriptors_and_says_so_once(node):
    with node.running(), ExitStack() as held:
        process = psutil.Process(node.process.pid)
        process.rlimit(psutil.RLIMIT_NOFILE, (process.num_fds() + 10,) * 2)
        for _ in range(30):
            held.enter_context(socket.create_connection(("127.0.0.1", node.api_port)))
        node.wait_for("cannot accept connections; raise the limit on open files")
        # Long enough for each of the node's periodic tasks to meet the shortage.
        with pytest.raises(subprocess.TimeoutExpired):
            node.process.wait(8)
        held.close()
        assert approve(node.api, Key.generate(), "afterwards").accepted
    assert len([line for line in node.events() if line["level"] == "error"]) == 1
