"""Seeded refund histories of any length, in the form that `refundnet replay` reads.

They are shaped like a marketplace: a few sellers send most refunds, most buyers never send one, and
sellers buy from each other often enough to close some loops.
"""

import random
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

_START_S = 1_735_689_600
_SPAN_S = 365 * 24 * 3600
_ROWS_PER_SELLER = 100
_ROWS_PER_BUYER = 5
_SHARE_TO_SELLERS = 0.05
_SHARE_REPEATED = 0.01


def history_lines(rows: int, seed: int) -> Iterator[str]:
    """CSV, with its header: `rows` refunds over about a year."""
    chance = random.Random(seed)
    sellers = [f"seller{number}" for number in range(max(2, rows // _ROWS_PER_SELLER))]
    # Zipf's law.
    weights = list(accumulate(1 / rank for rank in range(1, len(sellers) + 1)))
    time_s, refund = float(_START_S), ""
    yield "time,original_transaction_id,sender_id,receiver_id,amount\n"
    for number in range(rows):
        time_s += chance.expovariate(rows / _SPAN_S)
        if not refund or chance.random() >= _SHARE_REPEATED:
            sender, receiver = chance.choices(sellers, cum_weights=weights, k=2)
            if sender == receiver or chance.random() >= _SHARE_TO_SELLERS:
                receiver = f"buyer{chance.randrange(rows // _ROWS_PER_BUYER + 1)}"
            refund = f"order{number},{sender},{receiver},{0.01 + chance.lognormvariate(3, 1):.2f}"
        yield f"{int(time_s)},{refund}\n"


def write_history(path: Path, rows: int, seed: int) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(history_lines(rows, seed))
