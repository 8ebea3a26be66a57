"""The read-only page that every node serves at `/`. Its own routes are no part of the public API."""

from refundnet.dashboard import cases, files, survey

ROUTERS = (files.router, cases.router, survey.router)
