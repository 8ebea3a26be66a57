"""Makes a network's keys, genesis and homes."""

import secrets
import shutil
from pathlib import Path

from refundnet import Key
from refundnet.files.documents import blaming, read_document
from refundnet.files.genesis import save_genesis
from refundnet.server.home import create_home
from refundnet.server.settings import Settings, changed
from refundnet_protocol.amounts import parse_amount
from refundnet_protocol.genesis import Genesis, Validator
from refundnet_protocol.ledger.cases.appeals import MORE_SEATS
from refundnet_protocol.policy import Asset, Policy, policy_from_dict
from refundnet_protocol.schema import codec
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.harm import give_own_clock
from refundnet_testnet.hosts import node_name
from refundnet_testnet.network.layout import Layout, Link, Record
from refundnet_testnet.network.plan import Plan
from refundnet_testnet.network.ports import Ports
from refundnet_testnet.network.wiring import node_settings, public_p2p

ASSET = "credit"
_DECIMALS = 2
_ARBITERS = 5


class Founding:
    """A network that is checked and keyed, but not yet on disk."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._nodes = [Key.generate() for _ in range(plan.size)]
        issuer = Key.generate()
        credit = Asset(ASSET, _DECIMALS, issuer=issuer.public)
        arbiters = [Key.generate() for _ in range(_arbiters_for(_policy(plan, Policy(assets=(credit,)))))]
        self._policy = _policy(plan, Policy(assets=(credit,), arbiters=tuple(key.public for key in arbiters)))
        if (needed := codec(Policy).version_of(self._policy)) > plan.protocol_version:
            raise NetworkError(
                f"the policy has a setting that needs protocol version {needed}, not {plan.protocol_version}"
            )
        # The policy may name other arbiters or another issuer, and then our keys are of no use.
        self._arbiters = [key for key in arbiters if key.public in self._policy.arbiters]
        self._issuer = issuer if any(a.issuer == issuer.public for a in self._policy.assets) else None
        for number in range(plan.size):
            self._chosen(Settings(), number)

    def record(self, layout: Layout, ports: Ports) -> Record:
        return Record(
            directory=str(layout.directory),
            first_port=ports.first,
            validators=self._plan.validators,
            node_ids=tuple(key.id for key in self._nodes),
            arbiter_ids=tuple(key.id for key in self._arbiters),
            issuer_id=self._issuer.id if self._issuer else None,
            links=tuple(Link(*pair) for pair in self._plan.pairs),
            direct=self._plan.direct,
            spares=self._plan.spares,
            compose_project=f"refundnet-{secrets.token_hex(4)}" if self._plan.docker else None,
        )

    def write(self, layout: Layout, record: Record) -> None:
        validators = tuple(
            Validator(node_name(number), key.public, public_p2p(record, number))
            for number, key in enumerate(self._nodes[: record.validators])
        )
        genesis = Genesis("testnet", validators, self._policy, protocol_version=self._plan.protocol_version)
        save_genesis(layout.genesis_file, genesis)
        for number, key in enumerate(self._arbiters):
            key.save(layout.arbiter_key_file(number))
        if self._issuer:
            self._issuer.save(layout.issuer_key_file)
        for number, key in enumerate(self._nodes):
            key.save(layout.node_key_file(node_name(number)))
            settings = self._chosen(node_settings(record, number), number)
            create_home(layout.home(node_name(number)), genesis, key, settings)
            if self._plan.own_clocks:
                give_own_clock(layout.home(node_name(number)))

    def _chosen(self, settings: Settings, number: int) -> Settings:
        with blaming("the nodes' settings"):
            return changed(settings, {**self._plan.settings, **self._plan.node_settings.get(number, {})})


def _arbiters_for(policy: Policy) -> int:
    """With appeals, there must be enough for two panels and the larger one after them."""
    return 3 * policy.panel_size + MORE_SEATS if policy.appeal_window_ms else _ARBITERS


def _policy(plan: Plan, base: Policy) -> Policy:
    if isinstance(plan.policy, Path):
        with blaming(plan.policy):
            policy = policy_from_dict(read_document(plan.policy), base)
    else:
        policy = policy_from_dict(dict(plan.policy), base, path="policy")
    if plan.bound is None:
        return policy
    with blaming("the bound"):
        assets = tuple(
            asset._replace(bound=parse_amount(plan.bound, asset.decimals)) if asset.name == ASSET else asset
            for asset in policy.assets
        )
    return policy._replace(assets=assets)


def make_room(layout: Layout, docker: bool) -> None:
    """Move a network that is down into `previous/`. Refuse to disturb anything else."""
    earlier = layout.load() if layout.record_file.exists() else None
    if earlier and not earlier.down:
        raise NetworkError(
            f"{layout.directory} holds a testnet that is up; run `refundnet testnet down` first"
        )
    ours = layout.entries(earlier.compose_project is not None) if earlier else []
    previous = Layout(layout.directory / "previous")
    needed = layout.entries(docker)
    if earlier and not previous.record_file.exists():
        needed.append(previous.directory)
    for path in needed:
        if path.exists() and path not in ours:
            raise NetworkError(f"{path} is in the way and belongs to no testnet; choose another directory")
    if earlier:
        if previous.directory.exists():
            shutil.rmtree(previous.directory)
        previous.directory.mkdir()
        for path in filter(Path.exists, ours):
            path.rename(previous.directory / path.name)
