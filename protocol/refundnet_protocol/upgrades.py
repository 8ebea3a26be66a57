"""How a vote for a new protocol version is spelt.

Until the switch, nodes of the old release judge every vote too, and must reach the same receipts. They know
nothing of versions, but they do know a change of validators, which ends the DAG at one agreed height. So the
vote is such a change: the list of validators, followed by one more seat that only names the version. The
seat's key is a hash, so nobody can sign for it and no real validator can be mistaken for it.

A release that knows this takes the seat off the list, and starts the next DAG under that version.
"""

import re

from refundnet_protocol.encoding import ordered
from refundnet_protocol.genesis import Validator
from refundnet_protocol.hashing import digest
from refundnet_protocol.versions import MAX_VERSION, OLDEST_VERSION

_SEAT_PREFIX = "protocol-version-"
_SEAT_NAME = re.compile(_SEAT_PREFIX + "([0-9]{1,5})")


def with_version(validators: tuple[Validator, ...], version: int) -> tuple[Validator, ...]:
    """The list to vote for, so that these validators go on under that version."""
    return (*validators, _seat_of(version))


def split_version(listed: tuple[Validator, ...]) -> tuple[tuple[Validator, ...], int | None]:
    """The real validators of a list that was voted on, and the version that it names, if any."""
    named = [_version_named_by(seat) for seat in listed]
    if len(listed) < 2 or named[-1] is None or any(named[:-1]):
        return listed, None
    return listed[:-1], named[-1]


def _seat_of(version: int) -> Validator:
    return Validator(f"{_SEAT_PREFIX}{version}", digest(b"protocol-version/1", ordered(version)))


def _version_named_by(seat: Validator) -> int | None:
    match = _SEAT_NAME.fullmatch(seat.name)
    version = int(match[1]) if match else 0
    return version if OLDEST_VERSION < version <= MAX_VERSION and seat == _seat_of(version) else None
