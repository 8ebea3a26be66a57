"""Builds the node's image from the installed package.

Each image is tagged with a hash of what goes into it, so nothing is built twice and nothing stale is run.
"""

import compileall
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from py_compile import PycInvalidationMode

from refundnet_testnet.docker.dependencies import installed_dependencies, requirements_text
from refundnet_testnet.docker.engine import docker, has_image
from refundnet_testnet.docker.local_base import import_local_base
from refundnet_testnet.errors import NetworkError

BASE_VARIABLE = "REFUNDNET_BASE_IMAGE"
"""Names a Python image to build on in place of the official one, or is `local` to ask no registry."""

_OFFICIAL_IMAGE = f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"
_PACKAGES = ("refundnet_protocol", "refundnet", "refundnet_testnet")
_HERE = Path(__file__).parent
_COMMAND = b"#!/usr/local/bin/python\nimport sys\nfrom refundnet.cli import main\nsys.exit(main())\n"
_BUILD_TIMEOUT_S = 1800
_PULL_TIMEOUT_S = 600


def ensure_image(tell: Callable[[str], None]) -> str:
    """The name of an image that holds the running code, built if it is not there yet."""
    base = _ensure_base(tell)
    context = {"Dockerfile": (_HERE / "Dockerfile").read_bytes(), "home/.keep": b"", **_source()}
    image = f"refundnet:{version('refundnet')}-{_hash(base, context)}"
    if not has_image(image):
        tell(f"Building the image {image}.")
        _build(image, context, f"BASE={base}")
    return image


def _ensure_base(tell: Callable[[str], None]) -> str:
    python_image = os.environ.get(BASE_VARIABLE) or _OFFICIAL_IMAGE
    dependencies = installed_dependencies()
    context = {
        "Dockerfile": (_HERE / "base.Dockerfile").read_bytes(),
        "requirements.txt": requirements_text(dependencies).encode(),
    }
    pulled = f"refundnet-base:{_hash(python_image, context)}"
    local = f"refundnet-base:local-{_hash(sys.version, context, (_HERE / 'local_base.py').read_bytes())}"
    if python_image == "local":
        reason = f"{BASE_VARIABLE} is `local`"
    elif has_image(pulled):
        return pulled
    elif (failure := _fetch(python_image, tell)) is None:
        tell(f"Installing libraries on {python_image}. This happens once.")
        _build(pulled, context, f"PYTHON_IMAGE={python_image}")
        return pulled
    else:
        reason = f"No registry gave {python_image} ({failure})"
    tell(f"{reason}, so the base image is made from this machine's Python.")
    if not has_image(local):
        import_local_base(local, dependencies.values())
    return local


def _fetch(image: str, tell: Callable[[str], None]) -> NetworkError | None:
    if not has_image(image):
        tell(f"Pulling {image}.")
        try:
            docker("pull", "--quiet", "--", image, timeout_s=_PULL_TIMEOUT_S)
        except NetworkError as error:
            return error
    return None


def _source() -> dict[str, bytes]:
    metadata = f"Metadata-Version: 2.1\nName: refundnet\nVersion: {version('refundnet')}\n"
    found = {
        "root/usr/local/bin/refundnet": _COMMAND,
        f"root/opt/refundnet/refundnet-{version('refundnet')}.dist-info/METADATA": metadata.encode(),
    }
    for package in _PACKAGES:
        folder = Path(str(files(package)))
        for path in sorted(folder.rglob("*")):
            if path.is_file() and path.suffix != ".pyc":
                found[f"root/opt/refundnet/{package}/{path.relative_to(folder)}"] = path.read_bytes()
    return found


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _build(image: str, context: dict[str, bytes], argument: str) -> None:
    with tempfile.TemporaryDirectory(prefix="refundnet-image-") as folder:
        for name, content in context.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        compileall.compile_dir(
            folder,
            quiet=2,
            stripdir=str(Path(folder, "root")),
            prependdir="/",
            invalidation_mode=PycInvalidationMode.UNCHECKED_HASH,
        )
        # The image's user owns none of this, and must read it whatever our umask is.
        for path in Path(folder).rglob("*"):
            path.chmod(0o755 if path.is_dir() or path.parent.name == "bin" else 0o644)
        docker(
            "build", "--force-rm", "--tag", image, "--build-arg", argument, folder, timeout_s=_BUILD_TIMEOUT_S
        )
