"""Against OpenSSH's own agent, which each test starts for itself."""

import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from refundnet import Key, SignerError, SshAgentKey
from refundnet_protocol.limits import MAX_OPERATION_BYTES
from refundnet_protocol.signatures import verify
from tests.fixtures import make_trade, wait_until
from tests.manual import examples

pytestmark = pytest.mark.skipif(not shutil.which("ssh-agent"), reason="needs OpenSSH's ssh-agent")


@pytest.fixture
def held(monkeypatch):
    """The agent's one Ed25519 key. It also holds a key of another type."""
    # A socket's path must be short, which that of `tmp_path` is not.
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder) / "agent"
        monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
        with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
            try:
                wait_until(socket.exists)
                for kind in ("ecdsa", "ed25519"):
                    file = Path(folder) / kind
                    subprocess.run(
                        ["ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "a@b", "-f", file], check=True
                    )
                    subprocess.run(["ssh-add", "-q", file], check=True)
                    file.unlink()
                (key,) = SshAgentKey.list()
                yield key
            finally:
                agent.terminate()


def test_a_client_trades_and_refunds_with_a_key_that_it_never_holds(held, shared_solo, bob):
    shop = shared_solo.client(held)
    assert shop.refund(make_trade(bob, shop), "5", idempotency_key="r").signer == held.id
    largest = bytes(MAX_OPERATION_BYTES)
    assert held.comment == "a@b" and verify(held.public, largest, held.sign(largest))


def test_the_manuals_commands_move_an_account_into_the_agent(held, shared_solo, cli, monkeypatch):
    monkeypatch.setenv("REFUNDNET_NODE", shared_solo.url)
    cli("key", "new", "shop"), cli("key", "new", "till")
    for line in examples("accounts.md").replace("$ID", held.id).splitlines():
        ran = cli(*shlex.split(line, comments=True)[1:])
        assert ran.status == 0, (line, ran)
    assert cli("key", "account", "shop", "--json").json["owner"] == held.id


def test_each_failure_names_its_cause(held, monkeypatch, tmp_path):
    with pytest.raises(SignerError, match="lacks the key"):
        SshAgentKey(Key.generate().id).sign(b"message")
    with pytest.raises(SignerError, match="no answer from an ssh-agent"):
        SshAgentKey(held.id, tmp_path / "absent").sign(b"message")
    monkeypatch.delenv("SSH_AUTH_SOCK")
    with pytest.raises(SignerError, match="SSH_AUTH_SOCK is not set"):
        SshAgentKey.list()
