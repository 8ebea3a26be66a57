"""The ZIP, in one form only: fixed members in a fixed order, stored, with no dates or spare fields.

`zipfile` would not do. What it writes may change with Python or zlib, and what it reads can hide data
that another unzipper would show.
"""

import struct
from collections.abc import Mapping
from zlib import crc32

from refundnet.errors import RefundnetError
from refundnet.nesting import load_json

# Format 2 is laid out as format 1. Its proof is of protocol version 2, whose entries have dates.
PACK_FORMAT = 2
DOCUMENT = "refundnet evidence pack"
MAX_PACK_BYTES = 32 * 1024 * 1024
MAX_MANIFEST_BYTES = 4096

MANIFEST = "manifest.json"
SUMMARY = "summary.txt"
INPUT = "input.json"
DECISION = "decision.json"
ENTRIES = "entries.msgpack"
PROOF = "proof.msgpack"
# Every format starts with its manifest, stored, so that any release can name a newer one.
MEMBERS = (MANIFEST, SUMMARY, INPUT, DECISION, ENTRIES, PROOF)

_LOCAL, _CENTRAL, _END = b"PK\3\4", b"PK\1\2", b"PK\5\6"
# Version needed, flags, method, time, date, CRC-32, both sizes, and the lengths of the name and extra field.
_FIELDS = struct.Struct("<5H3I2H")
_HEADER_BYTES = len(_LOCAL) + _FIELDS.size
_VERSION, _MADE_ON_UNIX, _JANUARY_1_1980, _PLAIN_FILE = 10, 3 << 8 | 20, 0x21, 0o100644 << 16
_ENCRYPTED = 0x41


class FalsePack(RefundnetError, ValueError):
    """A pack, or a receipt, that proves nothing. The text gives the reason."""

    exit_status = 1


def write_zip(members: Mapping[str, bytes]) -> bytes:
    body, directory = bytearray(), bytearray()
    for name, data in members.items():
        sizes = (len(data), len(data), len(name), 0)
        fields = _FIELDS.pack(_VERSION, 0, 0, 0, _JANUARY_1_1980, crc32(data), *sizes)
        place = struct.pack("<3H2I", 0, 0, 0, _PLAIN_FILE, len(body))
        directory += _CENTRAL + struct.pack("<H", _MADE_ON_UNIX) + fields + place + name.encode()
        body += _LOCAL + fields + name.encode() + data
    end = struct.pack("<4H2IH", 0, 0, len(members), len(members), len(directory), len(body), 0)
    return bytes(body + directory + _END + end)


def starts_like_pack(data: bytes) -> bool:
    return data.startswith(_LOCAL) and data.startswith(MANIFEST.encode(), _HEADER_BYTES)


def read_members(data: bytes) -> dict[str, bytes]:
    """Nothing is inflated or written. `check_form` accounts for the bytes that this passes over."""
    if len(data) > MAX_PACK_BYTES:
        raise FalsePack(f"it is oversized: the limit is {MAX_PACK_BYTES} bytes")
    if not data.startswith(_LOCAL):
        raise FalsePack("it has data before its first member" if _LOCAL in data else "it is not a ZIP file")
    members: dict[str, bytes] = {}
    at = 0
    while data.startswith(_LOCAL, at):
        name, content, at = _read_member(data, at, members)
        members[name] = content
        if name == MANIFEST:
            read_manifest(content)
    if len(data) < at + len(_CENTRAL):
        raise FalsePack("it is truncated")
    if not data.startswith(_CENTRAL, at):
        raise FalsePack(f"it has stray data after {list(members)[-1]}")
    if missing := [name for name in MEMBERS if name not in members]:
        raise FalsePack(f"it lacks {', '.join(missing)}")
    return members


def check_form(data: bytes, members: Mapping[str, bytes]) -> None:
    expected = write_zip({name: members[name] for name in MEMBERS})
    if data == expected:
        return
    if expected.startswith(data):
        raise FalsePack("it is truncated")
    if data.startswith(expected):
        raise FalsePack("it has data after its end")
    raise FalsePack("its ZIP headers were changed, or it was zipped again; use the file as it was exported")


def read_manifest(content: bytes) -> dict[str, object]:
    try:
        manifest = load_json(content)
    except (ValueError, RecursionError):
        raise FalsePack(f"{MANIFEST} is not JSON") from None
    if not isinstance(manifest, dict) or manifest.get("document") != DOCUMENT:
        raise FalsePack(f"{MANIFEST} is not that of a {DOCUMENT}")
    version = manifest.get("format")
    if type(version) is not int or version < 1:
        raise FalsePack(f"{MANIFEST} names no format")
    if version > PACK_FORMAT:
        raise FalsePack(f"its format, {version}, is newer than this release reads; upgrade refundnet")
    return manifest


def _read_member(data: bytes, at: int, earlier: Mapping[str, bytes]) -> tuple[str, bytes, int]:
    if len(data) < at + _HEADER_BYTES:
        raise FalsePack("it is truncated")
    _, flags, method, _, _, _, stored, size, name_bytes, extra = _FIELDS.unpack_from(data, at + len(_LOCAL))
    at += _HEADER_BYTES
    start = at + name_bytes + extra
    if len(data) < start:
        raise FalsePack("it is truncated")
    name = data[at : at + name_bytes].decode("latin-1")
    if name not in MEMBERS:
        raise FalsePack(f"it holds an extra member, {name[:80]!a}")
    if name in earlier:
        raise FalsePack(f"it holds {name} twice")
    if flags & _ENCRYPTED:
        raise FalsePack(f"{name} is encrypted")
    limit = MAX_MANIFEST_BYTES if name == MANIFEST else MAX_PACK_BYTES
    if max(stored, size) > limit:
        raise FalsePack(f"{name} is oversized: it claims {max(stored, size)} bytes, and the limit is {limit}")
    if method or stored != size:
        raise FalsePack(f"{name} is compressed, which no pack's member is; use the file as it was exported")
    if len(data) < start + size:
        raise FalsePack(f"it is truncated, inside {name}")
    return name, data[start : start + size], start + size
