"""Every local index that a node keeps."""

from refundnet_protocol.indexes.amendments import AMENDMENTS
from refundnet_protocol.indexes.any_reference import ANY_REFERENCE
from refundnet_protocol.indexes.books.index import BOOKS
from refundnet_protocol.indexes.calendar import CALENDAR
from refundnet_protocol.indexes.dates import DATES
from refundnet_protocol.indexes.escrows import LIVE_ESCROWS
from refundnet_protocol.indexes.references import BY_REFERENCE

INDEXES = (DATES, AMENDMENTS, LIVE_ESCROWS, CALENDAR, BY_REFERENCE, BOOKS, ANY_REFERENCE)
