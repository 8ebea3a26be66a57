# pragma version 0.4.3
# A test token with EIP-3009, as USDC has it. Its deployer can mint, so it is worth nothing.
# The texts of its refusals are USDC's, because x402's facilitator tells them apart by their wording.
# After a change, run `make token`.

event Transfer:
    sender: indexed(address)
    receiver: indexed(address)
    value: uint256

event AuthorizationUsed:
    authorizer: indexed(address)
    nonce: indexed(bytes32)

event AuthorizationCanceled:
    authorizer: indexed(address)
    nonce: indexed(bytes32)

name: public(constant(String[4])) = "USDC"
version: public(constant(String[1])) = "2"
decimals: public(constant(uint8)) = 6

DOMAIN_TYPE: constant(bytes32) = keccak256(
    "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
)
TRANSFER_TYPE: constant(bytes32) = keccak256(
    "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
)
CANCEL_TYPE: constant(bytes32) = keccak256("CancelAuthorization(address authorizer,bytes32 nonce)")

minter: immutable(address)
balanceOf: public(HashMap[address, uint256])
# True for a nonce that is used, and for one that is cancelled.
authorizationState: public(HashMap[address, HashMap[bytes32, bool]])


@deploy
def __init__():
    minter = msg.sender


@external
def mint(receiver: address, units: uint256):
    assert msg.sender == minter, "FiatToken: caller is not a minter"
    self.balanceOf[receiver] += units
    log Transfer(sender=empty(address), receiver=receiver, value=units)


@external
def transfer(receiver: address, units: uint256) -> bool:
    self._move(msg.sender, receiver, units)
    return True


@external
def transferWithAuthorization(
    sender: address,
    receiver: address,
    units: uint256,
    validAfter: uint256,
    validBefore: uint256,
    nonce: bytes32,
    v: uint8,
    r: bytes32,
    s: bytes32,
):
    assert validAfter < block.timestamp, "FiatTokenV2: authorization is not yet valid"
    assert block.timestamp < validBefore, "FiatTokenV2: authorization is expired"
    message: bytes32 = keccak256(abi_encode(TRANSFER_TYPE, sender, receiver, units, validAfter, validBefore, nonce))
    self._use_up(sender, nonce, self._signer_of(message, v, r, s))
    log AuthorizationUsed(authorizer=sender, nonce=nonce)
    self._move(sender, receiver, units)


@external
def cancelAuthorization(authorizer: address, nonce: bytes32, v: uint8, r: bytes32, s: bytes32):
    message: bytes32 = keccak256(abi_encode(CANCEL_TYPE, authorizer, nonce))
    self._use_up(authorizer, nonce, self._signer_of(message, v, r, s))
    log AuthorizationCanceled(authorizer=authorizer, nonce=nonce)


@internal
@view
def _signer_of(message: bytes32, v: uint8, r: bytes32, s: bytes32) -> address:
    domain: bytes32 = keccak256(abi_encode(DOMAIN_TYPE, keccak256(name), keccak256(version), chain.id, self))
    return ecrecover(keccak256(concat(b"\x19\x01", domain, message)), v, r, s)


@internal
def _use_up(authorizer: address, nonce: bytes32, signer: address):
    assert not self.authorizationState[authorizer][nonce], "FiatTokenV2: authorization is used or canceled"
    assert signer != empty(address) and signer == authorizer, "FiatTokenV2: invalid signature"
    self.authorizationState[authorizer][nonce] = True


@internal
def _move(sender: address, receiver: address, units: uint256):
    assert receiver != empty(address), "ERC20: transfer to the zero address"
    assert units <= self.balanceOf[sender], "ERC20: transfer amount exceeds balance"
    self.balanceOf[sender] -= units
    self.balanceOf[receiver] += units
    log Transfer(sender=sender, receiver=receiver, value=units)
