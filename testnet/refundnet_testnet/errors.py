"""The one exception that starting or breaking a local network raises."""

from refundnet.errors import RefundnetError


class NetworkError(RefundnetError):
    """A local network cannot do what was asked. The text is one line."""
