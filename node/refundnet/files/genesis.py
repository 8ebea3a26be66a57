"""Genesis and policy files, in TOML or JSON."""

from pathlib import Path

from refundnet.files.documents import blaming, read_document, write_document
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
        return policy_from_dict(read_document(path), base)
