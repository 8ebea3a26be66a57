"""Runs one command, and turns whatever ends it into an exit status and at most one line of error."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from contextvars import copy_context
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from refundnet.cli.output import Status, print_json, warn
from refundnet.cli.table import COMMANDS, Command, Table
from refundnet.errors import RefundnetError

DEBUG_VARIABLE = "REFUNDNET_DEBUG"
_COMPLETION_VARIABLE = "_REFUNDNET_COMPLETE"
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if len(words) < 2 and all(_is_group(word) for word in words):
        words.append("--help")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Other people's text may not fit this terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command = build([word for word in _being_completed() or words if word != "--"])
        status = copy_context().run(command.main, words, prog_name="refundnet", standalone_mode=False)
        sys.stdout.flush()
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Status.DONE
    except (Exception, BaseExceptionGroup) as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        if "--json" in words and (receipt := getattr(error, "receipt", None)):
            print_json(receipt)
        return _report(error)
    return status if isinstance(status, int) else Status.DONE


def build(words: Sequence[str] | None) -> TyperGroup:
    """The command tree. Commands that `words` do not name are only a line in the help; None loads all."""
    app = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_root)
    _add(app, COMMANDS, words)
    root = typer.main.get_command(app)
    assert isinstance(root, TyperGroup)
    _keep_examples_whole(root)
    return root


def _add(app: typer.Typer, commands: Mapping[str, Command], words: Sequence[str] | None) -> None:
    for name, (target, summary) in commands.items():
        found = _load(target) if words is None or name in words[:1] else lambda: None
        if isinstance(found, Table):
            table, found = found, typer.Typer(help=found.help)
            _add(found, table.commands, words and words[1:])
        if isinstance(found, typer.Typer):
            app.add_typer(found, name=name, short_help=summary)
        else:
            assert callable(found)
            app.command(name, short_help=summary)(found)


def _being_completed() -> list[str]:
    """The words typed so far, if a shell is asking how they might go on."""
    if _COMPLETION_VARIABLE not in os.environ:
        return []
    return (os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS", "")).split()[1:]


def _load(target: str) -> object:
    module, _, name = target.partition(":")
    return getattr(import_module(module), name)


def _is_group(name: str) -> bool:
    return name in COMMANDS and COMMANDS[name].target.endswith(":app")


def _keep_examples_whole(root: Any) -> None:
    # Help is re-wrapped, but for a paragraph that starts with a backspace. An example must stay whole.
    commands = [root]
    for command in commands:
        if isinstance(command, TyperGroup):
            commands.extend(command.commands.values())
        if command.help:
            command.help = command.help.replace("\n\nExample", "\n\n\b\nExample")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("refundnet", version("refundnet"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Agents agree on refunds, with no central authority.

    Exit status: 0 done, 1 refused by the rules, 2 bad usage or input, 3 outcome not known yet.

    Example: refundnet demo
    """


def _report(error: BaseException) -> int:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error:
        case KeyboardInterrupt():
            return _INTERRUPTED
        case typer.Exit():
            return error.exit_code
        case typer.TyperException():
            context = getattr(error, "ctx", None)
            path = context.command_path if context else "refundnet"
            message = f"{error.format_message().rstrip('.')} (see `{path} --help`)"
        case OSError(strerror=str(cause), filename=name) if name is not None:
            message = f"{name}: {cause}"
        case RefundnetError() | ValueError() | OSError():
            message = str(error)
        case _:
            message = f"a fault in refundnet: {error!r}; set {DEBUG_VARIABLE}=1 for a traceback to report"
    warn(f"error: {message}")
    return error.exit_status if isinstance(error, RefundnetError) else Status.BAD_INPUT
