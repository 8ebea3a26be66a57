"""A payment rail on loopback that can lose requests and replies, and a wallet that can die at any step."""

import json
import os
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from refundnet import Client, Key, RailReport, Wallet


class Rail(ThreadingHTTPServer):
    """`POST /pay/PAYMENT/KEY` and `POST /cancel/PAYMENT/KEY` each give the key's final status."""

    def __init__(self, faults):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # What happens to each payment's first request to pay, to its second, and so on.
        self.faults = faults
        self.statuses, self.delayed, self._asked, self._lock = {}, [], {}, threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, verb, payment, key):
        with self._lock:
            if verb == "cancel":
                return self.statuses.setdefault((payment, key), "failed")
            number = self._asked[payment] = self._asked.get(payment, -1) + 1
            fault = self.faults[number] if number < len(self.faults) else None
            if fault == "delay the request":
                self.delayed.append((payment, key))
                return None
            status = self.statuses.setdefault((payment, key), "paid")
            return None if fault == "lose the reply" else status

    def times_paid(self, payment):
        """Once the delayed requests have arrived after all."""
        with self._lock:
            for each in self.delayed:
                self.statuses.setdefault(each, "paid")
            return sum(status == "paid" for (of, _), status in self.statuses.items() if of == payment)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if status := self.server.answer(*self.path.split("/")[1:]):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(status).encode())

    def log_message(self, *_):
        pass


def wallet_on(client, rail_url, **options):
    def ask(verb):
        def call(attempt):
            with httpx.Client(verify=False, trust_env=False, timeout=120) as http:
                status = http.post(f"{rail_url}/{verb}/{attempt.payment}/{attempt.rail_key}").json()
            return RailReport.paid(attempt.rail_key) if status == "paid" else RailReport.failed()

        return call

    return Wallet(client, ask("pay"), ask("cancel"), **options)


def pay_and_die(node_url, key_file, rail_url, payment, step):
    """In a process of its own. A step is the moment before, or after, a write to the node or the rail."""
    real_send, steps = httpx.Client.send, iter(range(step, -1, -1))

    def take_step(request):
        if request.method == "POST" and next(steps) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def send(http, request, **options):
        take_step(request)
        try:
            return real_send(http, request, **options)
        finally:
            take_step(request)

    httpx.Client.send = send
    wallet = wallet_on(Client(node_url, Key.load(key_file), timeout=120), rail_url, max_attempts=5)
    assert wallet.pay(payment, idempotency_key=payment).paid
