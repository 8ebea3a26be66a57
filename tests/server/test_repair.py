"""When a repair is complete, what it salvages, and what it keeps. tests/network has it on running nodes."""

import threading
from contextlib import closing
from itertools import count

import pytest

from refundnet.files.keys import Key
from refundnet.server import repair as repairing
from refundnet.server.home import create_home, damaged_copies_in
from refundnet.server.repair import Repair, install
from refundnet.server.scrubbing import scrub
from refundnet.server.settings import Settings
from refundnet.server.storage import Damaged, SqliteStore
from refundnet_protocol.consensus.handovers import read_handovers
from refundnet_protocol.schema import MAX_INT
from refundnet_testnet.sim.cluster import node_key
from refundnet_testnet.sim.disk import Disk
from tests.consensus.nets import Net


def save(store, path, net, node):
    with closing(SqliteStore(path, net.genesis.network, node_key(node).public)) as saved:
        saved.commit((table, *row) for table, rows in store.tables.items() for row in rows.items())


def load(path):
    disk = Disk()
    with closing(SqliteStore.read_only(path)) as store:
        for table in store.tables():
            disk.store.apply((table, *row) for row in store.scan(table, b"", None, MAX_INT))
    return disk


class Patient:
    """A simulated machine whose data has become a real home's, and is repaired there."""

    def __init__(self, net, node, folder, ruined=False):
        self.net, self.node, self.machine = net, node, net.machines[node]
        self.machine.crash()
        self.home = create_home(folder / str(node), net.genesis, Key(self.machine.key.seed), Settings())
        save(net.store(node), self.home.database_file, net, node)
        if ruined:
            self.home.database_file.write_bytes(b"ruined" * 1000)
        self.repair = Repair(self.home, net.genesis, self.machine.key.public)

    def follow(self):
        with closing(
            SqliteStore(self.home.repair_file, self.net.genesis.network, self.machine.key.public)
        ) as new:
            self.repair.seed(new)
        self.machine.key = node_key(100 + self.node)
        self.net.restart(self.node, load(self.home.repair_file))

    def is_complete(self):
        return self.repair.is_complete(self.machine.status, self.net.clock.now_ms / 1000)

    def seal(self):
        dag, key = self.machine.status.dag, node_key(self.node)
        self.machine.crash()
        self.machine.key = key
        save(self.net.store(self.node), self.home.repair_file, self.net, self.node)
        self.repair.seal(SqliteStore(self.home.repair_file, self.net.genesis.network, key.public), dag)

    def rejoin(self):
        self.seal()
        install(self.home)
        self.net.restart(self.node, load(self.home.database_file))


@pytest.fixture
def net():
    net = Net()
    net.work(3)
    # Until every block has reached the others.
    net.clock.run_for(400)
    return net


@pytest.mark.parametrize("nodes", [[0], [0, 1], [0, 1, 2]], ids=len)
def test_validators_that_salvage_their_logs_all_sign_again_even_without_a_quorum_of_others(
    net, tmp_path, nodes
):
    patients = [Patient(net, node, tmp_path) for node in nodes]
    for patient in patients:
        patient.follow()
        assert not patient.is_complete()
    for patient in patients:
        net.wait(patient.is_complete)
        patient.rejoin()
    net.wait_ready()
    net.decide(0)
    assert "own_block_not_in_log" not in net.events(0)
    net.assert_sound()


def test_a_block_that_only_the_damaged_data_held_is_kept_since_a_quorum_may_need_it(net, tmp_path):
    net.machines[3].crash()
    net.decide(1)
    net.clock.run_for(1500)
    net.partition([0], [1, 2])
    net.submit(0)
    net.clock.run_for(5000)
    assert net.replica(0).parts.dag.vector[0] > net.replica(1).parts.dag.vector[0]
    patient = Patient(net, 0, tmp_path)
    net.heal([0], [1, 2])
    patient.follow()
    net.wait(patient.is_complete)
    patient.rejoin()
    net.decide(1)
    net.assert_sound()


def test_a_validator_whose_log_is_lost_waits_for_a_quorum_of_others_and_signs_nothing_twice(net, tmp_path):
    patient = Patient(net, 0, tmp_path, ruined=True)
    net.machines[1].crash()
    patient.follow()
    assert not net.clock.run_until(patient.is_complete, 20_000) and patient.machine.status.height
    net.machines[1].start()
    net.wait(patient.is_complete)
    patient.rejoin()
    net.wait_ready()
    net.assert_sound()


@pytest.mark.parametrize("ruined", [False, True])
def test_if_all_are_damaged_none_gives_up_its_data_or_begins_a_new_history(net, tmp_path, ruined):
    patients = [Patient(net, node, tmp_path, ruined) for node in range(4)]
    for patient in patients:
        patient.follow()
    assert not net.clock.run_until(lambda: any(patient.is_complete() for patient in patients), 15_000)
    assert {patient.machine.status.round for patient in patients} == {0}


def test_the_handovers_are_salvaged_and_say_who_is_alone(tmp_path):
    net = Net(1, followers=1)
    net.change([1], through=0)
    retired, lone = (Patient(net, node, tmp_path) for node in (0, 1))
    assert lone.repair.is_alone and not retired.repair.is_alone
    retired.follow()
    assert read_handovers(net.store(0)) == read_handovers(net.store(1)) != []


def test_a_power_cut_at_any_step_of_the_exchange_is_made_good_at_the_next_start(net, tmp_path, monkeypatch):
    patient, move = Patient(net, 0, tmp_path), repairing.move
    patient.follow()
    net.wait(patient.is_complete)
    patient.seal()
    home = patient.home
    old, new = home.database_file.read_bytes(), home.repaired_file.read_bytes()
    for moves in range(4):
        home.database_file.write_bytes(old)
        home.database_file.with_name("node.db-wal").write_bytes(b"old")
        home.damage_file.write_text("damaged")
        home.repaired_file.write_bytes(new)
        done = count()
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(repairing, "move", lambda *paths: 1 / (moves - next(done)) and move(*paths))  # noqa: B023
            install(home)
        aside = install(home)
        assert (home.database_file.read_bytes(), (aside / "node.db").read_bytes()) == (new, old)
        assert sorted(file.name for file in home.data_dir.iterdir() if file.is_file()) == ["node.db"]
    assert damaged_copies_in(home.data_dir)[1:] == [aside] and install(home) is None


def test_a_pass_in_the_background_finds_what_a_check_finds(tmp_path):
    path = tmp_path / "node.db"
    with closing(SqliteStore(path, b"n", b"k")) as store:
        store.commit(
            (f"t{row % 3}", b"key%d" % row, b"value" * (400 if row % 40 == 0 else 9)) for row in range(200)
        )
    sound, found = path.read_bytes(), 0

    def is_found(by):
        try:
            by()
        except Damaged:
            return True
        return False

    def check():
        with closing(SqliteStore.read_only(path)) as store:
            store.check()

    for at in [*range(4096 + 4, len(sound), 4096), *range(4096, len(sound), 397)]:
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        found += (by_check := is_found(check))
        assert is_found(lambda: scrub(path, threading.Event())) == by_check, at
    assert found > 30
