"""The read-only page that every node serves at `/`. Its own routes are no part of the public API."""

from refundnet.dashboard import agents, cases, files, rulings, survey

ROUTERS = (files.router, cases.router, survey.router, agents.router, rulings.router)
