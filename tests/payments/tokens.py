"""An asset that tokens back, and addresses that sign for it."""

from coincurve import PrivateKey

from refundnet_protocol.backing import address_of, as_signed, keccak, statement
from refundnet_protocol.ledger import reserves
from tests.ledger.world import key_of


def address(name):
    return address_of(PrivateKey(keccak(name.encode())).public_key.format(compressed=False))


BACKING = {"network": "eip155:1", "token": address("token"), "reserve": address("reserve")}
USDC = {"decimals": 0, "issuer": key_of("issuer").id, "backing": BACKING}


def proof(state, account, agent, /, **changes):
    """The account's next proof for an agent. `changes` are to what it signs."""
    terms = {
        "network": state.network,
        "asset": "usdc",
        "backing": state.policy.backing("usdc"),
        "address": address(account),
        "agent": agent,
        "number": reserves.sender(state, "usdc", address(account)).proof_count + 1,
    }
    signed = as_signed(statement(**terms | changes))
    signature = PrivateKey(keccak(account.encode())).sign_recoverable(signed, hasher=keccak)
    return reserves.ProveAddress("usdc", address(account), signature)
