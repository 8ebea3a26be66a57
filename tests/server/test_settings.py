import json

import pytest

from refundnet import Key, RefundnetError
from refundnet.cli import main
from refundnet.files.genesis import save_genesis
from refundnet.server.home import Home, HomeError, create_home
from refundnet.server.settings import Settings, load_settings, peers_to_dial
from refundnet.web.addresses import Address, parse_address
from refundnet_protocol.genesis import genesis_from_dict

KEYS = [Key(bytes([number]) * 32) for number in range(3)]
GENESIS = genesis_from_dict(
    {
        "format": 1,
        "name": "test",
        "policy": {"assets": {"credit": {"decimals": 2}}},
        "validators": [
            {"name": "a", "key": KEYS[0].id, "address": "/dns4/a.example/tcp/7600"},
            {"name": "b", "key": KEYS[1].id, "address": "/ip4/127.0.0.1/tcp/7601"},
            {"name": "c", "key": KEYS[2].id},
        ],
    }
)


@pytest.fixture
def load(tmp_path):
    def load(text, environment=(), head="format = 1\n", encoding="utf-8", **flags):
        (tmp_path / "node.toml").write_bytes((head + text).encode(encoding))
        return load_settings(tmp_path / "node.toml", dict(environment), flags)

    return load


def test_flags_override_variables_which_override_the_file(load):
    text = 'max_peers = 1\nlog_level = "debug"\nlog_format = "json"\npeers = []'
    variables = {
        "REFUNDNET_MAX_PEERS": "2",
        "REFUNDNET_LOG_LEVEL": "ERROR",
        "REFUNDNET_LOG_FORMAT": "",
        "REFUNDNET_PEERS": "/dns/a/tcp/1, b:2",
    }
    assert load(text, variables, max_peers="3") == Settings(
        max_peers=3, log_level="error", log_format="json", peers=(Address("a", 1), Address("b", 2))
    )


def test_a_file_saved_by_notepad_reads_the_same(load):
    assert load("max_peers = 1\r\npeers = []\r\n", encoding="utf-16") == Settings(max_peers=1, peers=())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('api_lisen = "a:1"', "unknown field 'api_lisen'; did you mean api_listen?"),
        ("api_listen = 7401", "api_listen: must be an address in quotes"),
        ('api_listen = "localhost"', "api_listen: 'localhost' is not HOST:PORT"),
        ('api_listen = "127.0.0.1:70000"', "api_listen: '70000' is not a port"),
        ('api_listen = "127.0.0:1"', "api_listen: '127.0.0' is neither an IP address nor a host name"),
        ('p2p_listen = "/ip4/example.org/tcp/1"', "p2p_listen: 'example.org' is not an IPv4 address"),
        ('peers = ["/ip4/127.0.0.1/udp/1"]', "peers: '/ip4/127.0.0.1/udp/1' is not a multiaddr"),
        ('peers = ["/ip4/127.0.0.1/tcp/1/p2p/Qm0"]', "peers: 'Qm0' is not the peer id"),
        ("max_peers = true", "max_peers: must be a whole number from 0 to 512"),
        ('log_level = "loud"', "log_level: must be one of debug"),
        ("max_peers =", "bad TOML"),
    ],
)
def test_a_bad_setting_names_the_file_and_the_field(load, text, message):
    with pytest.raises(RefundnetError) as error:
        load(text)
    assert f"node.toml: {message}" in str(error.value)


def test_an_emptied_or_newer_file_is_not_taken_for_the_defaults(load):
    with pytest.raises(RefundnetError, match="format: is missing"):
        load("", head="")
    with pytest.raises(RefundnetError, match="format: 2 is newer than this release reads"):
        load("novel = 1", head="format = 2\n")


def test_a_bad_override_names_the_variable_or_the_flag(load):
    with pytest.raises(RefundnetError, match=r"^REFUNDNET_MAX_PEERS: must be a whole number"):
        load("", {"REFUNDNET_MAX_PEERS": "-1"})
    with pytest.raises(RefundnetError, match=r"^--peer: 'x' is not"):
        load("", peers=["x"])


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "node-1.example"])
def test_addresses_round_trip(host):
    assert parse_address(Address(host, 9, KEYS[0].public).multiaddr) == Address(host, 9, KEYS[0].public)
    assert parse_address(Address(host, 9).host_port) == Address(host, 9)


def test_peers_replace_the_genesis_addresses_which_name_their_keys():
    own = KEYS[0].public
    assert peers_to_dial(Settings(), GENESIS, own) == (Address("127.0.0.1", 7601, KEYS[1].public),)
    assert peers_to_dial(Settings(peers=()), GENESIS, own) == ()


def test_a_validator_listens_beyond_loopback_only_if_its_genesis_address_is():
    assert [Settings.for_node(GENESIS, key.public, {}).p2p_listen for key in KEYS] == [
        Address("0.0.0.0", 7600),
        Address("127.0.0.1", 7601),
        Address("127.0.0.1", 7501),
    ]


def test_a_new_home_reads_back_and_is_never_overwritten(tmp_path):
    settings = Settings(peers=(Address("::1", 1, KEYS[1].public),), log_format="json")
    home = create_home(tmp_path / "home", GENESIS, KEYS[0], settings)
    with pytest.raises(HomeError, match="already holds a node"):
        create_home(home.path, GENESIS, KEYS[1], Settings())
    assert load_settings(home.settings_file, {}, {}) == settings
    assert Key.load(home.key_file).id == KEYS[0].id
    assert home.key_file.stat().st_mode & 0o077 == 0


def test_init_makes_a_follower_unless_given_a_validators_key(tmp_path, capsys):
    save_genesis(tmp_path / "genesis.json", GENESIS)
    KEYS[1].save(tmp_path / "b.key")
    for role, flags in ("follower", []), ("validator", ["--key", str(tmp_path / "b.key")]):
        home = Home(tmp_path / role)
        command = ["node", "init", "--json", "--home", str(home.path), "--genesis"]
        assert main([*command, str(tmp_path / "genesis.json"), *flags]) == 0
        summary = json.loads(capsys.readouterr().out)
        assert (summary["role"], summary["id"]) == (role, Key.load(home.key_file).id)


def test_running_what_is_not_a_home_says_how_to_make_one(tmp_path, capsys):
    assert main(["node", "run", "--home", str(tmp_path)]) == 2
    assert "refundnet node init" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
