import json
import logging

import pytest
import structlog

from refundnet.server.logs import configure_logging

WORDS = 'x" level=info\n2026 error forged \x1b[2J\u202e'


@pytest.fixture(autouse=True)
def restore(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    yield
    structlog.reset_defaults()


def test_a_peers_words_stay_one_quoted_value_in_a_text_log(capsys):
    configure_logging("info", "text")
    structlog.get_logger().debug("hidden")
    structlog.get_logger().warning("peer dropped", reason=WORDS, block=b"\x01\xff", absent=None)
    assert capsys.readouterr().err.split(" ", 1)[1] == (
        'warning peer dropped reason="x\\" level=info\\n2026 error forged \\x1b[2J\\u202e" block=01ff\n'
    )


def test_a_json_log_holds_the_words_and_the_libraries_lines_too(capsys):
    configure_logging("info", "json")
    structlog.get_logger().info("peer dropped", reason=WORDS, long="x" * 100_000)
    logging.getLogger("hypercorn.error").error("bad %s", WORDS)
    text = capsys.readouterr().err
    ours, theirs = map(json.loads, text.splitlines())
    assert (ours["reason"], theirs["message"]) == (WORDS, f"bad {WORDS}")
    assert text.isascii()
    assert len(text) < 3000
