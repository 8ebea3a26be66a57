"""The tokens behind an asset's ledger money, and the proof that an address on their chain is an agent's.

Ethereum's hash and curve are imported on first use. Most networks have no such asset, and a command must
start fast.
"""

import re
from typing import Annotated, Any, NamedTuple

from refundnet_protocol import fields
from refundnet_protocol.amounts import format_amount
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.fields import Fields
from refundnet_protocol.keys import to_did
from refundnet_protocol.limits import Name
from refundnet_protocol.schema import Size, Units

SIGNATURE_BYTES = 65

# Spelt as `read_address` gives it.
Address = Annotated[str, Size(42, 42)]

_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")
_CHAIN = re.compile(r"eip155:[1-9][0-9]{0,31}")
# Wallets end a signature with 27 or 28, and some hardware with 0 or 1.
_RECOVERY_IDS = {0: 0, 1: 1, 27: 0, 28: 1}


class Backing(NamedTuple):
    # The chain, as x402 names it.
    network: Name
    token: Address
    # The issuer's account, which holds the tokens and nothing else.
    reserve: Address
    # The issuer pays the gas for each redemption, however small.
    min_redemption: Units = 0

    @property
    def holding(self) -> tuple[str, str, str]:
        """What one asset alone may stand for, and must go on standing for."""
        return self.network, self.token, self.reserve

    def can_pay(self, address: str) -> bool:
        """Whether tokens that the reserve sent there could reach anybody."""
        try:
            return address == address.strip() and read_address(address) not in (self.token, self.reserve)
        except Malformed:
            return False


def read_address(value: Any) -> str:
    """An address with its EIP-55 checksum. Raises `Malformed`, also if it came with one that is wrong."""
    spelling = fields.text(value).strip()
    if not _ADDRESS.fullmatch(spelling) or not int(spelling, 16):
        raise Malformed(f"an address is 0x and 40 hex digits, not all zero; this is {spelling[:60]!a}")
    digits = spelling[2:]
    address = _with_checksum(digits.lower())
    if digits not in (digits.lower(), digits.upper(), address[2:]):
        raise Malformed(f"{spelling} fails its checksum, so it is most likely mistyped")
    return address


def read_backing(asset: Fields, decimals: int) -> Backing:
    """From an asset's table in a policy. Raises `Malformed`, naming the field."""
    table = asset.table("backing", Backing._fields)
    backing = Backing(
        network=table.required("network", _chain),
        token=table.required("token", read_address),
        reserve=table.required("reserve", read_address),
        min_redemption=table.optional("min_redemption", fields.amount(decimals, allow_zero=True), 0),
    )
    if backing.reserve == backing.token:
        raise table.error("reserve", "is the token's own contract; name the issuer's account")
    return backing


def write_backing(backing: Backing, decimals: int) -> dict[str, str]:
    return {**backing._asdict(), "min_redemption": format_amount(backing.min_redemption, decimals)}


def statement(
    *, network: bytes, asset: str, backing: Backing, address: str, agent: bytes, number: int
) -> str:
    """What an address signs. `number` counts its proofs, so that an old one cannot take the address back.

    The words are part of the protocol.
    """
    return (
        "Give this refundnet agent the money for all tokens that my address sends to this reserve, "
        "or has sent and nobody has been given.\n"
        f"Agent: {to_did(agent)}\n"
        f"Network: {network.hex()}\n"
        f"Asset: {asset}\n"
        f"Chain: {backing.network}\n"
        f"Token: {backing.token}\n"
        f"Reserve: {backing.reserve}\n"
        f"Address: {address}\n"
        f"Proof: {number}"
    )


def signer_of(text: str, signature: bytes) -> str | None:
    """The address that signed this text, as EIP-191's `personal_sign` does. None for no valid signature."""
    from coincurve import PublicKey

    if len(signature) != SIGNATURE_BYTES or signature[-1] not in _RECOVERY_IDS:
        return None
    recoverable = signature[:-1] + bytes([_RECOVERY_IDS[signature[-1]]])
    try:
        key = PublicKey.from_signature_and_message(recoverable, as_signed(text), hasher=keccak)
    except ValueError:
        return None
    return address_of(key.format(compressed=False))


def as_signed(text: str) -> bytes:
    """The bytes whose hash a wallet signs for this text."""
    message = text.encode()
    return b"\x19Ethereum Signed Message:\n%d%b" % (len(message), message)


def address_of(public_key: bytes) -> str:
    """The address of an uncompressed secp256k1 key."""
    return _with_checksum(keccak(public_key[1:])[-20:].hex())


def keccak(data: bytes) -> bytes:
    from Crypto.Hash.keccak import new

    return new(data=data, digest_bits=256).digest()


def _with_checksum(digits: str) -> str:
    marks = keccak(digits.encode()).hex()
    return "0x" + "".join(each.upper() if marks[at] >= "8" else each for at, each in enumerate(digits))


def _chain(value: Any) -> str:
    if not _CHAIN.fullmatch(spelling := fields.text(value).strip()):
        raise Malformed('must be a chain\'s id, such as "eip155:8453"')
    return spelling
