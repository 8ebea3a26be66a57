"""A base image made from this machine's own Python and libraries, for where no registry answers.

The interpreter and its shared libraries keep their paths, since they find one another by them. The image has
no shell and no package manager.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution
from importlib.util import cache_from_source
from pathlib import Path

from refundnet_testnet.docker.engine import docker
from refundnet_testnet.errors import NetworkError

_UNUSED_IN_STDLIB = re.compile(
    r"(site|dist)-packages|__pycache__|config-.*|ensurepip|idlelib|lib2to3|pydoc_data|tests?|turtledemo"
    r"|_?tkinter.*|_test.*"
)
_LIBRARY_IN_LDD = re.compile(r"^\s*(?:\S+ => )?(/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)
# The C library loads these by name, so `ldd` does not list them.
_LOADED_BY_LIBC = ("libnss_files.so.2", "libnss_dns.so.2", "libresolv.so.2", "libgcc_s.so.1")


def import_local_base(tag: str, dependencies: Iterable[Distribution]) -> None:
    if sys.platform != "linux":
        raise NetworkError("a base image can be made locally only on Linux; connect to an image registry")
    interpreter = Path(sys.executable).resolve()
    files = {str(path): path for path in [interpreter, *_with_bytecode(_standard_library())]}
    for installed in dependencies:
        root = Path(str(installed.locate_file("")))
        for path in _with_bytecode(root / name for name in installed.files or () if ".." not in name.parts):
            files[f"/opt/dependencies/{path.relative_to(root)}"] = path
    copied = {path.resolve() for path in files.values() if ".so" in path.name}
    for path in _shared_libraries([interpreter, *copied]):
        if path.resolve() not in copied:
            files[os.path.normpath(path)] = path
    with tempfile.NamedTemporaryFile(prefix="refundnet-base-", suffix=".tar") as archive:
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            _pack(tar, files, interpreter)
        archive.flush()
        environment = f"ENV PATH=/usr/local/bin PYTHONHOME={sys.base_prefix!r} LANG=C.UTF-8"
        docker("import", "--change", environment, archive.name, tag, timeout_s=600)


def _standard_library() -> Iterator[Path]:
    for folder, folders, names in os.walk(sysconfig.get_path("stdlib")):
        folders[:] = [name for name in folders if not _UNUSED_IN_STDLIB.fullmatch(name)]
        yield from (Path(folder, name) for name in names if not _UNUSED_IN_STDLIB.fullmatch(name))


def _with_bytecode(paths: Iterable[Path]) -> Iterator[Path]:
    # A container cannot write bytecode of its own, and starts twice as slowly without it.
    for path in paths:
        companions = [Path(cache_from_source(str(path)))] if path.suffix == ".py" else []
        yield from (file for file in (path, *companions) if file.suffix != ".pyi" and file.is_file())


def _shared_libraries(binaries: list[Path]) -> set[Path]:
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    libraries = set(map(Path, _LIBRARY_IN_LDD.findall(listing)))
    optional = [
        libc.with_name(name) for libc in libraries if libc.name == "libc.so.6" for name in _LOADED_BY_LIBC
    ]
    return libraries | {path for path in [*optional, Path("/etc/ld.so.cache")] if path.is_file()}


def _pack(tar: tarfile.TarFile, files: dict[str, Path], interpreter: Path) -> None:
    link = Path("/usr/local/bin/python")
    for folder in sorted({folder for name in [*files, str(link)] for folder in Path(name).parents[:-1]}):
        tar.addfile(_entry(folder, tarfile.DIRTYPE, 0o755))
    tar.addfile(_entry(Path("/tmp"), tarfile.DIRTYPE, 0o1777))
    if str(link) not in files:
        entry = _entry(link, tarfile.SYMTYPE, 0o777)
        entry.linkname = str(interpreter)
        tar.addfile(entry)
    for name, path in files.items():
        status = path.stat()
        entry = _entry(Path(name), tarfile.REGTYPE, 0o755 if status.st_mode & 0o100 else 0o644)
        # Bytecode counts only while its source keeps its time.
        entry.size, entry.mtime = status.st_size, int(status.st_mtime)
        with path.open("rb") as file:
            tar.addfile(entry, file)


def _entry(path: Path, kind: bytes, mode: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(str(path.relative_to("/")))
    entry.type, entry.mode = kind, mode
    return entry
