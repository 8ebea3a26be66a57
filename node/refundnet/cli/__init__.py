"""The `refundnet` command. To add a command, write it in `commands/` and list it in `table.py`."""

from refundnet.cli.root import main

__all__ = ["main"]
