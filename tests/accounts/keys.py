"""Actions on an account's keys, by the names that `World` uses."""

from refundnet_protocol.durations import parse_duration
from refundnet_protocol.ledger.accounts.owning import AddKey, RotateKey, succession_bytes
from refundnet_protocol.ledger.accounts.records import Limit
from refundnet_protocol.ledger.accounts.recovery import SetRecovery
from refundnet_protocol.ledger.rights import worker_actions
from tests.ledger.world import agent, key_of


def hire(world, account, worker, limit=50, actions=None, per="1d", valid_for=None, by=None):
    limits = () if limit is None else (Limit("credit", str(limit)),)
    valid_for_ms = valid_for and parse_duration(valid_for)
    action = AddKey(
        agent(worker), tuple(actions or worker_actions()), limits, parse_duration(per), valid_for_ms
    )
    return world.do(by or account, action, account=account)


def rotation(world, account, new, **fields):
    network = world.genesis.network
    signature = key_of(new).sign(succession_bytes(network, agent(account), agent(new)))
    return RotateKey(network, agent(account), agent(new), signature, **fields)


def rotate(world, account, new, by=None, **fields):
    return world.do(by or account, rotation(world, account, new, **fields), account=account)


def guard(world, account, keys=("g1", "g2", "g3"), threshold=2, delay="3d", by=None):
    action = SetRecovery(tuple(map(agent, keys)), threshold, parse_duration(delay))
    return world.do(by or account, action, account=account)


def vote(world, account, action, voters=("g1", "g2")):
    return [world.do(voter, action, account=account) for voter in voters][-1]


def signed_by(signed, **sides):
    """The trade with other keys' signatures, such as `payee="till"`."""
    for side, name in sides.items():
        message = signed.trade.bytes_to_sign(getattr(signed.trade, side), agent(name))
        signed = signed._replace(
            **{f"{side}_signature": key_of(name).sign(message), f"{side}_key": agent(name)}
        )
    return signed
