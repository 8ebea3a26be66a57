"""Serves the page's files, under a policy that lets no text become script and nothing leave the node."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path

from fastapi import APIRouter, Request, Response

from refundnet.api.problems import not_found

router = APIRouter(include_in_schema=False)

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self' 'sha256-{}'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


@router.get("/")
async def get_page(request: Request) -> Response:
    return await get_file(request, "index.html")


@router.get("/dashboard/static/{name}")
async def get_file(request: Request, name: str) -> Response:
    if name not in _files():
        raise not_found("dashboard file", repr(name[:80]))
    content, media_type = _files()[name]
    headers = {
        "content-security-policy": _policy(),
        "referrer-policy": "no-referrer",
        # The browser asks each time, so an upgrade never leaves it with modules of two releases.
        "cache-control": "no-cache",
        "etag": f'"{sha256(content).hexdigest()[:32]}"',
    }
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=media_type)


@cache
def _policy() -> str:
    """The page's one inline script is allowed by its hash."""
    script = _files()["index.html"][0].partition(b"<script>")[2].partition(b"</script>")[0]
    return _POLICY.format(b64encode(sha256(script).digest()).decode())


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """A request's name is only ever a key here, never a path."""
    return {
        path.name: (path.read_bytes(), _MEDIA_TYPES[path.suffix])
        for path in Path(__file__).with_name("static").iterdir()
        if path.suffix in _MEDIA_TYPES
    }
