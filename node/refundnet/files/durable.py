"""Writing that a power cut cannot leave half done."""

import os
from pathlib import Path


def write_whole(path: Path, data: bytes, *, private: bool = False, replace: bool = False) -> None:
    """The file appears whole or not at all. Raises `OSError`, or `ValueError` if its name is taken."""
    path.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{os.urandom(8).hex()}")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o644)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        # Unlike a rename, a link fails if the name is taken.
        (os.replace if replace else os.link)(draft, path)
    except FileExistsError:
        raise ValueError("it exists already; move it away or choose another name") from None
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def move(source: Path, target: Path) -> None:
    """Renames with syncs, so that a power cut leaves the whole of it under one name or the other."""
    sync(source)
    source.rename(target)
    sync(target.parent)


def sync(path: Path) -> None:
    """A file's bytes, or a folder's names."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
