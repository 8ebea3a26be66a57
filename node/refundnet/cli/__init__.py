"""The `refundnet` command. To add a command, write its module and give it a line in `table.py`."""

from refundnet.cli.root import main

__all__ = ["main"]
