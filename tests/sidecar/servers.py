"""An agent's server, in this process or as the real command, and a receiver of its webhooks."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

import httpx
import trio

from refundnet import EncryptionKey, Key
from refundnet.sidecar.app import create_app
from refundnet.sidecar.calls import SidecarClient
from refundnet.web.http import HttpServer
from tests.fixtures import PATIENCE_S

TOKEN = "t" * 32
_keys = count()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Api(httpx.Client):
    def __init__(self, url, token, agent):
        headers = {"authorization": f"Bearer {token}"}
        super().__init__(base_url=url, headers=headers, timeout=PATIENCE_S, trust_env=False, verify=False)
        self.id = agent

    def act(self, path, key=None, /, **fields):
        return self.post(path, json=fields, headers={"idempotency-key": key or f"key-{next(_keys)}"})

    def do(self, path, /, **fields):
        return self._json(self.act(path, **fields))

    def read(self, path, /, **query):
        return self._json(self.get(path, params=query))

    def sell(self, amount="100", **terms):
        sale = {"asset": "credit", "reference": f"sale-{next(_keys)}", "paying_address": "pi_1", **terms}
        return self.do("/sales", amount=amount, **sale)["id"]

    def _json(self, answer):
        assert answer.status_code == 200, answer.text
        return answer.json()


@contextmanager
def in_process(solo, key=None, **options):
    """The API alone, with no agent's loop to claim behind a test's back."""
    options = {"timeout": PATIENCE_S, "genesis": solo.genesis, **options}
    stop = threading.Event()

    async def serve():
        stopping = trio.Event()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(HttpServer(create_app(client, TOKEN)).run, listening, stopping)
            await trio.to_thread.run_sync(stop.wait)
            stopping.set()

    with (
        SidecarClient(solo.url, key or Key.generate(), **options) as client,
        socket.create_server(("127.0.0.1", 0)) as listening,
    ):
        client.encryption_keys = [EncryptionKey.generate()]
        url = f"http://127.0.0.1:{listening.getsockname()[1]}"
        thread = threading.Thread(target=trio.run, args=[serve], daemon=True)
        thread.start()
        try:
            with Api(url, TOKEN, client.id) as api:
                yield api
        finally:
            stop.set()
            thread.join()


def environment(solo, folder):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("REFUNDNET_")}
    return kept | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "REFUNDNET_NODE": solo.url,
        "REFUNDNET_GENESIS": str(solo.genesis_file),
        "REFUNDNET_KEYS": str(folder / "keys"),
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def command(solo, folder, name, *options, signer=None):
    """`refundnet agent serve`. Its log is NAME.log, and its folder NAME."""
    words = ["agent", "serve", "--as", signer or name, "--dir", name, "--listen", f"127.0.0.1:{free_port()}"]
    with (
        (folder / f"{name}.log").open("a") as log,
        subprocess.Popen(
            [sys.executable, "-m", "refundnet", *words, "--json", *options],
            cwd=folder,
            env=environment(solo, folder),
            stdout=subprocess.PIPE,
            stderr=log,
        ) as process,
    ):
        try:
            line = process.stdout.readline()
            assert line, (folder / f"{name}.log").read_text()
            facts = json.loads(line)
            with Api(facts["url"], (folder / facts["token_file"]).read_text().strip(), facts["agent"]) as api:
                api.process, api.facts = process, facts
                yield api
        finally:
            process.kill()


@contextmanager
def receiver():
    """`heard` has each request's body and headers. `answer(message)` gives the status."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            server.heard.append((body, dict(self.headers)))
            self.send_response(server.answer(json.loads(body)))
            self.send_header("location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.answer = [], lambda message: 204
        server.url = f"http://127.0.0.1:{server.server_port}/events"
        server.messages = lambda: [json.loads(body) for body, _ in server.heard]
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
