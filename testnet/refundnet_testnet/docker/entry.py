"""What a node's container runs: `run` to start the node, or `erase` to lose its data."""

import os
import shutil
import sys
from pathlib import Path

_SEED = Path("/seed")


def _run(home: Path) -> None:
    # Copies, because the node wants a home that it can write and a key that only it can read.
    os.umask(0o077)
    for path in filter(Path.is_file, _SEED.iterdir()):
        shutil.copyfile(path, home / path.name)
    os.execvp("refundnet", ["refundnet", "node", "run", "--home", str(home)])


def _erase(home: Path) -> None:
    for path in home.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        # The key, settings and genesis stay, so that `refundnet node restore` finds a home.
        elif not (_SEED / path.name).is_file():
            path.unlink()


if __name__ == "__main__":
    {"run": _run, "erase": _erase}[sys.argv[1]](Path(os.environ["REFUNDNET_HOME"]))
