"""Routes for ledger money, escrow and claims."""

from fastapi import APIRouter

from refundnet.api.domain import Domain

router = APIRouter(prefix="/v1", tags=["escrow"])

DOMAIN = Domain(router)
