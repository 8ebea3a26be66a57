"""The ledger's part in sealed evidence."""

import pytest

from refundnet_protocol.durations import DAY_MS
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.ledger.cases import sealed
from refundnet_protocol.ledger.cases.actions import AddEvidence
from refundnet_protocol.ledger.cases.records import PIECE_BYTES, SEAL_BYTES, Decision, SealedFile
from refundnet_protocol.ledger.cases.sealed import NameReaders, PublishEncryptionKey, SealedKey, ShareEvidence
from tests.escrow.stories import dispute, funded, open_escrow, refusal
from tests.ledger.world import ARBITERS, agent, key_of, names

MIB = 1 << 20


def adding(case, plain_bytes):
    size_bytes = plain_bytes + SEAL_BYTES
    return AddEvidence(
        case, bytes(32), "", SealedFile(size_bytes, (bytes(32),) * -(-size_bytes // PIECE_BYTES))
    )


def sharing(case, item, reader, key=None, fill=b"x"):
    return ShareEvidence(case, item, SealedKey(agent(reader), key or agent(reader), fill * sealed.BOX_BYTES))


@pytest.fixture
def filed():
    world = funded()
    case = dispute(world, "buyer", open_escrow(world, mode="group", deposits={"a": 1, "b": 1}))
    for name in ("buyer", "seller", "a", "b", *ARBITERS):
        world.do(name, PublishEncryptionKey(agent(name)))
    return world, case, world.do("buyer", adding(case, 0)).sequence


def test_each_agent_has_an_allowance_that_no_other_can_use_up(filed):
    world, case, _ = filed
    for name, sizes in (("a", [2]), ("b", [1, 1]), ("seller", [8, 8, 4]), ("buyer", [8, 8, 4])):
        for size in sizes:
            assert world.do(name, adding(case, size * MIB)).verdict == "EVIDENCE_ADDED"
        assert refusal(world, name, adding(case, 1)) == "LIMIT_REACHED sealed_bytes"
        assert world.do(name, AddEvidence(case, bytes(32))).verdict == "EVIDENCE_ADDED"


def test_file_that_is_too_large_or_miscounted_is_malformed(filed):
    world, case, _ = filed
    miscounted = adding(case, 0)._replace(sealed=SealedFile(PIECE_BYTES + 1, (bytes(32),)))
    for action in (adding(case, 8 * MIB + 1), miscounted):
        with pytest.raises(Malformed):
            world.do("buyer", action)


def test_keys_are_sealed_only_by_and_for_readers_and_to_their_present_keys(filed):
    world, case, item = filed
    panel = names(world.case(case).panel)
    outsider = min(set(ARBITERS) - set(panel))
    readers = world.do("buyer", NameReaders(case)).detail.readers
    assert set(names(each.agent for each in readers)) == {"buyer", "seller", *panel}
    assert refusal(world, outsider, NameReaders(case)).startswith("NOT_A_PARTY")
    for stranger in (outsider, "a"):
        assert refusal(world, stranger, sharing(case, item, "seller")).startswith("NOT_A_PARTY")
        assert refusal(world, "buyer", sharing(case, item, stranger)) == "NOT_AUTHORIZED not_a_reader"
    assert refusal(world, "buyer", sharing(case, item + 1, "seller")).startswith("UNKNOWN_EVIDENCE")
    world.do("seller", PublishEncryptionKey(bytes(32)))
    assert refusal(world, "buyer", sharing(case, item, "seller")) == "NOT_AUTHORIZED not_a_reader"
    assert world.do("buyer", sharing(case, item, "seller", bytes(32))).verdict == "EVIDENCE_SHARED"


def test_replaced_arbiter_can_hand_a_file_on_and_a_false_box_displaces_nothing(filed):
    world, case, item = filed
    old = names(world.case(case).panel)[0]
    world.wait("3d")
    new = names(world.case(case).panel)[0]
    world.do(old, sharing(case, item, new, fill=b"t"))
    world.do("seller", sharing(case, item, new, fill=b"f"))
    assert sorted(each.box[:1] for each in sealed.sealed_for(world.state, item, agent(new)).values()) == [
        b"f",
        b"t",
    ]
    assert refusal(world, "buyer", sharing(case, item, old)) == "NOT_AUTHORIZED not_a_reader"


def test_file_is_kept_until_a_set_time_after_its_case_ends(filed):
    world, case, item = filed
    world.wait("1d")
    world.rule(case, Decision.REJECT)
    world.wait(30 * DAY_MS - 1)
    assert sealed.kept_file(world.state, item)
    world.wait(1)
    assert sealed.kept_file(world.state, item) is None
    assert refusal(world, "buyer", sharing(case, item, "seller")) == "CASE_CLOSED closed"


def test_arbiter_that_is_struck_from_the_policy_is_no_reader(filed):
    world, case, item = filed
    stolen = names(world.case(case).panel)[0]
    world.change(arbiters=[key_of(name).id for name in ARBITERS if name != stolen])
    assert stolen not in names(each.agent for each in world.do("buyer", NameReaders(case)).detail.readers)
    assert refusal(world, "buyer", sharing(case, item, stolen)) == "NOT_AUTHORIZED not_a_reader"
