"""The one reader and writer of TOML and JSON files. It takes them as editors on any system save them."""

import codecs
import io
import json
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from refundnet.errors import RefundnetError
from refundnet.files.durable import write_whole
from refundnet.files.shape import check_shape

MAX_DOCUMENT_BYTES = 16 * 1024 * 1024
_CHUNK_BYTES = 1024 * 1024

# UTF-32's little-endian mark starts with UTF-16's, so it goes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class FileError(RefundnetError, ValueError):
    """A file that cannot be used. The text names the file, and the line or field."""


@contextmanager
def blaming(source: Path | str) -> Iterator[None]:
    """Report a ValueError or an OSError from the block as a `FileError` that names the file."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"{source}: {error.strerror or error}") from error
    except ValueError as error:
        raise FileError(f"{source}: {error}") from error


def decode_text(data: bytes) -> str:
    """Text with LF line ends, from UTF-8, UTF-16 or UTF-32. Unmarked text that is not UTF-8 is cp1252.

    No library reads text this way without guessing. Beautiful Soup's `UnicodeDammit`, for one, takes
    UTF-16 with no mark for cp1252, and turns bytes that are no text into Chinese.
    """
    encodings = [encoding for mark, encoding in _MARKS if data.startswith(mark)][:1]
    if not encodings and b"\0" in data[:2]:
        encodings = ["utf-16-be" if data[0] == 0 else "utf-16-le"]
    for encoding in encodings or ["utf-8", "cp1252"]:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    raise ValueError("this is not text; save it as UTF-8")


def parse_document(text: str, *, named_json: bool = False) -> dict[str, Any]:
    """The table that TOML or JSON text holds. JSON is told by its opening brace, not by a file's name."""
    check_shape(text)
    is_json = text.lstrip().startswith("{")
    try:
        return dict(json.loads(text, object_pairs_hook=unique_fields)) if is_json else tomllib.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"bad JSON: {error.msg} (at line {error.lineno}, column {error.colno})") from None
    except tomllib.TOMLDecodeError as error:
        cause = "bad JSON: it must start with {" if named_json else f"bad TOML: {error}"
        raise ValueError(cause) from None


def unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for name, value in pairs:
        if name in table:
            raise ValueError(f"the field {name!r} appears twice; remove one")
        table[name] = value
    return table


def read_limited(path: Path, max_bytes: int) -> bytes:
    """A file's or a pipe's bytes. Raises `ValueError` if there are more than `max_bytes`."""
    # One read of `max_bytes` would reserve that much memory, however small the file.
    data = io.BytesIO()
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        while size <= max_bytes and (chunk := file.read(_CHUNK_BYTES)):
            data.write(chunk)
            size = data.tell()
    if size > max_bytes:
        raise ValueError(f"it is larger than the limit of {max_bytes} bytes")
    return data.getvalue()


def read_document(path: Path) -> dict[str, Any]:
    """The table in a TOML or JSON file, or a `FileError`."""
    with blaming(path):
        data = read_limited(path, MAX_DOCUMENT_BYTES)
        return parse_document(decode_text(data), named_json=path.suffix.lower() == ".json")


def write_document(
    path: Path, table: dict[str, Any], *, private: bool = False, replace: bool = False
) -> None:
    """Write TOML if the name ends in .toml, and otherwise JSON. The file appears whole or not at all."""
    if path.suffix.lower() == ".toml":
        import tomli_w

        text = tomli_w.dumps(table)
    else:
        text = json.dumps(table, indent=2) + "\n"
    with blaming(path):
        write_whole(path, text.encode(), private=private, replace=replace)
