"""A story of ledger money that tokens back: deposits that race proofs, a thief, and redemptions."""

from random import Random

from coincurve import PrivateKey

from refundnet_protocol.backing import Backing, address_of, as_signed, keccak, read_address, statement
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.ledger.money import Issue
from refundnet_protocol.ledger.payments.attempts import TOKEN_BYTES, Observe, OpenAttempt
from refundnet_protocol.ledger.payments.creditor import Acknowledge, DisputePayout
from refundnet_protocol.ledger.payments.facts import RailStatus
from refundnet_protocol.ledger.reserves import IssueDeposit, ProveAddress, Redeem
from refundnet_protocol.policy import Asset, Policy
from refundnet_testnet.workload.stage import ISSUER, Stage, Stories, Story

_ASSET = "usdc"
_BACKING = Backing("eip155:31337", read_address("0x" + "70" * 20), read_address("0x" + "7e" * 20), 10)
_DEPOSIT = 100


def adjust_policy(random: Random, policy: Policy) -> Policy:
    backed = Asset(_ASSET, 6, issuer=ISSUER.public, backing=_BACKING)
    return policy._replace(assets=tuple(sorted((*policy.assets, backed))))


def deposit_and_redeem(stage: Stage) -> Story:
    if not stage.policy.backing(_ASSET):
        return
    (holder,), (heir, thief), draw = stage.agents(1), stage.newcomers(2), stage.random
    account = PrivateKey(keccak(draw.randbytes(32)))
    address = address_of(account.public_key.format(compressed=False))

    def proof(agent: SigningKey, number: int) -> ProveAddress:
        network = stage.genesis.network
        text = statement(
            network=network,
            asset=_ASSET,
            backing=_BACKING,
            address=address,
            agent=agent.public,
            number=number,
        )
        return ProveAddress(_ASSET, address, account.sign_recoverable(as_signed(text), hasher=keccak))

    first, second = (IssueDeposit(_ASSET, address, _DEPOSIT, stage.unique("transfer")) for _ in range(2))
    yield from stage.send(
        stage.sign(ISSUER, first),
        stage.sign(ISSUER, first, Issue(_ASSET, thief.public, _DEPOSIT)),
        stage.sign(holder, proof(holder, 1)),
        stage.sign(thief, proof(holder, 1), second),
    )
    amount = draw.choice((5, 60, _DEPOSIT))
    outcomes = yield from stage.send(
        stage.sign(holder, Redeem(_ASSET, amount, address)),
        stage.sign(holder, Redeem(_ASSET, amount, address), proof(holder, 1)),
        stage.sign(heir, proof(heir, 2)),
        stage.sign(ISSUER, second),
    )
    for receipt in (each for receipts in outcomes for each in receipts):
        if receipt.kind == "redeem" and (payout := receipt.subject):
            opening = OpenAttempt(payout, amount, draw.randbytes(TOKEN_BYTES))
            said = draw.choice((RailStatus.PAID, RailStatus.FAILED))
            yield from stage.send(stage.sign(ISSUER, opening, Observe(payout, 1, said)))
            yield from stage.do(holder, draw.choice((Acknowledge, DisputePayout))(payout))


STORIES: Stories = {deposit_and_redeem: 1}
