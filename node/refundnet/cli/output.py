"""How commands speak. All text passes through `printable`, so no stranger can drive a terminal."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Annotated

import typer

from refundnet.errors import RefundnetError
from refundnet.text import printable
from refundnet.views.codec import to_json

JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON.")]


class Status(IntEnum):
    """Exit statuses. End with one by `raise typer.Exit(Status.REFUSED)`."""

    DONE = 0
    REFUSED = 1
    BAD_INPUT = 2
    NOT_KNOWN_YET = 3


class CommandError(RefundnetError):
    """Ends the command with one line that names the cause and the remedy."""

    def __init__(self, message: str, status: Status = Status.BAD_INPUT) -> None:
        super().__init__(message)
        self.exit_status = status


def say(line: object = "", style: str | None = None) -> None:
    """Print one line. `style`, such as "bold green", shows only on a terminal."""
    if style and sys.stdout.isatty():
        from rich.console import Console
        from rich.text import Text

        Console(soft_wrap=True).print(Text(printable(line), style))
    else:
        print(printable(line), flush=True)


def warn(line: object) -> None:
    """Print one line on standard error, which `--json` leaves free for people."""
    print(printable(line), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """Print a view, or plain data that may hold views, as one line of ASCII JSON."""
    print(json.dumps(to_json(value)), flush=True)


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Print labelled values in two columns, leaving out those that are None."""
    print_table(None, [(label, value) for label, value in fields if value is not None])


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Cells are never cut or wrapped, so an id can always be copied."""
    lines = [[printable("-" if cell is None else cell) for cell in row] for row in rows]
    if header:
        lines.insert(0, list(header))
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = (cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True))
        say("  ".join(cells).rstrip(), "bold" if header and number == 0 else None)


def _width(cell: str) -> int:
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len

    return cell_len(cell)


@contextmanager
def working(label: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner on a terminal's standard error while the block runs. It yields a way to relabel it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(printable(label))) as status:
        yield lambda label: status.update(Text(printable(label)))
