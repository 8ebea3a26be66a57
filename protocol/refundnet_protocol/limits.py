"""Sizes that the formats fix. Limits that a network may choose are in its policy."""

from typing import Annotated

from refundnet_protocol.schema import Size

MAX_VALIDATORS = 100
MAX_ARBITERS = 1000
MAX_ASSETS = 256
MAX_NAMED_SUBGRAPHS = 256
MAX_NAMED_MEMBERS = 2500
# A vote for a new policy carries all of it, beside a new set of validators, in one operation.
MAX_POLICY_BYTES = 88 * 1024
MAX_GENESIS_BALANCES = 100_000

MAX_OPERATION_BYTES = 128 * 1024
MAX_ACTIONS = 256
# Of an operation's actions together. Most weigh 1, and write about 1 kB.
MAX_WEIGHT = MAX_ACTIONS
# The receipt of an action on a payment holds all its facts, which can come to 18 kB.
PAYMENT_WEIGHT = 16
MAX_KEY_BYTES = 128
# Of lists within lists, in the fields of an action that is not in force.
MAX_FIELD_DEPTH = 16
# A node refuses an operation whose signer claims to have seen more heights than this past its own.
MAX_SEEN_AHEAD = 10_000

MAX_NAME_BYTES = 64
MAX_REFERENCE_BYTES = 256
MAX_NOTE_BYTES = 1024

Name = Annotated[str, Size(1, MAX_NAME_BYTES)]
Reference = Annotated[str, Size(1, MAX_REFERENCE_BYTES)]
Note = Annotated[str, Size(0, MAX_NOTE_BYTES)]
