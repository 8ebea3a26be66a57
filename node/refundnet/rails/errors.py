"""What the rails raise. None of it says whether money moved."""

from refundnet.errors import RefundnetError


class RailError(RefundnetError):
    """A rail turned a request down, or its answer makes no sense."""


class RailUnreachable(RailError, ConnectionError):
    """A rail gave no answer, or asked for fewer requests."""
