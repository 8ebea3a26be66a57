"""Routes for changes of members and policy."""

from fastapi import APIRouter

from refundnet.api.domain import Domain

router = APIRouter(prefix="/v1", tags=["membership"])

DOMAIN = Domain(router)
