"""A rail in a SQLite file, which processes can share, and an agent that dies at any step."""

import os
import signal
import sqlite3
import time
from contextlib import closing
from decimal import Decimal

import httpx

from refundnet import Agent, Client, Key, RailReport
from refundnet.rails import Changes


class Bank:
    """Each key is paid or cancelled, whichever comes first. While `is_slow`, nothing is final."""

    def __init__(self, file, account):
        self.file, self.name, self.is_slow, self.on_write = file, account, False, lambda: None
        self._run("CREATE TABLE IF NOT EXISTS transfers (key PRIMARY KEY, receiver, amount)")

    def _run(self, statement, *values):
        with closing(sqlite3.connect(self.file, timeout=60)) as db, db:
            return db.execute(statement, values).fetchall()

    def _write(self, attempt, receiver):
        self.on_write()
        self._run(
            "INSERT OR IGNORE INTO transfers VALUES (?, ?, ?)", attempt.rail_key, receiver, attempt.amount
        )
        self.on_write()
        return self.lookup(attempt)

    def received(self):
        return [
            amount for (amount,) in self._run("SELECT amount FROM transfers WHERE receiver = ?", self.name)
        ]

    def now(self):
        return int(time.time())

    def check(self, payment, amount):
        if not payment.pay_to:
            raise ValueError("the payment has no address")

    def send(self, attempt):
        return self._write(attempt, attempt.pay_to)

    def cancel(self, attempt):
        return self._write(attempt, None)

    def lookup(self, attempt):
        for (receiver,) in self._run("SELECT receiver FROM transfers WHERE key = ?", attempt.rail_key):
            if receiver is None:
                return RailReport.failed()
            return RailReport.pending() if self.is_slow else RailReport.paid(attempt.rail_key)
        return RailReport.unknown()

    def changes(self, cursor):
        return Changes()

    def has_received(self, attempt):
        rows = self._run(
            "SELECT amount FROM transfers WHERE key = ? AND receiver = ?", attempt.rail_key, self.name
        )
        return not self.is_slow and any(Decimal(amount) >= Decimal(attempt.amount) for (amount,) in rows)


def half(request):
    return str(Decimal(request.asked) / 2)


def work_and_die(url, genesis_file, key_file, bank_file, account, step):
    """In a process of its own. A step is the moment before, or after, a write to the node or the bank."""
    real_send, steps = httpx.Client.send, iter(range(step, -1, -1))

    def take_step():
        if next(steps) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def send(http, request, **options):
        if request.url.path != "/v1/operations":
            return real_send(http, request, **options)
        take_step()
        response = real_send(http, request, **options)
        take_step()
        return response

    httpx.Client.send = send
    bank = Bank(bank_file, account)
    bank.on_write = take_step
    client = Client(url, Key.load(key_file), genesis=genesis_file, timeout=120)
    agent = Agent(client, rail=bank, on_offer=lambda offer: True, on_request=half, patience="0")
    while agent.run_once().done:
        pass
