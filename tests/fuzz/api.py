"""Schemathesis on a local node that has the demo's records: python -m tests.fuzz.api EXAMPLES FOLDER

Further arguments are options of `schemathesis run`.
"""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import tomli_w

from refundnet_testnet.demo import command, crash
from refundnet_testnet.demo.stage import BOUND, Stage
from refundnet_testnet.network import Plan, running


def schemathesis(url, settings, examples, folder, *options):
    Path(folder).mkdir(exist_ok=True)
    config = Path(folder, f"schemathesis-{url.rpartition(':')[2]}.toml")
    config.write_text(tomli_w.dumps(settings))
    command = [Path(sys.executable).with_name("schemathesis"), "--config-file", config.name, "run"]
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    limits = ["--checks", checks, "--max-examples", examples]
    return subprocess.call([*command, f"{url}/openapi.json", *limits, *options], cwd=folder)


def main(examples, folder=".fuzz", *options):
    with ExitStack() as closing:
        network = closing.enter_context(running(Plan(bound=BOUND, policy=command.POLICY, direct=True)))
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
        # The stream never ends, and takes the same parameters as /v1/entries.
        status = schemathesis(
            network.apis[0], settings, examples, folder, "--exclude-path", "/v1/events", *options
        )
        network.wait_ready()
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
