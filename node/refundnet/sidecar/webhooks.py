"""Sends the agent's events to its owner's URL: signed, in order, and at least once.

An event is stored as a message before it is sent, and the next is read only once that one has had a 2xx.
So a kill at any point repeats at most one message, under the same id.
"""

import json
import secrets
import threading
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import httpx
import structlog
from standardwebhooks import Webhook

from refundnet.client.clients import Client
from refundnet.client.errors import RolledBack
from refundnet.errors import RefundnetError
from refundnet.files.documents import FileError
from refundnet.sidecar.outbox import MAX_MARKS, Outbox, Place, Unsent, load_outbox, save_outbox
from refundnet.views.codec import to_json
from refundnet.views.receipts import Event
from refundnet.web.addresses import Address

ANSWER_S = 15.0
FIRST_PAUSE_S = 1.0
LONGEST_PAUSE_S = 300.0
_OUTAGE_PAUSE_S = 2.0

log = structlog.get_logger()


@dataclass(frozen=True)
class Message:
    """`type` is the event's kind, or `rolled_back`: then all events after `void_after` are void.

    Those that still stand come again, under new ids.
    """

    id: str
    type: str
    agent: str
    data: Event | None = None
    void_after: int | None = None


@dataclass(frozen=True)
class WebhookStatus:
    """`sequence` is that of the last event read. `unsent` is the id of the message that waits for a 2xx."""

    sequence: int
    unsent: str | None
    failures: int
    problem: str | None


def read_url(text: str) -> httpx.URL:
    """No error quotes the URL, which may hold a secret."""
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if not url.host or url.scheme not in ("http", "https") or not 0 < (url.port or 1) < 2**16:
        raise ValueError("it must be a URL, such as https://example.com/events")
    if url.scheme == "http" and not _is_local(url):
        raise ValueError("beyond loopback it must be https://")
    return url


class Webhooks:
    """With no file yet, it starts at the end of the log, and for that a node must answer."""

    def __init__(
        self, client: Client, url: httpx.URL, secret: bytes, file: Path, network: str | None
    ) -> None:
        self._client, self._url, self._signer, self._file = client, url, Webhook(secret), file
        self._stopped = threading.Event()
        self._problem: str | None = None
        if not file.exists():
            save_outbox(file, _from_now_on(client))
        self._outbox = load_outbox(file)
        if (self._outbox.agent, self._outbox.network) != (client.id, network or client.status().network):
            raise FileError(f"{file} is of another agent or network; choose another --dir")

    @property
    def status(self) -> WebhookStatus:
        outbox = self._outbox
        return WebhookStatus(
            sequence=outbox.cursor.sequence,
            unsent=outbox.unsent.id if outbox.unsent else None,
            failures=outbox.unsent.failures if outbox.unsent else 0,
            problem=self._problem,
        )

    def run(self) -> None:
        """Work until `stop`, through any outage of the nodes, the receiver or the disk."""
        logged = None
        # A proxy that the environment names cannot reach this machine's loopback.
        with httpx.Client(timeout=ANSWER_S, trust_env=not _is_local(self._url)) as http:
            while not self._stopped.is_set():
                try:
                    self._deliver(http)
                    # A stream is silent until there is an event, so only this shows that an outage is over.
                    self._client.status()
                    self._problem = None
                    self._follow(http)
                except Exception as error:
                    if logged != (state := (str(error), self._outbox.cursor)):
                        logged = state
                        trace = None if isinstance(error, RefundnetError) else error
                        log.warning("webhooks wait", cause=str(error), exc_info=trace)
                    self._problem = str(error)
                    self._stopped.wait(_OUTAGE_PAUSE_S)

    def stop(self) -> None:
        """Nothing more is sent or stored, but a read that waits for a node may outlast this."""
        self._stopped.set()

    def _follow(self, http: httpx.Client) -> None:
        cursor = self._outbox.cursor
        events = self._client.events(agent=self._client.id, after=cursor.sequence, after_digest=cursor.digest)
        try:
            with closing(events):
                for event in events:
                    if self._stopped.is_set():
                        return
                    marks = (*self._outbox.marks, Place(event.sequence, event.digest))[-MAX_MARKS:]
                    message = Message(
                        f"evt_{self._outbox.series}_{event.digest}", event.kind, self._client.id, event
                    )
                    self._store(replace(self._outbox, marks=marks, unsent=_unsent(message)))
                    self._deliver(http)
        except RolledBack:
            self._roll_back()

    def _roll_back(self) -> None:
        # The stream knows only the events since it began, and the file knows those before a restart.
        survived = self._client.last_surviving((each.sequence, each.digest) for each in self._outbox.marks)
        if survived == self._outbox.cursor.sequence:
            return
        series = secrets.token_hex(4)
        message = Message(f"evt_{series}_rolled_back", "rolled_back", self._client.id, void_after=survived)
        marks = tuple(each for each in self._outbox.marks if each.sequence <= survived)
        self._store(replace(self._outbox, marks=marks, series=series, unsent=_unsent(message)))

    def _deliver(self, http: httpx.Client) -> None:
        while (unsent := self._outbox.unsent) and not self._stopped.is_set():
            self._problem = self._post(http, unsent)
            if self._problem is None:
                self._store(replace(self._outbox, unsent=None))
                return
            self._store(replace(self._outbox, unsent=replace(unsent, failures=unsent.failures + 1)))
            pause_s = min(FIRST_PAUSE_S * 2 ** min(unsent.failures, 20), LONGEST_PAUSE_S)
            log.warning("webhook failed", id=unsent.id, cause=self._problem, retry_in_s=pause_s)
            self._stopped.wait(pause_s)

    def _post(self, http: httpx.Client, unsent: Unsent) -> str | None:
        """Why it failed, if it did. No redirect is followed, and the answer's body is never read."""
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": unsent.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(unsent.id, now, unsent.body),
        }
        try:
            with http.stream("POST", self._url, content=unsent.body, headers=headers) as answer:
                return None if answer.is_success else f"the receiver answered {answer.status_code}"
        except httpx.HTTPError as error:
            return f"the receiver gave no answer ({type(error).__name__})"

    def _store(self, outbox: Outbox) -> None:
        if not self._stopped.is_set():
            save_outbox(self._file, outbox)
            self._outbox = outbox


def _from_now_on(client: Client) -> Outbox:
    last, marks = client.news().sequence, []
    if last >= 0:
        # With the entry's digest, a rollback is noticed even before the agent's first event.
        with closing(client.events(after=last - 1, follow=False)) as events:
            marks = [Place(event.sequence, event.digest) for event in islice(events, 1)]
    return Outbox(client.status().network, client.id, tuple(marks), series=secrets.token_hex(4))


def _unsent(message: Message) -> Unsent:
    return Unsent(message.id, json.dumps(to_json(message)))


def _is_local(url: httpx.URL) -> bool:
    return Address(url.host, url.port or 0).is_loopback
