"""What a node's container runs: `run` starts the node, and the other words do it a fault."""

import os
import shutil
import sys
from pathlib import Path

from refundnet_testnet import harm

_SEED = Path("/seed")
_NODE_PID = 1


def _run(home: Path) -> None:
    # Copies, because the node wants a home that it can write and a key that only it can read.
    os.umask(0o077)
    for path in filter(Path.is_file, _SEED.iterdir()):
        shutil.copyfile(path, home / path.name)
    os.environ.update(harm.clock_variables(_SEED))
    os.execvp("refundnet", ["refundnet", "node", "run", "--home", str(home)])


def _erase(home: Path) -> None:
    for path in home.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        # The key, settings and genesis stay, so that `refundnet node restore` finds a home.
        elif not (_SEED / path.name).is_file():
            path.unlink()


def _main(home: Path, words: list[str]) -> None:
    match words:
        case ["run"]:
            _run(home)
        case ["erase"]:
            _erase(home)
        case ["damage" | "ruin" as word, seed]:
            harm.damage(home / "data" / "node.db", int(seed), ruin=word == "ruin")
        case ["fill" | "make-room" as word]:
            harm.set_disk_full(_NODE_PID, full=word == "fill")
        case _:
            sys.exit(f"no such command: {' '.join(words)}")


if __name__ == "__main__":
    _main(Path(os.environ["REFUNDNET_HOME"]), sys.argv[1:])
