"""Schemathesis on a local node that has the demo's records: python -m tests.fuzz.api EXAMPLES FOLDER"""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import tomli_w

from refundnet_testnet.demo import command, crash
from refundnet_testnet.demo.stage import BOUND, Stage
from refundnet_testnet.network import Plan, running


def main(examples, folder=".fuzz"):
    Path(folder).mkdir(exist_ok=True)
    with ExitStack() as closing:
        network = closing.enter_context(running(Plan(bound=BOUND, direct=True)))
        stage = Stage(network, closing, quiet=True)
        for play in command.CHAPTERS:
            if play is not crash.play:
                play(stage)
        receipts = [receipt for chapter in stage.chapters for receipt in chapter.receipts]
        ids = {
            each
            for receipt in receipts
            for each in (receipt.id, receipt.operation, receipt.subject, receipt.case)
        }
        settings = {
            # Real ids get past the 404s. Waiting is what `wait` and `seen` are for, and it finds nothing.
            "dictionaries": {
                "ids": {"values": sorted(ids - {None})},
                "agents": {"values": sorted({receipt.signer for receipt in receipts})},
            },
            "parameters": {
                "query.wait": 0,
                "query.seen": 0,
                "path.id": {"dictionary": "ids", "probability": 0.8},
                "path.agent": {"dictionary": "agents", "probability": 0.8},
            },
        }
        (Path(folder) / "schemathesis.toml").write_text(tomli_w.dumps(settings))
        checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
        status = subprocess.call(
            [
                Path(sys.executable).with_name("schemathesis"),
                "--config-file",
                "schemathesis.toml",
                "run",
                f"{network.apis[0]}/openapi.json",
                "--checks",
                checks,
                "--max-examples",
                examples,
                # It never ends, and takes the same parameters as /v1/entries.
                "--exclude-path",
                "/v1/events",
            ],
            cwd=folder,
        )
        network.wait_ready()
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
