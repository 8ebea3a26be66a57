"""Stripe as a rail: its payments come in, and its refunds go out."""

try:
    import stripe as _stripe  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'refundnet.rails.stripe needs its extra: pip install "refundnet[stripe]"'
    ) from error

from refundnet.rails.stripe.rail import StripeRail

__all__ = ["StripeRail"]
