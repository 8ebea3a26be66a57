"""A container's health check: `node PORT` passes if the node is ready, and `relay PORT` if the relay listens.

It runs every few seconds in every container, so it imports no HTTP client.
"""

import socket
import sys

if __name__ == "__main__":
    kind, port = sys.argv[1:]
    try:
        with socket.create_connection(("127.0.0.1", int(port)), timeout=8) as connection:
            if kind == "node":
                connection.sendall(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
                answer = connection.makefile("rb").read(4096).decode(errors="replace")
                if not answer.startswith("HTTP/1.1 200"):
                    sys.exit(answer.partition("\r\n\r\n")[2] or "no answer")
    except OSError as error:
        sys.exit(str(error))
