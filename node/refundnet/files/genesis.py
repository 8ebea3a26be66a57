"""Genesis and policy files, in TOML or JSON."""

from pathlib import Path
from typing import Any

from refundnet.files.documents import FileError, blaming, read_document, write_document
from refundnet.files.keyring import Keyring
from refundnet_protocol.genesis import Genesis, genesis_from_dict, genesis_to_dict
from refundnet_protocol.policy import Policy, policy_from_dict


def load_genesis(path: Path) -> Genesis:
    with blaming(path):
        return genesis_from_dict(read_document(path))


def save_genesis(path: Path, genesis: Genesis, *, replace: bool = False) -> None:
    write_document(path, genesis_to_dict(genesis), replace=replace)


def load_policy(path: Path, base: Policy | None = None) -> Policy:
    """Read a file that holds only what differs from `base`, or from the defaults."""
    with blaming(path):
        return policy_from_dict(read_policy_document(path), base)


def read_policy_document(path: Path) -> dict[str, Any]:
    """A policy file's table. An own bound may stand under a local name, as `replay --suggest` writes it."""
    document = read_document(path)
    if isinstance(listed := document.get("agent_bounds"), dict):
        document["agent_bounds"] = by_id = {}
        for name, bounds in listed.items():
            try:
                agent = Keyring().agent(name)
            except ValueError as error:
                problem = f"{name[:80]!r} is not a known agent, so write its did:key there"
                raise FileError(f"{path}: agent_bounds: {problem} ({error})") from None
            if agent in by_id:
                raise FileError(f"{path}: agent_bounds: lists {agent} twice; remove one")
            by_id[agent] = bounds
    return document
