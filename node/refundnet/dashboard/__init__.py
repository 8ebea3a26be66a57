"""The read-only page that every node serves at `/`."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
