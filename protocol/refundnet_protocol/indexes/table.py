"""Every local index that a node keeps."""

from refundnet_protocol.indexes.dates import DATES

INDEXES = (DATES,)
