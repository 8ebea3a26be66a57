import pytest

from refundnet_protocol.indexes.books import journal
from refundnet_protocol.indexes.books.index import BOOKS
from refundnet_protocol.indexes.books.movements import Figure, Movement, MovementKind, moved
from refundnet_protocol.store import MemoryStore

AGENT = bytes(32)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("amount", [1, 2**63 - 1, 2**63, 2**63 + 1, 2**64 - 1, 2**64, 2**256 - 1])
def test_a_book_holds_any_amount_as_its_figures_come_and_go(amount, restarts):
    movements = [
        Movement(0, MovementKind.GIFT_SENT, amount, lowers=Figure.BALANCE),
        Movement(1, MovementKind.GIFT_RECEIVED, amount, raises=Figure.BALANCE),
        Movement(2, MovementKind.SALE, amount),
        Movement(3, MovementKind.REFUND_SENT, amount, raises=Figure.OWES_UNCLAIMED),
        Movement(4, MovementKind.BOND_RETURNED, amount, Figure.LOCKED, Figure.CLAIMABLE),
    ]
    store, book = MemoryStore(), journal.book_of(AGENT, "USD")
    writer = journal.Journal(store)
    for movement in movements:
        writer = journal.Journal(store) if restarts else writer
        writer.post(AGENT, "USD", movement)
        store.apply((BOOKS.table, key, value) for key, value in writer.take_rows())

    assert list(journal.movements_in(store, book, range(5))) == movements
    for count in range(6):
        assert journal.figures_before(store, book, count) == moved(
            dict.fromkeys(Figure, 0), movements[:count]
        )
