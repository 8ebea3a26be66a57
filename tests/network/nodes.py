"""Nodes that are made and run as an operator does it, with `refundnet node init` and `refundnet node run`."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx

from refundnet import Key
from refundnet.cli import main
from refundnet.files.genesis import save_genesis
from refundnet.server.home import Home
from refundnet_protocol.genesis import GENESIS_FORMAT, genesis_from_dict
from refundnet_protocol.versions import NEWEST_VERSION
from tests.fixtures import PATIENCE_S, wait_until


def found_alone(folder, name="alone", passphrase=None, **policy):
    """The genesis file and the key file of a network with one validator."""
    key = Key.generate()
    key.save(folder / f"{name}.key", passphrase)
    policy = {"assets": {"credit": {"decimals": 2}}, **policy}
    validators = [{"name": name, "key": key.id}]
    genesis = genesis_from_dict(
        {
            "format": GENESIS_FORMAT,
            "protocol_version": NEWEST_VERSION,
            "name": name,
            "policy": policy,
            "validators": validators,
        }
    )
    save_genesis(folder / f"{name}.json", genesis)
    return folder / f"{name}.json", folder / f"{name}.key"


class Operated:
    def __init__(self, folder, ports, number, genesis, *options):
        self.home = Home(folder / f"home{number}")
        self.log_file = folder / f"node{number}.log"
        self.api_port = ports.api(number)
        self.api, self.p2p = f"http://127.0.0.1:{self.api_port}", f"127.0.0.1:{ports.p2p(number)}"
        self.process = None
        listens = ["--api-listen", f"127.0.0.1:{self.api_port}", "--p2p-listen", self.p2p]
        assert self.command("init", "--genesis", genesis, *listens, *options) == 0

    def command(self, *words):
        return main(["node", *map(str, words), "--home", str(self.home.path)])

    def launch(self, *flags, under=(), **environment):
        run = [
            sys.executable,
            "-m",
            "refundnet",
            "node",
            "run",
            "--home",
            self.home.path,
            "--log-format",
            "json",
        ]
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [*under, *run, *flags],
                stdin=subprocess.DEVNULL,
                stderr=log,
                env={**os.environ, **environment},
                start_new_session=True,
            )

    @contextmanager
    def running(self, *flags, until="ready", **options):
        self.launch(*flags, **options)
        try:
            self.wait_for(until)
            yield self
        finally:
            self.kill()

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def wait_for(self, event, words=""):
        def logged():
            has_ended = self.process.poll() is not None
            found = any(line["event"] == event and words in str(line) for line in self.events())
            assert found or not has_ended, self.log_file.read_text()
            return found

        wait_until(logged)

    def events(self):
        lines = self.log_file.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if not line.startswith("error: ")]

    def ending(self):
        """Its exit status, and its last line."""
        return self.process.wait(PATIENCE_S), self.log_file.read_text().splitlines()[-1]


def answer(url, **options):
    return httpx.get(url, timeout=PATIENCE_S, trust_env=False, **{"verify": False, **options})


def listening(port):
    return socket.create_server(("127.0.0.1", port))
