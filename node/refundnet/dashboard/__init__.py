"""The read-only page that every node serves at `/`. Its own routes are no part of the public API."""

from fastapi import APIRouter

from refundnet.dashboard import cases, files, survey

router = APIRouter(include_in_schema=False)
for _part in (files, cases, survey):
    router.include_router(_part.router)
