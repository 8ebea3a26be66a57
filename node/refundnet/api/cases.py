"""Routes for cases and arbitration."""

from fastapi import APIRouter

from refundnet.api.domain import Domain

router = APIRouter(prefix="/v1", tags=["cases"])

DOMAIN = Domain(router)
