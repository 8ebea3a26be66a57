"""Routes for proofs and evidence packs."""

from fastapi import APIRouter

from refundnet.api.domain import Domain

router = APIRouter(prefix="/v1", tags=["packs"])

DOMAIN = Domain(router)
