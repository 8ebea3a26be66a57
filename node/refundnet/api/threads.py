"""Routes for refund requests."""

from fastapi import APIRouter

from refundnet.api.domain import Domain

router = APIRouter(prefix="/v1", tags=["threads"])

DOMAIN = Domain(router)
