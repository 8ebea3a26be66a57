"""The genesis: who validates, under what policy, from what balances. Its hash names the network.

The hash covers the content's canonical encoding, not the file's bytes, so an editor that changes line
ends or comments does not change the network.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

from refundnet_protocol import fields
from refundnet_protocol.amounts import MAX_UNITS, format_amount
from refundnet_protocol.fields import Fields
from refundnet_protocol.hashing import digest
from refundnet_protocol.keys import to_did
from refundnet_protocol.limits import MAX_GENESIS_BALANCES, MAX_REFERENCE_BYTES, MAX_VALIDATORS, Name
from refundnet_protocol.policy import Policy, policy_from_dict, policy_to_dict
from refundnet_protocol.schema import Agent, Amount, Since, codec
from refundnet_protocol.versions import MAX_VERSION, NEWEST_VERSION, OLDEST_VERSION, needs_upgrade

# Format 2 names a protocol version. A network of version 1 is still written in format 1, for older releases.
GENESIS_FORMAT = 2


class Validator(NamedTuple):
    name: Name
    key: Agent
    # A multiaddr at which to look for it first, or "".
    address: str = ""


class Balance(NamedTuple):
    agent: Agent
    asset: Name
    amount: Amount


class _Content(NamedTuple):
    name: Name
    validators: tuple[Validator, ...]
    policy: Policy
    balances: tuple[Balance, ...]
    protocol_version: Annotated[int, Since(2)] = OLDEST_VERSION


@dataclass(frozen=True)
class Genesis:
    name: str
    # A validator's place here is its index in blocks and vectors.
    validators: tuple[Validator, ...]
    policy: Policy
    balances: tuple[Balance, ...] = ()
    # The version at which the network was founded. Its validators may have voted for a later one since.
    protocol_version: int = OLDEST_VERSION

    @property
    def encoded(self) -> bytes:
        balances = tuple(sorted(self.balances))
        content = _Content(self.name, self.validators, self.policy, balances, self.protocol_version)
        return codec(_Content).encode(content)

    @cached_property
    def network(self) -> bytes:
        return digest(b"genesis/1", self.encoded)


def genesis_from_dict(data: Any) -> Genesis:
    """Raises `Malformed`, naming the field."""
    Fields(data, "", None).check_format(GENESIS_FORMAT)
    document = Fields(data, "", ("format", "protocol_version", "name", "validators", "policy", "balances"))
    version = document.optional("protocol_version", fields.integer(1, MAX_VERSION), OLDEST_VERSION)
    if version > NEWEST_VERSION:
        raise document.error("protocol_version", needs_upgrade(version, NEWEST_VERSION))
    policy = policy_from_dict(document.data.get("policy", {}), path="policy")
    if not policy.assets:
        raise document.error("policy.assets", "must name at least one asset")
    if (needed := codec(Policy).version_of(policy)) > version:
        raise document.error("policy", f"has a setting that needs protocol version {needed}, not {version}")
    name = document.required("name", fields.plain_name)
    return Genesis(name, _read_validators(document), policy, _read_balances(document, policy), version)


def genesis_to_dict(genesis: Genesis) -> dict[str, Any]:
    decimals = {asset.name: asset.decimals for asset in genesis.policy.assets}
    versioned = {"format": GENESIS_FORMAT, "protocol_version": genesis.protocol_version}
    return {
        **({"format": 1} if genesis.protocol_version == OLDEST_VERSION else versioned),
        "name": genesis.name,
        "validators": _write_validators(genesis.validators),
        "balances": [
            {"agent": to_did(agent), "asset": asset, "amount": format_amount(amount, decimals[asset])}
            for agent, asset, amount in genesis.balances
        ],
        "policy": policy_to_dict(genesis.policy),
    }


def quorum_of(validators: int) -> int:
    """More than two thirds. The usual 2f+1 is too few unless there are 3f+1."""
    return 2 * validators // 3 + 1


def read_validators(data: Any) -> tuple[Validator, ...]:
    """A list of validators as a genesis file has it. Raises `Malformed`, naming the field."""
    return _read_validators(Fields({"validators": data}, "", None))


def check_validators(validators: tuple[Validator, ...]) -> None:
    """Raises `Malformed` for a set that no genesis file could hold."""
    read_validators(_write_validators(validators))


def _write_validators(validators: tuple[Validator, ...]) -> list[dict[str, str]]:
    return [
        {"name": name, "key": to_did(key), **({"address": address} if address else {})}
        for name, key, address in validators
    ]


def _read_validators(document: Fields) -> tuple[Validator, ...]:
    tables = document.tables("validators", ("name", "key", "address"))
    if not 1 <= len(tables) <= MAX_VALIDATORS:
        raise document.error("validators", f"must list 1 to {MAX_VALIDATORS} validators")
    validators: list[Validator] = []
    for table in tables:
        validator = Validator(
            table.required("name", fields.plain_name),
            table.required("key", fields.agent),
            table.optional("address", fields.text, ""),
        )
        address = validator.address
        if not (address.isascii() and address.isprintable() and len(address) <= MAX_REFERENCE_BYTES):
            raise table.error("address", f"must be a multiaddr of up to {MAX_REFERENCE_BYTES} characters")
        for field in ("name", "key"):
            if any(getattr(other, field) == getattr(validator, field) for other in validators):
                raise table.error(field, "belongs to an earlier validator too")
        validators.append(validator)
    return tuple(validators)


def _read_balances(document: Fields, policy: Policy) -> tuple[Balance, ...]:
    tables = document.tables("balances", ("agent", "asset", "amount"))
    if len(tables) > MAX_GENESIS_BALANCES:
        raise document.error("balances", f"the limit is {MAX_GENESIS_BALANCES}")
    balances: dict[tuple[bytes, str], Balance] = {}
    totals: dict[str, int] = {}
    for table in tables:
        agent = table.required("agent", fields.agent)
        asset = policy.asset(table.required("asset", fields.plain_name))
        if asset is None:
            raise table.error("asset", "is not among policy.assets")
        if asset.backing:
            raise table.error("asset", "is backed by tokens, so only a deposit can make a balance of it")
        if (agent, asset.name) in balances:
            raise table.error("agent", f"already has a balance of {asset.name}")
        amount = table.required("amount", fields.amount(asset.decimals))
        totals[asset.name] = totals.get(asset.name, 0) + amount
        if totals[asset.name] > MAX_UNITS:
            raise table.error("amount", f"takes the supply of {asset.name} to 2^256 units or more")
        balances[agent, asset.name] = Balance(agent, asset.name, amount)
    return tuple(balances.values())
