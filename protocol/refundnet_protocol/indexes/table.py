"""Every local index that a node keeps."""

from refundnet_protocol.indexes.amendments import AMENDMENTS
from refundnet_protocol.indexes.dates import DATES

INDEXES = (DATES, AMENDMENTS)
