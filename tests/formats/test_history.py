"""A released version's rules never change: histories that a release wrote must run to its checkpoints.

A checkpoint covers every receipt's bytes, every changed row and every snapshot. If this fails, a rule or a
stored byte has changed without a new protocol version. Never remake the history to make it pass.
The scripts in `history/` say how each was made.
"""

import json
import lzma
from functools import cache
from pathlib import Path

import msgpack
import pytest

from refundnet.files.genesis import load_genesis
from refundnet_protocol.replica.audit import Audit, Discrepancy
from refundnet_protocol.store import MemoryStore

FOLDER = Path(__file__).parent / "history/1"
ENDS = [json.loads(line) for line in (FOLDER / "checkpoints.jsonl").read_text().splitlines()]
# Where version 1 keeps these fields in an entry. The test reads the bytes, so that it trusts no decoder.
HEIGHT, RECEIPT_ACTION, RECEIPT_VERDICT, RECEIPT_CAUSE, NOTICE_KIND = 1, 14, 16, 17, 4
# No log can hold these. One is for dry runs, and the other for facts that the ledger would have refused.
NEVER_LOGGED = {"reason LIMIT_REACHED dry_run_search", "reason ATTEMPT_REFUSED authority_unknown"}


@cache
def networks(folder=FOLDER):
    return msgpack.unpackb(lzma.decompress((folder / "networks.msgpack.xz").read_bytes()))


def replay(network, folder, writes=()):
    (folder / "genesis.json").write_text(network["genesis"])
    source, scratch = MemoryStore(), MemoryStore()
    source.apply((table, key, value) for table, rows in network["tables"].items() for key, value in rows)
    source.apply(writes)
    audit = Audit(load_genesis(folder / "genesis.json"), source, scratch, scratch.apply)
    list(audit.run(list(source.tables)))
    return audit.findings


def kinds_in(network, after_height=-1):
    for _, row in network["tables"].get("ledger_log", ()):
        entry = msgpack.unpackb(row)
        fields = msgpack.unpackb(entry[1:])
        if fields[HEIGHT] <= after_height:
            continue
        if entry.startswith(b"R"):
            yield f"action {fields[RECEIPT_ACTION]}"
            yield f"verdict {fields[RECEIPT_VERDICT]}"
            yield f"reason {fields[RECEIPT_VERDICT]} {fields[RECEIPT_CAUSE]}"
        else:
            yield f"notice {fields[NOTICE_KIND]}"


@pytest.mark.parametrize("place", range(len(ENDS)), ids=[each["name"] for each in ENDS])
def test_a_history_of_release_1_runs_to_its_checkpoint(place, tmp_path):
    findings, end = replay(networks()[place], tmp_path), ENDS[place]
    assert (findings.height, findings.checkpoint) == (end["height"], end["checkpoint"])
    assert findings.changes_of_validators == end["changes_of_validators"]
    assert findings.certificates > 0


def test_the_histories_have_every_action_verdict_reason_and_notice_of_release_1():
    declared = set((FOLDER / "declared.txt").read_text().splitlines())
    assert {kind for network in networks() for kind in kinds_in(network)} == declared - NEVER_LOGGED
    assert any(each["changes_of_validators"] for each in ENDS)


def test_the_history_of_release_2_crosses_the_switch_with_every_action_and_verdict(tmp_path):
    folder = FOLDER.with_name("2")
    (network,), end = networks(folder), json.loads((folder / "checkpoints.jsonl").read_text())
    findings = replay(network, tmp_path)
    assert (findings.height, findings.checkpoint) == (end["height"], end["checkpoint"])
    assert load_genesis(tmp_path / "genesis.json").protocol_version == findings.changes_of_validators == 1
    entries = (msgpack.unpackb(row) for _, row in network["tables"]["ledger_log"])
    switch = next(msgpack.unpackb(each[1:])[HEIGHT] for each in entries if b"validators_changed" in each)
    assert set(kinds_in(network, switch)) >= set((folder / "declared.txt").read_text().splitlines())


def test_a_replay_notices_one_changed_receipt(tmp_path):
    network = networks()[0]
    key, row = next(each for each in network["tables"]["ledger_log"] if b"REFUND_APPROVED" in each[1])
    false = msgpack.packb(msgpack.unpackb(row).replace(b"\xafREFUND_APPROVED", b"\xaeCYCLE_DETECTED"))
    with pytest.raises(Discrepancy, match="the rules give REFUND_APPROVED"):
        replay(network, tmp_path, [("ledger_log", key, false)])
