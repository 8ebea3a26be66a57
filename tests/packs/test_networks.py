"""Packs from several nodes, across changes of validators, and after pruning, in the simulator."""

import pytest

from refundnet.packs import FalsePack, making, verify_pack
from refundnet_protocol.consensus import archive
from refundnet_protocol.proofs import decode_proof, encode_proof
from tests.consensus.nets import OFTEN, Net
from tests.packs.stories import members_of, resealed


def pack_from(net, node, operation, quick=False):
    entries = net.replica(node).ledger.receipts(operation.id)

    def proof():
        return making.prove(net.genesis, net.store(node), entries, quick=quick)

    net.wait(proof)
    return making.make_pack(net.genesis, entries, [], proof())


def test_every_node_gives_the_same_bytes_though_their_certificates_differ():
    net = Net(followers=1)
    operations = [net.decide(node) for node in range(4)]
    net.wipe(4)
    net.wait(lambda: net.judged(operations[-1]))
    assert any(len({pack_from(net, node, each, quick=True) for node in range(5)}) > 1 for each in operations)
    for operation in operations:
        (pack,) = {pack_from(net, node, operation) for node in range(5)}
        assert len(verify_pack(pack, net.genesis).signers) == 3

    members = members_of(pack)
    proof = decode_proof(members["proof.msgpack"])
    certificate = proof.attestation.certificate
    shuffled = proof.attestation._replace(certificate=certificate._replace(votes=certificate.votes[::-1]))
    members["proof.msgpack"] = encode_proof(proof._replace(attestation=shuffled))
    with pytest.raises(FalsePack, match="votes are out of order"):
        verify_pack(resealed(members), net.genesis)


def test_a_pruned_node_proves_an_old_receipt_after_every_first_validator_has_gone():
    net = Net(1, followers=2, policy=OFTEN, keep_ms=0)
    operation = net.decide(0)
    early = pack_from(net, 0, operation)
    net.change([1], through=1)
    net.change([2], through=1)
    changed_at = net.status(2).height
    net.wait(lambda: archive.pruned_height(net.store(2)) > changed_at, 120_000)
    late = pack_from(net, 2, operation)
    assert [verify_pack(pack, net.genesis).dag for pack in (early, late)] == [0, 2]
    differing = {name for name, data in members_of(late).items() if data != members_of(early)[name]}
    assert differing == {"manifest.json", "proof.msgpack"}
