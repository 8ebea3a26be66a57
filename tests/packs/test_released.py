"""Packs that format 1 wrote verify in every later release. Never make these fixtures again."""

import json
import subprocess
import sys
from hashlib import sha256

import pytest

from refundnet import judge_facts, verify_pack
from refundnet.packs import wording
from refundnet_protocol.ledger.log import NOTICE_KINDS
from refundnet_protocol.ledger.payments.gate import RULES
from refundnet_protocol.ledger.verdicts import Verdict
from tests.packs.stories import GENESIS, NASTY, RELEASED, members_of, released

OFFLINE = """
import sys
def forbid(event, arguments):
    writes = event == "open" and isinstance(arguments[0], str) and arguments[2] & 3
    if writes or event.startswith("socket."):
        raise SystemExit(f"{event} {arguments}")
sys.addaudithook(forbid)
from refundnet.cli import main
status = main(sys.argv[1:])
heavy = {"httpx", "trio", "fastapi", "libp2p", "rich", "sqlite3"} & sys.modules.keys()
sys.exit(f"imported {heavy}" if heavy else status)
"""


@pytest.mark.parametrize(
    ("name", "kind", "outcome", "line"),
    [
        ("receipt", "receipt", "REFUND_APPROVED", "amount: 60.25"),
        ("decision", "decision", "RECONCILE", "missing proof: the rail's final word on the attempt"),
        ("case", "case", "DECIDED", 'note: "wording 5"'),
        ("later", "receipt", "REFUND_APPROVED", "amount: 1.5"),
    ],
)
def test_a_released_pack_verifies(name, kind, outcome, line):
    pack = verify_pack(RELEASED / f"{name}.zip", GENESIS)
    assert (pack.format, pack.kind, pack.outcome) == (1, kind, outcome)
    assert line in map(str.strip, pack.summary.split("\n"))
    assert (pack.dag, pack.signers) == ((1, ("heir",)) if name == "later" else (0, ("node0",)))


def test_every_verdict_and_notice_has_an_explanation():
    assert set(wording.VERDICTS) == set(Verdict)
    assert set(wording.NOTICES) == set(NOTICE_KINDS)
    assert set(wording.RULES) == {rule.name for rule in RULES}


def test_no_sentence_of_format_1_has_changed():
    """A table may gain lines, which no earlier pack can have used."""
    for name, frozen in json.loads((RELEASED / "wording.json").read_text()).items():
        now = getattr(wording, name)
        for key, digest in frozen.items():
            assert sha256(json.dumps(now[key] if key else now).encode()).hexdigest()[:8] == digest, (
                name,
                key,
            )


def test_peoples_text_cannot_forge_a_line_or_drive_a_terminal():
    pack = verify_pack(released("case"), GENESIS)
    assert pack.input["actions"][0]["action"]["note"] == NASTY
    assert r'note: "é 退款\x1b[2J\n\nREFUND_APPROVED: \"yes\"\u202e\u2028\\n <b>{x}"' in pack.summary
    assert pack.summary.replace("\n", "").isprintable()


def test_a_decisions_input_is_a_file_of_facts_for_the_gate():
    assert judge_facts(json.loads(members_of(released("decision"))["input.json"])).decision == "RECONCILE"


def test_verify_opens_no_socket_writes_no_file_and_imports_nothing_heavy():
    words = ["verify", RELEASED / "case.zip", "--genesis", GENESIS]
    ran = subprocess.run([sys.executable, "-B", "-c", OFFLINE, *words], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert "This pack does not prove" in ran.stdout


def test_verify_tells_a_false_pack_from_bad_usage(cli, tmp_path):
    (tmp_path / "cut.zip").write_bytes(released("receipt")[:-1])
    false = cli("verify", "cut.zip", "--genesis", GENESIS, "--json")
    assert (false.status, false.json) == (1, {"valid": False, "reason": "it is truncated"})
    assert false.err == "error: cut.zip proves nothing: it is truncated\n"
    true = cli("verify", RELEASED / "decision.zip", "--genesis", GENESIS, "--json")
    assert (true.status, true.json["valid"], true.json["decision"]["rule"]) == (0, True, "outcome_unknown")
    for pack, genesis in [
        ("absent.zip", GENESIS),
        (".", GENESIS),
        ("cut.zip", "absent"),
        (GENESIS, "cut.zip"),
    ]:
        ran = cli("verify", pack, "--genesis", genesis)
        assert (ran.status, ran.err.count("\n"), "fault" in ran.err) == (2, 1, False), ran.err
