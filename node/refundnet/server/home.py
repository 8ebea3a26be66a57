"""A node's home folder. All but `data/` is the operator's; `data/` can be fetched again from peers."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from refundnet.errors import RefundnetError
from refundnet.files.documents import read_document, write_document
from refundnet.files.genesis import load_genesis, save_genesis
from refundnet.files.keys import Key, read_public_key
from refundnet.server.settings import Settings, settings_to_dict
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.keys import SigningKey


class HomeError(RefundnetError):
    pass


@dataclass(frozen=True)
class Home:
    path: Path

    @property
    def settings_file(self) -> Path:
        return self.path / "node.toml"

    @property
    def genesis_file(self) -> Path:
        return self.path / "genesis.json"

    @property
    def key_file(self) -> Path:
        return self.path / "node.key"

    @property
    def lock_file(self) -> Path:
        return self.path / "node.lock"

    @property
    def data_dir(self) -> Path:
        return self.path / "data"

    @property
    def database_file(self) -> Path:
        return self.data_dir / "node.db"

    @property
    def evidence_dir(self) -> Path:
        """The pieces of sealed evidence that this node keeps."""
        return self.data_dir / "evidence"

    @property
    def damage_file(self) -> Path:
        """Exists once damage has been found in the data, and says what it is."""
        return self.data_dir / "DAMAGED"

    @property
    def repair_file(self) -> Path:
        """The copy that a repair is building."""
        return self.data_dir / "repair" / "node.db"

    @property
    def repaired_file(self) -> Path:
        """A repair's complete copy, for the moment before it takes the damaged one's place."""
        return self.data_dir / "repaired.db"

    @property
    def compact_dir(self) -> Path:
        """Where `node compact` builds its copy. Whatever it leaves there when it is killed can be deleted."""
        return self.data_dir / "compact"

    @property
    def key_in_use_file(self) -> Path:
        """Exists once the node has met another with its key. The node does not start until it is deleted."""
        return self.path / "KEY_IN_USE"

    @property
    def peers_file(self) -> Path:
        return self.path / "peers.json"

    def read_damage(self) -> str | None:
        """What the mark of damage says, if there is one."""
        try:
            # A running node asks every second. Opening fails if descriptors have run out, and this does not.
            self.damage_file.stat()
            return self.damage_file.read_text(errors="replace").strip()
        except FileNotFoundError:
            return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Two processes with one key would sign twice. The kernel frees the lock however its holder ends."""
        if not self.settings_file.exists():
            raise HomeError(
                f"{self.path} is not a node's home: it has no {self.settings_file.name}; "
                "make one with `refundnet node init`"
            )
        with self.lock_file.open("a+", errors="replace") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                file.seek(0)
                holder = f"another node (process {file.read(20).strip() or 'unknown'})"
                raise HomeError(
                    f"{self.path} is already in use by {holder}; stop it, or choose another --home"
                ) from None
            # The number only helps a person, so a full disk need not keep the node from starting.
            with suppress(OSError):
                file.truncate(0)
                os.write(file.fileno(), f"{os.getpid()}\n".encode())
            yield


def damaged_copies_in(data_dir: Path) -> list[Path]:
    """The folders of damaged data that repairs have set aside, oldest first."""
    return sorted(data_dir.glob("damaged-[0-9][0-9][0-9][0-9][0-9][0-9]-*"))


def create_home(path: Path, genesis: Genesis, key: SigningKey | Path, settings: Settings) -> Home:
    """Replaces nothing. The settings go last, so a home that has them is whole.

    A key file is copied as it is, so an encrypted one stays encrypted.
    """
    home = Home(path)
    for file in (home.settings_file, home.data_dir):
        if file.exists():
            raise HomeError(f"{path} already holds a node ({file.name}); choose another --home")
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    public = read_public_key(key) if isinstance(key, Path) else key.public
    if not home.key_file.exists() or read_public_key(home.key_file) != public:
        if isinstance(key, Path):
            write_document(home.key_file, read_document(key), private=True)
        else:
            Key(key.seed).save(home.key_file)
    if not home.genesis_file.exists() or load_genesis(home.genesis_file).network != genesis.network:
        save_genesis(home.genesis_file, genesis)
    write_document(home.settings_file, settings_to_dict(settings))
    return home
