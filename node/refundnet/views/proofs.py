"""The JSON shapes with which a node proves its answers to a light client. All bytes are in base64."""

from dataclasses import dataclass

MAX_PROVED_SEQUENCES = 256
MAX_PROVED_SUBJECTS = 32


@dataclass(frozen=True)
class ProvedEntry:
    """An encoded entry of the log, and its Merkle path: the digests one after another."""

    encoded: str
    path: str


@dataclass(frozen=True)
class Proofs:
    """Paths to one certified checkpoint, and what the client lacks to know its validators.

    `paths` has one for each sequence that was asked for. `entries` are those that fix the subjects, the votes
    that enacted later charters, and the checkpoint's own last entry, which shows the ledger's clock. If its
    commit logged nothing, `changes` shows the clock instead. With `more`, take the handovers and votes, and
    ask again. `attestation` is null then, and before anything is certified.
    """

    handovers: tuple[str, ...]
    attestation: str | None = None
    paths: tuple[str, ...] = ()
    entries: tuple[ProvedEntry, ...] = ()
    changes: str | None = None
    more: bool = False
