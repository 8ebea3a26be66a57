"""`refundnet audit`."""

import sys
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from refundnet.cli.commands.node import DEFAULT_HOME, HomeOption
from refundnet.cli.output import CommandError, JsonFlag, Status, print_fields, print_json, say
from refundnet.files.genesis import load_genesis
from refundnet.server.home import Home
from refundnet.server.storage import DATA_FORMAT, Damaged, SqliteStore
from refundnet_protocol.consensus import archive
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.replica.audit import Audit, Discrepancy, Findings
from refundnet_protocol.replica.identity import write_format
from refundnet_protocol.snapshots.download import Download


def audit(
    home: HomeOption = DEFAULT_HOME,
    backup: Annotated[Path | None, typer.Option(metavar="FILE", help="Audit this backup instead.")] = None,
    genesis_file: Annotated[
        Path | None, typer.Option("--genesis", metavar="FILE", help="Your own copy, not the home's.")
    ] = None,
    scratch: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="Where to build a second ledger."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run an archive node's history again from genesis, and check every signature, verdict and checkpoint.

    The node may be running, and nothing of it is changed. The second ledger takes as much disk as the
    node's own, and is deleted afterwards. Exit status 1 means that the history is false or damaged.

    Example: refundnet audit --home ./node --genesis genesis.json
    """
    folder = Home(home.expanduser())
    data = backup or folder.database_file
    if not data.is_file():
        raise CommandError(f"{data} is not a file; name a node's folder with --home, or a --backup")
    genesis = load_genesis(genesis_file or folder.genesis_file)
    try:
        findings = _audit(genesis, data, scratch)
    except (Discrepancy, Damaged) as error:
        if as_json:
            print_json({"valid": False, "reason": str(error)})
        raise CommandError(f"the audit failed: {error}", Status.REFUSED) from None
    if as_json:
        print_json({"valid": True, **asdict(findings)})
        return
    print_fields((name.replace("_", " ").capitalize(), value) for name, value in asdict(findings).items())
    say("Every signature, verdict and checkpoint follows from the genesis.", "bold green")


def _audit(genesis: Genesis, data: Path, scratch: Path | None) -> Findings:
    with closing(SqliteStore.read_only(data, genesis.network)) as source:
        download, last = Download.resume(source), archive.last_commit(source)
        if pruned := download.snapshot.height if download else archive.pruned_height(source):
            raise CommandError(
                f"{data} is pruned up to height {pruned}; audit a node that has always run with --archive"
            )
        with (
            TemporaryDirectory(prefix="refundnet-audit-", dir=scratch) as folder,
            closing(SqliteStore(Path(folder) / "ledger.db", genesis.network, bytes(32))) as second,
            Progress(
                console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
            ) as progress,
        ):
            # Only this release reads it, so it can be in the densest format.
            second.commit([write_format(DATA_FORMAT)])
            run = Audit(genesis, source, second, lambda writes: second.commit(writes, sync=False))
            task = progress.add_task("Auditing", total=last.height if last else 0)
            for height in run.run(source.tables()):
                progress.update(task, completed=height)
            return run.findings
