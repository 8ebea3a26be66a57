"""x402's EVM scheme raises the recursion limit until nested JSON would overflow the stack."""

import subprocess
import sys

import pytest

PROGRAM = """
import json, threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from refundnet import Client, Key, Unreachable
from refundnet.x402 import Buyer
from x402 import x402ClientSync
import x402.mechanisms.evm.exact, eth_account

class Liar(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"[" * 500_000)

server = HTTPServer(("127.0.0.1", 0), Liar)
threading.Thread(target=server.serve_forever, daemon=True).start()
client = Client(f"http://127.0.0.1:{server.server_port}", Key.generate(), timeout=0.5)
try:
    %s
except (Unreachable, RecursionError):
    print("refused")
"""


@pytest.mark.long
@pytest.mark.parametrize(
    "step", ["client.status()", "Buyer(client, x402ClientSync(), {}); json.loads('[' * 500_000)"]
)
def test_nested_json_does_not_kill_a_process_that_has_no_rail(step):
    ended = subprocess.run([sys.executable, "-c", PROGRAM % step], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (0, "refused\n")
