"""Having an x402 facilitator broadcast an authorization, as it would any `exact` payment."""

import httpx

try:
    from x402.http import HTTPFacilitatorClientSync
    from x402.schemas import PaymentPayload, PaymentRequirements
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('a facilitator needs both extras: pip install "refundnet[evm,x402]"') from error

from refundnet.client.rail import RailReport
from refundnet.rails.errors import RailError, RailUnreachable
from refundnet.rails.evm.token import Authorization, Token
from refundnet.text import printable


def check_facilitator(facilitator: object) -> None:
    """An async client would fail only once an attempt had been spent on it."""
    if not isinstance(facilitator, HTTPFacilitatorClientSync):
        raise TypeError("facilitator is x402's HTTPFacilitatorClientSync(FacilitatorConfig(url=...))")


def exact_payload(order: Authorization) -> dict[str, object]:
    """An authorization as x402's `exact` scheme spells it."""
    authorization = {
        "from": order.sender,
        "to": order.receiver,
        "value": str(order.units),
        "validAfter": "0",
        "validBefore": str(order.valid_before),
        "nonce": "0x" + order.nonce.hex(),
    }
    return {"authorization": authorization, "signature": order.signed.signature.to_0x_hex()}


def settle(
    facilitator: HTTPFacilitatorClientSync, network: str, token: Token, order: Authorization, lifetime_s: int
) -> RailReport:
    """Never `paid` or `failed`, which only the chain can say.

    A success may yet be undone. After an error the facilitator still holds the authorization, and it gives
    the same error for one that has paid already.
    """
    requirements = PaymentRequirements(
        scheme="exact",
        network=network,
        asset=token.address,
        amount=str(order.units),
        pay_to=order.receiver,
        max_timeout_seconds=lifetime_s,
        extra=token.domain,
    )
    payload = PaymentPayload(payload=exact_payload(order), accepted=requirements)
    try:
        answer = facilitator.settle(payload, requirements)
    except httpx.HTTPError as error:
        raise RailUnreachable(f"the facilitator gave no answer ({type(error).__name__})") from None
    except ValueError as error:
        raise RailError(printable(error)[:300]) from error
    if answer.success or answer.error_reason == "settlement_pending":
        return RailReport.pending(answer.transaction)
    return RailReport.unknown(f"the facilitator said {answer.error_reason}")
