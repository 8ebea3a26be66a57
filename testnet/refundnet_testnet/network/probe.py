"""Asks a node how it stands, with no retries and no proxy, and a short wait."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple

from refundnet_testnet.network.ports import LOOPBACK

_TIMEOUT_S = 5
_MAX_ANSWER_BYTES = 1024 * 1024


class Answer(NamedTuple):
    ready: bool
    height: int
    validator: bool


def probe(api_port: int) -> Answer | None:
    """None if no node answers there."""
    try:
        with closing(HTTPConnection(LOOPBACK, api_port, timeout=_TIMEOUT_S)) as connection:
            connection.request("GET", "/v1/status")
            status = json.loads(connection.getresponse().read(_MAX_ANSWER_BYTES))
        return Answer(status["ready"] is True, int(status["height"]), status["validator"] is not None)
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        return None
