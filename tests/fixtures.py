"""Fixtures that several folders of tests share: a real network, a node in this process, and the commands."""

import json
import socket
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from typing import NamedTuple

import pytest

from refundnet import Key
from refundnet_protocol.versions import NEWEST_VERSION

PATIENCE_S = 120
TESTNET_BOUND = "1000"
TESTNET_POLICY = {"panel_timeout": "20s"}

_references = count()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def make_trade(payer, payee, amount="100", **terms):
    """A recorded trade between two clients, under a new reference."""
    terms = {"asset": "credit", "reference": f"order-{next(_references)}", **terms}
    return payer.accept(payee.offer(payer=payer.id, amount=amount, **terms))


@pytest.fixture(scope="session")
def testnet():
    """Four validators on real processes, shared by a worker's tests. Use new keys, and break nothing."""
    from refundnet_testnet.network import Plan, running

    with running(Plan(bound=TESTNET_BOUND, policy=TESTNET_POLICY, direct=True)) as network:
        yield network


class Solo:
    """One validator in a thread of this process: the real runtime, SQLite and HTTP server, with no peers.

    With `absent` validators that never come, it has no quorum, and every operation stays pending.
    """

    def __init__(
        self, directory, policy=None, bound=None, balances=None, absent=0, protocol_version=NEWEST_VERSION
    ):
        from refundnet.files.genesis import save_genesis
        from refundnet_protocol.genesis import GENESIS_FORMAT, genesis_from_dict

        self.key, self.issuer = Key.generate(), Key.generate()
        self.arbiters = [Key.generate() for _ in range(8 if "appeal_window" in (policy or {}) else 5)]
        policy = {"arbiters": [key.id for key in self.arbiters], **(policy or {})}
        credit = {"decimals": 2, "issuer": self.issuer.id, **({"bound": bound} if bound else {})}
        assets = policy.get("assets", {})
        policy["assets"] = {**assets, "credit": {**credit, **assets.get("credit", {})}}
        validators = [self.key, *(Key.generate() for _ in range(absent))]
        self.genesis = genesis_from_dict(
            {
                "format": GENESIS_FORMAT,
                "protocol_version": protocol_version,
                "name": "solo",
                "validators": [{"name": f"node{at}", "key": key.id} for at, key in enumerate(validators)],
                "policy": policy,
                "balances": [
                    {"agent": agent, "asset": "credit", "amount": amount}
                    for agent, amount in (balances or {}).items()
                ],
            }
        )
        self.directory = directory
        self.genesis_file = directory / "genesis.json"
        save_genesis(self.genesis_file, self.genesis)
        self._clients = ExitStack()
        self._port = 0
        self.start()

    def start(self):
        """After `stop`, it comes back on the same port with the same data."""
        import trio

        listening = socket.create_server(("127.0.0.1", self._port))
        self._port = listening.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        started, self._ended = Future(), Future()

        def run():
            try:
                with listening:
                    self._ended.set_result(trio.run(self._serve, listening, started))
            except BaseException as error:
                (self._ended if started.done() else started).set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        started.result(PATIENCE_S)

    def stop(self):
        """Raises what stopped the node, if that was a fault."""
        if not self._ended.done():
            self.call(lambda service: (service.stop(), self._stopping.set()))
        self._ended.result(PATIENCE_S)

    def close(self):
        self._clients.close()
        self.stop()

    def client(self, key=None, **options):
        """A client with this key, or with a new one."""
        from refundnet import Client

        options = {"timeout": PATIENCE_S, **options}
        return self._clients.enter_context(Client(self.url, key or Key.generate(), **options))

    def call(self, function):
        """Run `function(service)` on the node's event loop."""
        import trio

        return trio.from_thread.run_sync(function, self._service, trio_token=self._token)

    @contextmanager
    def stalled(self):
        """Inside the block it takes operations and proposes none, so each stays pending."""
        self._runtime._replica._propose = lambda now_ms: None
        try:
            yield
        finally:
            del self._runtime._replica._propose
            self._token.run_sync_soon(self._runtime.enqueue, [])

    async def _serve(self, listening, started):
        import trio

        from refundnet import dashboard
        from refundnet.api import create_app
        from refundnet.server.runtime import Runtime
        from refundnet.server.service import Service
        from refundnet.server.storage import SqliteStore
        from refundnet.web.http import HttpServer

        with closing(SqliteStore(self.directory / "node.db", self.genesis.network, self.key.public)) as store:
            runtime = self._runtime = Runtime(self.genesis, self.key, store)
            self._service, self._stopping = Service(runtime), trio.Event()
            self._token = trio.lowlevel.current_trio_token()
            server = HttpServer(create_app(self._service, dashboard.ROUTERS))
            async with trio.open_nursery() as nursery:
                nursery.start_soon(runtime.run, None)
                if len(self.genesis.validators) == 1:
                    assert await self._service.wait_for_height(self._service.ledger.height + 1, PATIENCE_S)
                started.set_result(None)
                await server.run(listening, self._stopping)
                nursery.cancel_scope.cancel()


@pytest.fixture
def start_solo(tmp_path_factory):
    """`start_solo(policy={...}, bound="100", balances={did: "50"})` gives a `Solo` for this test."""
    with ExitStack() as nodes:
        yield lambda **options: nodes.enter_context(closing(Solo(tmp_path_factory.mktemp("solo"), **options)))


@pytest.fixture
def solo(start_solo):
    """A `Solo` with the default policy and a bound of 100 credit."""
    return start_solo(bound="100")


@pytest.fixture(scope="module")
def shared_solo(tmp_path_factory):
    """The same, for all of a module's tests. Use new keys."""
    with closing(Solo(tmp_path_factory.mktemp("solo"), bound="100")) as node:
        yield node


@pytest.fixture
def alice(shared_solo):
    return shared_solo.client()


@pytest.fixture
def bob(shared_solo):
    return shared_solo.client()


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """`cli("key", "new", "alice")` runs a command in this process, in `tmp_path`, with a keyring there."""
    from refundnet.cli import main

    for name in ("NODE", "KEY", "TOKEN", "CA_FILE", "DEBUG", "GENESIS"):
        monkeypatch.delenv(f"REFUNDNET_{name}", raising=False)
    monkeypatch.setenv("REFUNDNET_KEYS", str(tmp_path / "keys"))
    monkeypatch.chdir(tmp_path)

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Ran(status, *capsys.readouterr())

    return run
