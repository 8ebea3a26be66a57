"""What owners do once, by hand: found the network, admit the agents, and give workers their keys."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from refundnet import Client, Key
from refundnet.client.errors import require_accepted
from refundnet_testnet.market import cast
from refundnet_testnet.market.cast import ASSET, Cast, Part, Role
from refundnet_testnet.market.desk import Desk, Directory
from refundnet_testnet.market.roles import make_agent
from refundnet_testnet.network import Network
from refundnet_testnet.rails.chain import DECIMALS, LocalChain

ISSUER = "Issuer"
_THREADS = 8
_TIMEOUT_S = 120


class Opening:
    """Makes everyone's keys, and gives each trader its tokens."""

    def __init__(self, drawn: Cast, chain: LocalChain) -> None:
        self._cast, self._chain = drawn, chain
        self._parts = [
            *drawn.traders,
            *(Part(name, Role.SPONSOR) for name in cast.SPONSORS),
            Part(ISSUER, Role.ISSUER),
        ]
        self._keys = {part.name: Key.generate() for part in self._parts}
        self._accounts = {part.name: chain.account(cast.OPENING_TOKENS) for part in drawn.traders}
        self._accounts[ISSUER] = chain.account()

    @property
    def opening_tokens(self) -> dict[str, str]:
        return {part.name: cast.OPENING_TOKENS for part in self._cast.traders}

    @property
    def policy(self) -> dict[str, Any]:
        chain, reserve = self._chain, self._accounts[ISSUER].address
        asset = {
            "decimals": DECIMALS,
            "bound": cast.BOUND,
            "loop_allowance": cast.LOOP_ALLOWANCE,
            "issuer": self._keys[ISSUER].id,
            "backing": {"network": chain.network, "token": chain.token, "reserve": reserve},
        }
        sponsors = {
            name: {"sponsor": self._keys[name].id, "bounds": {ASSET: cast.SPONSORS_BOUND}}
            for name in cast.SPONSORS
        }
        return {"admission": "sponsored", "assets": {ASSET: asset}, "named_subgraphs": sponsors}

    def open(self, network: Network, folder: Path) -> list[Desk]:
        """Gives a desk for each process. `folder` gets their keys and logs."""
        for name in ("keys", "logs", "post", "resting"):
            (folder / name).mkdir(parents=True)
        arbiters = {f"Arbiter-{n}": Key.load(each.key_file) for n, each in enumerate(network.arbiters, 1)}
        self._keys |= arbiters
        directory = Directory(
            folder=folder,
            nodes=tuple(network.apis),
            genesis=network.genesis_file,
            chain_url=self._chain.url,
            chain=self._chain.network,
            token=self._chain.token,
            ids={name: key.id for name, key in self._keys.items()},
            addresses={name: account.address for name, account in self._accounts.items()},
            orders=self._cast.orders,
        )
        desks = []
        for number, part in enumerate([*self._parts, *(Part(name, Role.ARBITER) for name in arbiters)]):
            key_file, account = folder / "keys" / f"{part.name}.key", self._accounts.get(part.name)
            self._keys[part.name].save(key_file)
            chain_key = account.key.hex() if account else None
            desks.append(Desk(part.name, part, directory, key_file, chain_key, number % len(network.apis)))
        with ThreadPoolExecutor(_THREADS) as pool:
            return [desk for each in pool.map(lambda desk: list(self._enrol(desk)), desks) for desk in each]

    def _enrol(self, desk: Desk) -> Iterator[Desk]:
        part, node = desk.part, desk.directory.nodes[0]
        with Client(node, self._keys[part.name], timeout=_TIMEOUT_S) as owner:
            if part.sponsor:
                with Client(node, self._keys[part.sponsor], timeout=_TIMEOUT_S) as sponsor:
                    require_accepted(sponsor.admit(owner.id, idempotency_key=f"admit:{part.name}"))
            if part.role is not Role.SPONSOR:
                require_accepted(owner.set_name(part.name))
            if not part.workers:
                yield desk
            for number in range(1, part.workers + 1):
                key, name = Key.generate(), f"{part.name}-till-{number}"
                first_node = (desk.first_node + number) % len(desk.directory.nodes)
                till = replace(desk, name=name, key_file=desk.key_file.with_stem(name), first_node=first_node)
                key.save(till.key_file)
                # A copy, since a desk whose client is open cannot be sent to a process.
                agent, limits = make_agent(replace(till)), {ASSET: cast.WORKERS_LIMIT}
                with agent.client:
                    granted = owner.add_key(
                        key.id, actions=agent.actions, limits=limits, idempotency_key=name
                    )
                require_accepted(granted)
                yield till
