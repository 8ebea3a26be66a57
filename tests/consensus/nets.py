"""Real replicas on the simulator's clock, for scripted stories."""

from itertools import count

from refundnet_protocol.consensus import archive
from refundnet_protocol.gossip.messages import decode_message
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.operation import Keyed, sign_operation
from refundnet_protocol.policy import Asset, Policy
from refundnet_testnet.sim.cluster import Cluster, make_genesis

POLICY = Policy(assets=(Asset("credit", 2),))
AGENT = SigningKey(bytes(32))
_numbers = count()


def make_operation(genesis, *, epoch=0, seen=0, actions=1, number=None):
    """A refund of no trade: consensus cares only that it gets a receipt."""
    number = next(_numbers) if number is None else number
    keyed = [Keyed(f"{number}-{at}", Refund(bytes(32), 1)) for at in range(actions)]
    return sign_operation(AGENT, genesis.network, nonce=bytes(16), epoch=epoch, seen=seen, actions=keyed)


class Net(Cluster):
    def __init__(self, validators=4, followers=0, policy=POLICY, start=True, **options):
        super().__init__(make_genesis(validators, policy), followers, **options)
        self.outputs = []
        for machine in self.machines:
            machine.observers.append(lambda machine, output: self.outputs.append((machine.index, output)))
        if start:
            self.start()
            self.wait_ready()

    def replica(self, node):
        return self.machines[node].replica

    def status(self, node):
        return self.replica(node).status(self.machines[node].wall_ms)

    def waits_for(self, node, operation):
        return self.replica(node).waits_for(operation.id, self.machines[node].wall_ms)

    @property
    def running(self):
        return [machine.index for machine in self.machines if machine.answers]

    def wait(self, condition, limit_ms=30_000):
        assert self.clock.run_until(condition, limit_ms), [self.status(node) for node in self.running]

    def wait_ready(self, nodes=None):
        self.wait(lambda: all(self.status(node).ready for node in nodes or self.running))

    def submit(self, node, **options):
        operation = make_operation(self.genesis, **options)
        assert self.machines[node].submit([operation]) == ["pending"]
        return operation

    def judged(self, operation, nodes=None):
        return all(self.replica(node).ledger.judged(operation.id) for node in nodes or self.running)

    def decide(self, node, nodes=None, limit_ms=30_000):
        operation = self.submit(node)
        self.wait(lambda: self.judged(operation, nodes), limit_ms)
        return operation

    def events(self, node):
        return [event.name for index, output in self.outputs if index == node for event in output.events]

    def sent(self, kind):
        messages = ((node, decode_message(frame)) for node, out in self.outputs for _, frame in out.sends)
        return [(node, message) for node, message in messages if isinstance(message, kind)]

    def blocks(self, node):
        store = self.machines[node].disk.store
        refs = [ref for ref, _ in archive.raw_blocks_from(store, 1)]
        return [archive.read_block(store, self.genesis.network, ref) for ref in refs]

    def carriers(self, node, operation):
        return [block.author for block in self.blocks(node) if operation in block.operations]

    def assert_sound(self):
        """One order everywhere, nobody dropped, and no validator with two blocks in a round."""
        stores = [machine.disk.store for machine in self.machines]
        height = min(archive.last_commit(store).height for store in stores)
        assert len({archive.read_commit(store, height).checkpoint for store in stores}) == 1
        assert not any(output.drops for _, output in self.outputs)
        writes = (write for _, output in self.outputs for write in output.writes)
        blocks = {key for table, key, _ in writes if table == archive.BLOCKS}
        assert len({key[:-32] for key in blocks}) == len(blocks)
