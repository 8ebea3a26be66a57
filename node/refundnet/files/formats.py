"""The header of the files that this program writes for itself: what the file is, and in which version."""

from collections.abc import Collection
from typing import Any

from refundnet_protocol.fields import Fields

FORMAT = 1


def headed(document: str, body: dict[str, Any]) -> dict[str, Any]:
    return {"document": f"refundnet {document}", "format": FORMAT, **body}


def open_headed(document: str, data: object, known: Collection[str]) -> Fields:
    """The fields of a document of this kind, or a ValueError that says what it is instead."""
    header = Fields(data, "", None)
    found = header.data.get("document")
    if found != f"refundnet {document}":
        instead = f", but a {found[:40]}" if isinstance(found, str) else ""
        raise ValueError(f"this is not a refundnet {document}{instead}")
    header.check_format(FORMAT)
    return Fields(data, "", ("document", "format", *known))
