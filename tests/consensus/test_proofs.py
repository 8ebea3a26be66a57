import pytest

from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.log import load_entry
from refundnet_protocol.proofs import build_proof, decode_proof, encode_proof, verify_proof
from refundnet_testnet.sim.cluster import make_genesis
from refundnet_testnet.sim.disk import Disk
from tests.consensus.nets import POLICY, Net


class Story:
    def __init__(self, validators=4):
        self.net = net = Net(validators, followers=1)
        operation = net.submit(0, actions=5)
        self.net.wait(lambda: net.judged(operation))
        ledger = net.replica(0).ledger
        self.height = ledger.judged(operation.id).height
        self.leaves = ledger.encoded_entries_at(self.height)
        net.wait(lambda: self.proof(0))

    def proof(self, index, node=0):
        sequence = load_entry(self.leaves[index]).sequence
        return build_proof(self.net.genesis, self.net.machines[node].disk.store, [sequence])


@pytest.fixture(scope="module")
def story():
    return Story()


def test_each_receipt_has_a_small_proof_that_proves_no_other(story):
    for index, leaf in enumerate(story.leaves):
        encoded = encode_proof(story.proof(index))
        assert len(encoded) < 1000
        assert (
            verify_proof(story.net.genesis, [leaf], decode_proof(encoded)).checkpoint.height == story.height
        )
        with pytest.raises(Malformed, match=r"not in the log|Merkle path"):
            verify_proof(story.net.genesis, [story.leaves[index - 1]], decode_proof(encoded))


def test_a_proof_with_any_byte_changed_is_refused(story):
    encoded = encode_proof(story.proof(4))
    for at in range(len(encoded)):
        changed = encoded[:at] + bytes([encoded[at] ^ 1]) + encoded[at + 1 :]
        with pytest.raises(Malformed):
            verify_proof(story.net.genesis, story.leaves[4:], decode_proof(changed))


def test_a_proof_is_of_one_network_even_if_another_has_the_same_validators(story):
    with pytest.raises(Malformed, match="for this network"):
        verify_proof(make_genesis(4, POLICY._replace(panel_size=1)), story.leaves[:1], story.proof(0))


@pytest.mark.parametrize("validators", [1, 4])
def test_a_proof_stays_the_same_and_a_node_that_caught_up_can_give_one(validators):
    story = Story(validators)
    net, first = story.net, story.proof(2)
    net.decide(0)
    for machine in net.machines:
        machine.crash()
    net.machines[-1].disk = Disk()
    net.start()
    net.decide(0)
    assert story.proof(2) == first
    assert (
        verify_proof(net.genesis, story.leaves[2:3], story.proof(2, node=-1)).checkpoint.height
        == story.height
    )


def test_there_is_no_proof_of_a_height_that_is_not_certified():
    net = Net(1)
    net.replica(0).parts.certifier.certify = lambda retired: None
    net.decide(0)
    assert build_proof(net.genesis, net.machines[0].disk.store, [0]) is None
    for sequences in ([], [1], [-1, 0]):
        with pytest.raises(ValueError, match="entries"):
            build_proof(net.genesis, net.machines[0].disk.store, sequences)
