"""However many entries a case gathers, its end reads few of them, and its pack can still lack none."""

import pytest

from refundnet.packs import making
from refundnet.packs.container import FalsePack
from refundnet.packs.evidence import read_evidence
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases.actions import Settle
from refundnet_protocol.ledger.cases.disputes import Dispute
from refundnet_protocol.store import MemoryStore
from tests.ledger.world import World


class CountingStore(MemoryStore):
    history_rows_read = 0

    def scan(self, table, *bounds):
        rows = super().scan(table, *bounds)
        self.history_rows_read += len(rows) * (table == log.HISTORY.name)
        return rows


def haggle(world, case, count):
    for _ in range(count // 100):
        world.commit(world.sign("buyer", *[Settle(case, 1)] * 100))
        world.restart()


def test_the_deadline_that_ends_a_case_reads_less_than_a_page_of_its_history():
    world = World(store=CountingStore())
    case = world.do("buyer", Dispute(world.trade("buyer", "shop", 10))).detail.case
    haggle(world, case, 1000)
    world.store.history_rows_read = 0
    world.wait("365d")
    assert not world.case(case).is_open
    assert 0 < world.store.history_rows_read < 256


@pytest.mark.parametrize(("before", "after", "page_count"), [(600, 0, 0), (600, 100, 2), (0, 300, 1)])
def test_a_long_case_can_lack_no_entry_whichever_version_took_it(before, after, page_count):
    world = World(protocol_version=1)
    case = world.do("buyer", Dispute(world.trade("buyer", "shop", 10))).detail.case
    haggle(world, case, before)
    world.upgrade()
    haggle(world, case, after)
    (ended,) = world.wait("365d").entries
    assert ended.detail.history_page_count == page_count
    entries = making.case_entries(world.state, case, world.state.height)
    assert read_evidence(world.genesis, entries, []).kind == "case"
    for left_out in (entries[5], entries[280], entries[-2]):
        with pytest.raises(FalsePack, match="left out"):
            read_evidence(world.genesis, [each for each in entries if each is not left_out], [])
