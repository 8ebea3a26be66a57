"""Encrypted key files."""

import json

import pytest

from refundnet import Key, RefundnetError


@pytest.fixture(autouse=True)
def no_passphrase(monkeypatch):
    for name in "REFUNDNET_PASSPHRASE", "REFUNDNET_PASSPHRASE_FILE":
        monkeypatch.delenv(name, raising=False)


def test_a_key_is_encrypted_named_without_its_passphrase_and_decrypted(cli, tmp_path, monkeypatch):
    made = cli("key", "new", "alice", "--json").json
    file = tmp_path / "keys" / "alice.key"
    seed = Key.load(file).seed
    assert "a passphrase is needed" in cli("key", "encrypt", "alice").err

    # As Notepad saves it, with é in two characters.
    (tmp_path / "secret").write_bytes("\ufeffcafe\u0301 au lait\r\n".encode())
    with monkeypatch.context() as patch:
        patch.setenv("REFUNDNET_PASSPHRASE_FILE", "secret")
        assert cli("key", "encrypt", "alice").status == 0
        assert "encrypted already" in cli("key", "encrypt", "alice").err
    assert seed.hex() not in file.read_text() and file.stat().st_mode & 0o077 == 0
    assert cli("key", "list", "--json").json == [made]

    monkeypatch.setenv("REFUNDNET_PASSPHRASE", "tea")
    assert "the passphrase is wrong" in cli("key", "decrypt", "alice").err
    monkeypatch.setenv("REFUNDNET_PASSPHRASE", "caf\u00e9 au lait")
    assert cli("key", "decrypt", "alice").status == 0
    assert json.loads(file.read_text())["seed"] == seed.hex()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"memory_mib": 10**6}, "encrypted.memory_mib: must be a whole number from 1 to 1024"),
        ({"scheme": "newer"}, "upgrade refundnet"),
        ({"box": "00"}, "encrypted.box: must be 144 hexadecimal digits"),
        ({}, "the passphrase is wrong, or the file is damaged"),
    ],
)
def test_a_bad_encrypted_file_names_the_field(tmp_path, change, cause):
    sealed = {
        "scheme": "argon2id-secretbox",
        "passes": 1,
        "memory_mib": 1,
        "salt": "00" * 16,
        "box": "00" * 72,
    }
    file = tmp_path / "a.key"
    header = {"document": "refundnet key", "format": 1, "id": Key.generate().id}
    file.write_text(json.dumps({**header, "encrypted": sealed | change}))
    file.chmod(0o600)
    with pytest.raises(RefundnetError, match=cause):
        Key.load(file, "sesame")
