"""`node restore --lost-quorum`, from a real backup file to validators that sign again."""

from contextlib import closing

from refundnet.files.keys import Key
from refundnet.server.home import create_home
from refundnet.server.settings import Settings
from refundnet.server.storage import SqliteStore
from refundnet_protocol.schema import MAX_INT
from refundnet_testnet.sim.disk import Disk
from tests.consensus.nets import Net


def test_a_survivors_backup_brings_back_two_validators_of_four(cli, tmp_path):
    net, backup = Net(), tmp_path / "backup.db"
    net.work(2)
    for node in (2, 3):
        net.machines[node].crash()
    net.clock.run_for(3000)
    with closing(SqliteStore(backup, net.genesis.network, net.machines[0].key.public)) as store:
        store.commit((table, *row) for table, rows in net.store(0).tables.items() for row in rows.items())

    for node in (2, 3):
        home = create_home(tmp_path / str(node), net.genesis, Key(net.machines[node].key.seed), Settings())
        assert cli("node", "restore", backup, "--lost-quorum", "--home", home.path).status == 0
        disk = Disk()
        with closing(SqliteStore.read_only(home.database_file)) as store:
            for table in store.tables():
                disk.store.apply((table, *row) for row in store.scan(table, b"", None, MAX_INT))
        net.restart(node, disk)
    net.decide(2)
