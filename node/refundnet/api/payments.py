"""Routes for payments, payouts and the next-action gate."""

from fastapi import APIRouter

from refundnet.api.domain import Domain

router = APIRouter(prefix="/v1", tags=["payments"])

DOMAIN = Domain(router)
