"""A network whose operators follow the runbook, each with the release that it has installed."""

import json
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.fixtures import PATIENCE_S, wait_until
from tests.network.nodes import Operated, answer

VALIDATORS = ("ann", "ben", "cai", "dev")
ARBITERS = ("arbiter0", "arbiter1", "arbiter2")
AGENTS = ("shop", "halted", "buyer", "giver")
BOUND = 1000
_POLICY = "snapshot_heights = 32\n"
_OLD_AGENTS = Path(__file__).with_name("old_agents.py")
# Ann keeps every block, for audits. Ben keeps as few as he can, so that he can serve only a snapshot.
_FLAGS = {"ann": ("--archive",), "ben": ("--keep-history", "0s")}


class Node(Operated):
    def __init__(self, market, release, name, number, *options):
        self.release, self.name, self.flags = release, name, _FLAGS.get(name, ())
        super().__init__(market.folder, market.ports, number, market.genesis, *options)

    def command(self, *words):
        self.release.run("node", *words, "--home", self.home.path)
        return 0

    def start(self, *flags):
        self.launch(*self.flags, *flags, **self.release.variables)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) == 0, self.log_file.read_text()

    def is_ready(self):
        assert self.process.poll() is None, self.log_file.read_text()
        try:
            return answer(f"{self.api}/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def install(self, release):
        """The runbook's steps for one node, to a newer release or back."""
        backup = self.home.path / "before-upgrade.db"
        backup.unlink(missing_ok=True)
        self.command("backup", "--out", backup)
        self.stop()
        self.release = release
        self.start()
        wait_until(self.is_ready)

    def rejoin_empty(self, *flags):
        """The runbook's steps for damaged data."""
        self.stop()
        self.command("reset")
        self.start(*flags)
        wait_until(self.is_ready)

    def propose(self, *words, key):
        signed = ("--as", self.home.key_file, "-k", key, "--node", self.api)
        return self.release.attempt("member", "propose", *words, *signed, "--json")

    def get(self, path, **query):
        return answer(self.api + path, params=query).raise_for_status().json()

    def status(self):
        return self.get("/v1/status")

    def log(self):
        """Every entry, as this node shows it."""
        entries, query = [], {}
        while True:
            page = self.get("/v1/entries", **query)
            entries += [each["receipt"] or each["notice"] for each in page["items"]]
            if page["next"] is None:
                return entries
            query = {"after": page["next"]}

    def logged(self, event):
        return [line for line in self.events() if line["event"] == event]


class Market:
    def __init__(self, release, folder, ports):
        self.folder, self.ports, self._founder = folder, ports, release
        self.genesis = folder / "genesis.toml"
        self.ids = json.loads(self._run_agents("keys", *VALIDATORS, *ARBITERS, *AGENTS))
        (folder / "policy.toml").write_text(_POLICY)
        words = ["--name", "market", "--bound", BOUND, "--policy", folder / "policy.toml"]
        for number, name in enumerate(VALIDATORS):
            words += ["--validator", f"{name}={self.ids[name]}@127.0.0.1:{ports.p2p(number)}"]
        for name in ARBITERS:
            words += ["--arbiter", self.ids[name]]
        for name in ("buyer", "giver"):
            words += ["--balance", f"{self.ids[name]}=1000"]
        release.run("genesis", "create", *words, "--out", self.genesis)
        self.validators = [
            Node(self, release, name, number, "--key", self.key_file(name))
            for number, name in enumerate(VALIDATORS)
        ]
        self._followers = []

    def key_file(self, name):
        return self.folder / f"{name}.key"

    def start(self):
        for node in self.validators:
            node.start()
        self.wait_ready()

    def wait_ready(self):
        wait_until(lambda: all(node.is_ready() for node in self.validators))

    def follow(self, release, peer):
        """A new node that hears only this peer."""
        node = Node(self, release, "follower", len(VALIDATORS), "--peer", peer.p2p)
        self._followers.append(node)
        node.start("--no-discover")
        wait_until(node.is_ready)
        return node

    def kill(self):
        for node in (*self.validators, *self._followers):
            if node.process:
                node.kill()

    def leave_stories(self):
        return json.loads(self._run_agents("stories", self.validators[0].api))

    @contextmanager
    def agents(self, task, nodes):
        """Agents of release 1 at work through these nodes. See `old_agents.py`."""
        output = self.folder / f"{task}.jsonl"
        apis = [node.api for node in nodes]
        with self._founder.program(_OLD_AGENTS, task, self.folder, *apis, output=output) as process:
            agents = Agents(process, output)
            agents.wait_for_more()
            yield agents

    def _run_agents(self, task, *words):
        output = self.folder / f"{task}.json"
        with self._founder.program(_OLD_AGENTS, task, self.folder, *words, output=output):
            pass
        return output.read_text()


class Agents:
    def __init__(self, process, output):
        self._process, self._output = process, output

    def lines(self):
        return [json.loads(line) for line in self._output.read_text().split("\n")[:-1]]

    def wait_for_more(self):
        """Until they have done enough that some of it must have begun after this call."""
        wanted = len(self.lines()) + 20

        def have_done_more():
            assert self._process.poll() is None
            return len(self.lines()) >= wanted

        wait_until(have_done_more)
