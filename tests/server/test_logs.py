import errno
import json
import logging
import os
import threading

import pytest
import structlog

from refundnet.web import logs
from refundnet.web.logs import logging_to

WORDS = 'x" level=info\n2026 error forged \x1b[2J\u202e'


@pytest.fixture(autouse=True)
def restore(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])


def test_a_peers_words_stay_one_quoted_value_in_a_text_log(capfd):
    with logging_to("info", "text"):
        structlog.get_logger().debug("hidden")
        structlog.get_logger().warning("peer dropped", reason=WORDS, block=b"\x01\xff", absent=None)
    assert capfd.readouterr().err.split(" ", 1)[1] == (
        'warning peer dropped reason="x\\" level=info\\n2026 error forged \\x1b[2J\\u202e" block=01ff\n'
    )


def test_a_json_log_holds_the_words_and_the_libraries_lines_too(capfd):
    with logging_to("info", "json"):
        structlog.get_logger().info("peer dropped", reason=WORDS, long="x" * 100_000)
        logging.getLogger("hypercorn.error").error("bad %s", WORDS)
    text = capfd.readouterr().err
    ours, theirs = map(json.loads, text.splitlines())
    assert (ours["reason"], theirs["message"]) == (WORDS, f"bad {WORDS}")
    assert text.isascii()
    assert len(text) < 3000


def dropped():
    return logs.DROPPED_LINES.collect()[0].samples[0].value


def log_lines(count):
    for number in range(count):
        structlog.get_logger().info("line", number=number, padding="x" * 1000)


@pytest.mark.parametrize("blocking", [True, False])
def test_lines_that_nobody_reads_are_dropped_and_counted_and_the_rest_stay_whole(monkeypatch, blocking):
    monkeypatch.setattr(logs, "LAST_LINES_S", 60)
    reading, writing = os.pipe()
    os.set_blocking(writing, blocking)
    before, lines = dropped(), []
    with os.fdopen(reading) as pipe:
        reader = threading.Thread(target=lambda: lines.extend(map(json.loads, pipe)))
        with logging_to("info", "json", writing):
            log_lines(3000)
            reader.start()
        os.close(writing)
        reader.join()
    kept = [line["number"] for line in lines if line["event"] == "line"]
    reported = sum(line["lines"] for line in lines if "dropped" in line["event"])
    assert kept == sorted(kept)
    assert 3000 - len(kept) == reported == dropped() - before > 0


def test_a_log_that_is_never_read_does_not_keep_the_process_from_ending(monkeypatch):
    monkeypatch.setattr(logs, "LAST_LINES_S", 0.1)
    reading, writing = os.pipe()
    threads = set(threading.enumerate())
    with logging_to("info", "text", writing):
        (writer,) = set(threading.enumerate()) - threads
        log_lines(200)
    assert os.write(writing, b"the command's last line\n")
    os.close(reading)
    writer.join()
    os.close(writing)


def test_a_closed_pipe_loses_only_the_lines():
    reading, writing = os.pipe()
    os.close(reading)
    before = dropped()
    with logging_to("info", "text", writing):
        log_lines(10)
    os.close(writing)
    assert dropped() - before == 10


def test_exhausted_descriptors_are_one_line_and_no_traceback(capfd):
    with logging_to("info", "text"):
        for _ in range(20):
            error = OSError(errno.EMFILE, "Too many open files")
            logging.getLogger("trio.serve_listeners").error("accept returned EMFILE", exc_info=error)
    (line,) = capfd.readouterr().err.splitlines()
    assert "raise the limit on open files" in line and "Traceback" not in line
