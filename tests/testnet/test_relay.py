"""The relay as a process, between sockets that the test holds."""

import asyncio
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from refundnet_testnet import relay as relay_module
from refundnet_testnet.network.ports import LOOPBACK, claim_ports
from refundnet_testnet.relay import set_faults


class Bench:
    def __init__(self, ports, target, stack):
        self.ports, self.target, self.stack = ports, target, stack
        self.link, self.other_link, self.dead_link = ports.link(0, 1), ports.link(1, 0), ports.link(0, 2)

    def dial(self, port):
        return self.stack.enter_context(socket.create_connection((LOOPBACK, port), timeout=60))

    def connect(self, port):
        near = self.dial(port)
        far = self.stack.enter_context(self.target.accept()[0])
        far.settimeout(60)
        return near, far

    def faults(self, cut=(), delay_ms=None):
        set_faults(self.ports.control, cut, delay_ms or {})


@pytest.fixture(scope="module")
def relay():
    with claim_ports(3) as ports, socket.create_server((LOOPBACK, ports.p2p(0))) as target:
        target.settimeout(60)
        ends = {
            ports.link(0, 1): ports.p2p(0),
            ports.link(1, 0): ports.p2p(0),
            ports.link(0, 2): ports.p2p(2),
        }
        routes = [f"{port}:{LOOPBACK}:{to}" for port, to in ends.items()]
        command = [sys.executable, "-m", "refundnet_testnet.relay", LOOPBACK, str(ports.control), *routes]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                while process.poll() is None:
                    with suppress(OSError):
                        set_faults(ports.control, [], {})
                        break
                    time.sleep(0.05)
                yield ports, target
            finally:
                process.terminate()
            assert (process.stderr.read(), process.wait()) == ("", 0)


@pytest.fixture
def bench(relay):
    with ExitStack() as stack:
        bench = Bench(*relay, stack)
        bench.faults()
        yield bench


def read_to_end(connection):
    received = bytearray()
    with suppress(ConnectionResetError):
        while chunk := connection.recv(1 << 20):
            received += chunk
    return received


def carries(near, far):
    near.sendall(b"?")
    far.sendall(b"!")
    return (far.recv(1), near.recv(1)) == (b"?", b"!")


@pytest.mark.parametrize("delay_ms", [0, 20])
def test_more_than_every_buffer_holds_arrives_whole_and_before_the_close(bench, delay_ms):
    bench.faults(delay_ms={bench.link: delay_ms})
    near, far = bench.connect(bench.link)
    sent = os.urandom(24 << 20)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(read_to_end, far)
        near.sendall(sent)
        near.close()
    assert received.result() == sent


def test_a_cut_ends_both_sides_and_refuses_new_ones_on_that_link_only(bench):
    near, far = bench.connect(bench.link)
    bystanders = bench.connect(bench.other_link)
    assert carries(near, far)
    bench.faults(cut=[bench.link])
    assert read_to_end(near) == read_to_end(far) == read_to_end(bench.dial(bench.link)) == b""
    assert carries(*bystanders)
    bench.faults()
    assert carries(*bench.connect(bench.link))


def test_a_cut_loses_what_a_slow_link_still_held(bench):
    bench.faults(delay_ms={bench.link: 60_000})
    near, far = bench.connect(bench.link)
    near.sendall(b"late")
    bench.faults(cut=[bench.link])
    assert read_to_end(far) == b""


def test_nothing_crosses_a_slow_link_early_in_either_direction(bench):
    near, far = bench.connect(bench.link)
    bench.faults(delay_ms={bench.link: 150})
    for sender, receiver in (near, far), (far, near):
        sent_at = time.monotonic()
        sender.sendall(b"x")
        assert receiver.recv(1) == b"x"
        assert time.monotonic() - sent_at >= 0.15


def test_removing_a_delay_lets_no_byte_overtake(bench):
    near, far = bench.connect(bench.link)
    bench.faults(delay_ms={bench.link: 300})
    near.sendall(b"first ")
    bench.faults()
    near.sendall(b"second")
    near.close()
    assert read_to_end(far) == b"first second"


@pytest.mark.parametrize("delay_ms", [0, 60_000])
def test_a_receiver_that_reads_nothing_blocks_the_sender_instead_of_filling_the_relay(bench, delay_ms):
    bench.faults(delay_ms={bench.link: delay_ms})
    near, _ = bench.connect(bench.link)
    near.settimeout(0.5)
    with pytest.raises(TimeoutError):
        for _ in range(128):
            near.sendall(bytes(1 << 20))
    bench.faults(cut=[bench.link])


def test_a_link_to_a_dead_node_closes(bench):
    assert read_to_end(bench.dial(bench.dead_link)) == b""


@pytest.mark.parametrize(
    "line",
    [
        b"GET / HTTP/1.1",
        b"[]",
        b'{"cut": [LINK, 1], "delay_ms": {}}',
        b'{"cut": [LINK], "delay_ms": {"LINK": -1}}',
        b'{"cut": [LINK], "delay_ms": {"LINK": "5"}}',
        b"[" * 5000,
    ],
    ids=["http", "list", "unknown link", "negative delay", "text delay", "deep"],
)
def test_a_bad_control_line_is_refused_whole(bench, line):
    near, far = bench.connect(bench.link)
    control = bench.dial(bench.ports.control)
    control.sendall(line.replace(b"LINK", b"%d" % bench.link) + b"\n")
    assert read_to_end(control).startswith(b"refused: ")
    assert carries(near, far)


def test_a_name_that_is_slow_to_fail_holds_up_no_other(monkeypatch):
    released, asked = threading.Event(), []

    def look_up(name):
        asked.append(name)
        if name == "stopped":
            released.wait(60)
            raise socket.gaierror
        return "127.0.0.1"

    async def dial():
        stopped = relay_module._Host("stopped")
        redials = asyncio.gather(*(stopped.address() for _ in range(50)), return_exceptions=True)
        await asyncio.sleep(0)
        assert await relay_module._Host("running").address() == "127.0.0.1"
        assert not redials.done()
        released.set()
        await redials

    monkeypatch.setattr(socket, "gethostbyname", look_up)
    asyncio.run(dial())
    assert sorted(asked) == ["running", "stopped"]


def test_what_is_sent_before_the_far_end_is_connected_arrives(bench):
    for number in range(50):
        near = bench.dial(bench.link)
        near.sendall(b"first")
        near.sendall(bytes([number]))
        near.close()
        with bench.target.accept()[0] as far:
            far.settimeout(60)
            assert read_to_end(far) == b"first" + bytes([number])
