"""Which protocol versions a run goes through, and the stories of a switch and of an unknown action."""

from random import Random
from typing import Any, NamedTuple

from refundnet_protocol.encoding import pack, unpack
from refundnet_protocol.hashing import tagged
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.claims import Claim
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.operation import Keyed, Operation, read_operation
from refundnet_protocol.signatures import SIGNATURE_BYTES
from refundnet_protocol.upgrades import with_version
from refundnet_protocol.versions import NEWEST_VERSION, OLDEST_VERSION
from refundnet_testnet.workload.membership import vote
from refundnet_testnet.workload.stage import Stage, Story


class Versions(NamedTuple):
    """A network is founded at the first. If the last is another, its validators vote for that one."""

    first: int = NEWEST_VERSION
    last: int = NEWEST_VERSION

    @property
    def switches(self) -> bool:
        return self.first != self.last

    def __str__(self) -> str:
        return f"version {self.first}" + (f", then {self.last}" if self.switches else "")


NEWEST = Versions()


def draw_versions(seed: int) -> Versions:
    """Of five runs, about two are at the newest version, two switch to it, and one stays at an older one."""
    random = Random(f"versions {seed}")
    older = random.randrange(OLDEST_VERSION, NEWEST_VERSION)
    return random.choices((NEWEST, Versions(older, NEWEST_VERSION), Versions(older, older)), (2, 2, 1))[0]


def switch_version(stage: Stage, version: int, after_ms: int = 0) -> Story:
    """The validators vote for that version until it is in force. A driver begins this story."""
    yield from stage.pause(after_ms)
    while stage.rules.version != version:
        change = Change(stage.charter, with_version(stage.validators, version), None)
        yield from vote(stage, change, len(stage.validators))
        yield from stage.pause(500)


def unknown_actions(stage: Stage) -> Story:
    """A validator of a later release carries actions that the version in force lacks, beside one that it has.

    A node's API turns wrong fields away, so this story is only for drivers that have no API between.
    """
    while True:
        yield from stage.pause(stage.random.randrange(20_000))
        if not stage.rules.receipts_for_unknown_actions:
            continue
        (signer,), key = stage.agents(1), stage.unique()
        later_actions = (
            ("teleport", (signer.public, (1, None, "far"))),
            ("claim", (bytes(32), *range(20))),
            ("refund", ()),
        )
        name, fields = stage.random.choice(later_actions)
        yield from stage.send(_with_row(stage, signer, (key, name, fields)))
        # The refusal must have left its key free.
        yield from stage.do(signer, Keyed(key, Claim(bytes(32))))


def _with_row(stage: Stage, signer: SigningKey, row: tuple[str, str, Any]) -> Operation:
    """An operation with this row first, which `sign_operation` would refuse to sign."""
    *header, rows = unpack(stage.sign(signer, Claim(bytes(32))).raw[:-SIGNATURE_BYTES])
    body = pack((*header, (row, *rows)))
    raw = body + signer.sign(tagged(b"operation/1", body))
    return read_operation(raw, stage.genesis.network, stage.rules)
