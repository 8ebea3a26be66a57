"""Real replicas on the simulator's clock, for scripted stories."""

from itertools import count

from refundnet_protocol.consensus import archive
from refundnet_protocol.gossip.messages import decode_message
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.log import encode_entry
from refundnet_protocol.ledger.membership.changes import VoteForChange
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.ledger.refunds.gates import Refund
from refundnet_protocol.operation import Keyed, sign_operation
from refundnet_protocol.policy import Asset, Policy
from refundnet_protocol.proofs import build_proof, decode_proof, encode_proof, verify_proof
from refundnet_protocol.replica import KEEP_MS
from refundnet_protocol.replica.audit import is_state
from refundnet_protocol.seams import REAL
from refundnet_protocol.versions import NEWEST_VERSION
from refundnet_testnet.sim.cluster import Cluster, make_genesis, validator_at
from refundnet_testnet.sim.disk import Disk

POLICY = Policy(assets=(Asset("credit", 2),))
OFTEN = POLICY._replace(snapshot_heights=8)
AGENT = SigningKey(bytes(32))
_numbers = count()


def make_operation(genesis, *, epoch=0, seen=0, actions=1, number=None):
    """A refund of no trade: consensus cares only that it gets a receipt."""
    number = next(_numbers) if number is None else number
    keyed = [Keyed(f"{number}-{at}", Refund(bytes(32), 1)) for at in range(actions)]
    return sign_operation(AGENT, genesis.network, nonce=bytes(16), epoch=epoch, seen=seen, actions=keyed)


class Net(Cluster):
    def __init__(
        self,
        validators=4,
        followers=0,
        policy=POLICY,
        start=True,
        keep_ms=KEEP_MS,
        seams=REAL,
        version=NEWEST_VERSION,
        **options,
    ):
        super().__init__(make_genesis(validators, policy, version), followers, **options)
        self.outputs = []
        for machine in self.machines:
            machine.keep_ms, machine.seams = keep_ms, seams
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

    def work(self, operations, node=1):
        return [self.decide(node, [node]) for _ in range(operations)]

    def store(self, node):
        return self.machines[node].disk.store

    def restart(self, node, disk=None):
        machine = self.machines[node]
        machine.crash()
        machine.disk = disk or machine.disk
        machine.start()

    def wipe(self, node):
        self.restart(node, Disk())

    def vote(self, members, through):
        """Every validator votes that these nodes take over."""
        ledger = self.replica(through).ledger
        vote = VoteForChange(Change(ledger.state.charter.number, tuple(map(validator_at, members)), None))
        keys = {machine.key.public: machine.key for machine in self.machines}
        envelope = {"nonce": bytes(16), "epoch": ledger.epoch, "seen": 0}
        actions = [Keyed(f"vote-{next(_numbers)}", vote)]
        network = self.genesis.network
        self.machines[through].submit(
            [
                sign_operation(keys[each.key], network, actions=actions, **envelope)
                for each in ledger.state.validators
            ]
        )
        return ledger.state.dag + 1

    def change(self, members, through):
        dag = self.vote(members, through)
        self.wait(
            lambda: all(self.status(node).dag == dag and self.status(node).ready for node in self.running)
        )

    def prove(self, node, operations):
        """What a stranger with the genesis learns from this node's proof of their receipts."""
        receipts = [each for op in operations for each in self.replica(node).ledger.receipts(op.id)]
        sequences = [receipt.sequence for receipt in receipts]
        self.wait(lambda: build_proof(self.genesis, self.store(node), sequences))
        encoded = encode_proof(build_proof(self.genesis, self.store(node), sequences))
        verified = verify_proof(self.genesis, list(map(encode_entry, receipts)), decode_proof(encoded))
        assert list(verified.entries) == receipts
        return verified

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
        """One order and one state everywhere, nobody dropped, and no validator with two blocks in a round."""
        running = [machine.index for machine in self.machines if machine.replica]
        self.wait(lambda: len({self.status(node).height for node in running}) == 1)
        stores = list(map(self.store, running))
        assert len({archive.last_commit(store).checkpoint for store in stores}) == 1
        states = [
            {name: rows for name, rows in each.tables.items() if rows and is_state(name)} for each in stores
        ]
        assert all(state == states[0] for state in states)
        assert not any(output.drops for _, output in self.outputs)
        writes = (write for _, output in self.outputs for write in output.writes)
        blocks = {key for table, key, _ in writes if table == archive.BLOCKS}
        assert len({key[:-32] for key in blocks}) == len(blocks)
