"""Every local index that a node keeps."""

from refundnet_protocol.indexes.amendments import AMENDMENTS
from refundnet_protocol.indexes.dates import DATES
from refundnet_protocol.indexes.escrows import LIVE_ESCROWS

INDEXES = (DATES, AMENDMENTS, LIVE_ESCROWS)
