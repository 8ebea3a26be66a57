"""Who is in the market, and what each sets out to buy. It all follows from the seed."""

from dataclasses import dataclass, replace
from decimal import Decimal
from enum import StrEnum
from itertools import cycle
from random import Random

ASSET = "usdc"
BOUND = "100"
LOOP_ALLOWANCE = "10"
SPONSORS_BOUND = "2000"
# What a sponsor grants, and what a worker's key may spend in a day.
OWN_BOUND = "400"
WORKERS_LIMIT = "1500"
OPENING_TOKENS = "200"
BOND = "5"
SPONSORS = ("acme", "borealis", "cobalt", "dunmore")

_SHOPS = ("Books", "Maps", "Seeds", "Tools")
_RING = ("Ring-1", "Ring-2", "Ring-3")
_BUYERS = tuple(f"Buyer-{number}" for number in range(1, 19))


class Role(StrEnum):
    BUYER = "buyer"
    SHOP = "shop"
    # It takes escrows, and sends nothing.
    ABSENT = "absent"
    # It refunds all that it sold, and does not ask its sponsor first.
    HASTY = "hasty"
    RING = "ring"
    SPONSOR = "sponsor"
    ARBITER = "arbiter"
    ISSUER = "issuer"


class Fate(StrEnum):
    """What becomes of an order."""

    KEPT = "kept"
    BROKEN = "broken"
    # The shop declines these two. One buyer then gives up, and the other goes to a panel.
    UNWANTED = "unwanted"
    DISPUTED = "disputed"
    RECALLED = "recalled"
    DELIVERED = "delivered"
    UNDELIVERED = "undelivered"
    PASSED_ROUND = "passed_round"
    CLOSES_RING = "closes_ring"


@dataclass(frozen=True)
class Order:
    """`back` is what should have gone back to the buyer by the end."""

    buyer: str
    seller: str
    price: str
    fate: Fate
    back: str = "0"
    reference: str = ""

    @property
    def is_escrow(self) -> bool:
        return self.fate in (Fate.DELIVERED, Fate.UNDELIVERED)


@dataclass(frozen=True)
class Part:
    """An agent with `workers` runs in that many processes, none of which has its own key."""

    name: str
    role: Role
    sponsor: str | None = None
    workers: int = 0


@dataclass(frozen=True)
class Cast:
    traders: tuple[Part, ...]
    orders: tuple[Order, ...]


def half(amount: str) -> str:
    return str(Decimal(amount) / 2)


def draw_cast(seed: int) -> Cast:
    random = Random(f"cast {seed}")
    parts = [
        Part("Lamps", Role.SHOP, workers=2),
        *(Part(name, Role.SHOP, workers=1) for name in _SHOPS),
        Part("Baker", Role.SHOP),
        Part("Miller", Role.SHOP),
        Part("Ghost", Role.ABSENT),
        Part("Kettles", Role.HASTY),
        *(Part(name, Role.RING) for name in _RING),
        *(Part(name, Role.BUYER) for name in _BUYERS),
    ]
    random.shuffle(parts)
    orders = _orders(random)
    return Cast(
        traders=tuple(replace(part, sponsor=name) for part, name in zip(parts, cycle(SPONSORS))),
        orders=tuple(replace(order, reference=f"order-{n}") for n, order in enumerate(orders, 1)),
    )


def _orders(random: Random) -> list[Order]:
    def amount(least: int, most: int) -> str:
        return str(Decimal(random.randint(100 * least, 100 * most)) / 100)

    def whole(buyer: str, seller: str, price: str, fate: Fate) -> Order:
        return Order(buyer, seller, price, fate, back=price)

    def everyday(buyer: str, fate: Fate) -> Order:
        price = amount(12, 30)
        back = {Fate.BROKEN: amount(1, 9), Fate.DISPUTED: half(price)}.get(fate, "0")
        return Order(buyer, random.choice(_SHOPS), price, fate, back)

    buyers = random.sample(_BUYERS, len(_BUYERS))
    fates = [Fate.KEPT, Fate.UNWANTED, Fate.DISPUTED, Fate.BROKEN, Fate.BROKEN, Fate.BROKEN] * 2
    random.shuffle(fates)
    return [
        # Either refund fits the bound, and both do not. These two buy nothing else, so the first is not held.
        *(whole(buyer, "Kettles", amount(55, 70), Fate.RECALLED) for buyer in buyers[:2]),
        *(whole(buyer, "Lamps", amount(35, 45), Fate.BROKEN) for buyer in buyers[2:6]),
        *(whole(buyer, "Ghost", amount(20, 40), Fate.UNDELIVERED) for buyer in buyers[6:8]),
        *(Order(buyer, random.choice(_SHOPS), amount(20, 40), Fate.DELIVERED) for buyer in buyers[8:10]),
        *(everyday(buyer, fate) for buyer, fate in zip([*buyers[10:], *buyers[4:8]], fates, strict=True)),
        Order("Baker", "Miller", amount(12, 30), Fate.BROKEN, amount(2, 8)),
        Order("Miller", "Baker", amount(12, 30), Fate.BROKEN, amount(2, 8)),
        whole(_RING[1], _RING[0], "20", Fate.PASSED_ROUND),
        whole(_RING[2], _RING[1], "20", Fate.PASSED_ROUND),
        Order(_RING[0], _RING[2], "20", Fate.CLOSES_RING),
    ]
