from itertools import count

from refundnet_protocol.gossip.fair_queue import FairQueue
from refundnet_protocol.gossip.pool import LOCAL
from refundnet_protocol.ledger.machine import Standing
from tests.consensus.dags import make_block
from tests.consensus.lone import GENESIS, Lone
from tests.consensus.nets import make_operation


class Line:
    def __init__(self):
        self.queue, self.numbers = FairQueue(), count()

    def push(self, flow, signer, connection=None, weight=1, times=1):
        for _ in range(times):
            item = (flow, signer, next(self.numbers))
            self.queue.push(item, flow, weight, signer, connection)
        return item

    def take(self, most=512, most_per_signer=256):
        taken = []
        for item in self.queue.in_turn(most, most_per_signer):
            self.queue.remove(item, item[0])
            taken.append(item)
        return taken


def test_one_signer_on_many_connections_fills_half_a_block_and_is_passed():
    line = Line()
    for connection in range(40):
        line.push("client", b"greedy", connection, weight=256)
    assert [item[2] for item in line.take()] == [0]
    honest = line.push("client", b"honest", "own")
    assert line.take() == [honest, ("client", b"greedy", 1)]


def test_many_keys_on_one_connection_are_passed():
    line = Line()
    for key in range(2000):
        line.push("client", b"%d" % key, "greedy")
    assert len(line.take()) == 512
    assert line.push("client", b"honest", "own") in line.take()[:2]


def test_a_client_with_many_keys_and_connections_is_passed_by_another():
    line = Line()
    for key in range(2000):
        line.push("greedy", b"%d" % key, key)
    line.take()
    assert line.push("honest", b"honest") in line.take()[:2]


def test_flows_share_by_weight_so_neither_heavy_nor_light_work_starves():
    line = Line()
    for key in range(3000):
        line.push("light", b"%d" % key)
    for key in range(30):
        line.push("heavy", b"h%d" % key, weight=256)
    flows = [item[0] for _ in range(10) for item in line.take()]
    assert flows.count("heavy") >= 9
    assert abs(flows.count("light") - 256 * flows.count("heavy")) <= 256


def test_what_leaves_out_of_turn_is_forgotten_and_the_rest_keep_their_order():
    line = Line()
    kept = [line.push("peer", b"kept", weight=weight) for weight in (9, 1, 5)]
    for key in range(1000):
        line.queue.remove(line.push("peer", b"%d" % key), "peer")
    [flow] = line.queue._flows.values()
    assert len(flow._heap) + len(flow._finishes) < 100
    assert list(flow._items.values()) == kept
    assert line.take() == kept
    assert not line.queue


def test_a_flow_that_its_signers_limit_holds_back_saves_up_no_turns():
    line = Line()
    for flow in "ab":
        line.push(flow, b"one key", weight=64, times=300)
    for key in range(2000):
        line.push("c", b"c%d" % key, weight=64)
    for _ in range(100):
        line.take()
    for item in [item for flow in "ab" for item in line.queue._flows[flow].tickets][1:-1]:
        line.queue.remove(item, item[0])
    for key in range(400):
        line.push("ab"[key % 2], b"%d" % key, weight=64)
    assert line.push("honest", b"honest") in line.take() + line.take() + line.take()


def test_a_block_grows_only_with_those_of_the_other_validators():
    node = Lone()
    pool, batch = node.parts.pool, make_operation(GENESIS, actions=256)
    for key in range(30):
        pool.add(batch._replace(id=b"%d" % key, signer=b"%d" % key), LOCAL, Standing.READY)
    assert len(pool.take(99, 10**6)) == 2
    block = make_block(node.parts.committee, 1, 1, [], [batch])
    pool.note_block(block)
    assert len(pool.take(99, 10**6)) == 3
    pool.note_commit([block], [])
    assert len(pool.take(99, 10**6)) == 2


def test_a_signer_cannot_hold_up_a_shared_flow_by_using_its_limit_in_another():
    line = Line()
    heavy = line.push("shared", b"greedy", weight=256)
    line.push("a", b"greedy", times=3000)
    for key in range(6000):
        line.push("c", b"%d" % key)
    assert heavy in [item for _ in range(3) for item in line.take(768)]
