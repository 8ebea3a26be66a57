"""What one agent's process is given: its keys, where things are, and the market's orders."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from eth_account import Account

from refundnet import Client, Key
from refundnet.rails.evm import EvmRail
from refundnet_testnet.market.cast import ASSET, Order, Part


@dataclass(frozen=True)
class Directory:
    """What everyone knows. `ids` and chain `addresses` are by name."""

    folder: Path
    nodes: tuple[str, ...]
    genesis: Path
    chain_url: str
    chain: str
    token: str
    ids: Mapping[str, str]
    addresses: Mapping[str, str]
    orders: tuple[Order, ...]

    def parcel(self, reference: str) -> Path:
        """Goods travel outside the ledger. Here a delivery is a file, which arbiters can look for too."""
        return self.folder / "post" / reference


@dataclass(frozen=True)
class Desk:
    """`name` is the process's. Its client starts at the node `first_node`."""

    name: str
    part: Part
    directory: Directory
    key_file: Path
    chain_key: str | None
    first_node: int

    @cached_property
    def client(self) -> Client:
        nodes, first = self.directory.nodes, self.first_node
        return Client(
            nodes[first:] + nodes[:first],
            Key.load(self.key_file),
            agent=self.directory.ids[self.part.name],
            genesis=self.directory.genesis,
        )

    @cached_property
    def rail(self) -> EvmRail:
        where, account = self.directory, Account.from_key(self.chain_key)
        return EvmRail(
            where.chain_url, account, network=where.chain, token=where.token, asset=ASSET, start_block=0
        )

    @property
    def purchases(self) -> list[Order]:
        return [order for order in self.directory.orders if order.buyer == self.part.name]

    @property
    def sales(self) -> list[Order]:
        return [order for order in self.directory.orders if order.seller == self.part.name]
