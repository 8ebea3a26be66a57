"""Running a policy on a history, and fitting one to it."""

import json
import random
import shlex
import tomllib
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from statistics import median

import pytest

from refundnet import Key
from refundnet.files.genesis import load_genesis
from refundnet.files.keyring import Keyring
from refundnet.replay.history import ReadOptions, read_history
from refundnet.replay.offline import run_offline
from refundnet.replay.outlook import count_stopped, suggest
from refundnet.replay.rules import Rules, ledger_name
from refundnet.replay.sponsors import run_with_sponsors
from refundnet.replay.suggestion import fit_policy
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.policy import Policy, policy_to_dict
from refundnet_testnet.histories import write_history
from tests.manual import examples
from tests.replay.test_command import SAMPLE, Page, lines, write
from tests.replay.test_offline import ALPHA

DAY_S, ONE = 24 * 3600, 10**18
APPROVED, LOOP, HELD = "REFUND_APPROVED", "CYCLE_DETECTED", "HELD_FOR_ARBITRATION"
STOPPED = (LOOP, HELD, "SUBGRAPH_HALTED", "BOUND_EXCEEDED", "LIMIT_REACHED")
needs_alpha = pytest.mark.skipif(
    not ALPHA.exists(), reason="set REFUNDNET_ALPHA to the Bitcoin Alpha history"
)


def verdicts(ran):
    return [row["verdict"] for row in lines(ran)]


def rows_of(path):
    return read_history(Path(path), ReadOptions()).rows


def two_way_market(seed, *, assets=("usd",), skew=1.0, count=500):
    """Everyone buys and sells, a few far more than the rest."""
    chance, names = random.Random(seed), [f"agent{number}" for number in range(120)]
    weights = [1 / rank**skew for rank in range(1, len(names) + 1)]
    rows = []
    for number in range(count):
        sender, receiver = chance.choices(names, weights, k=2)
        if sender != receiver:
            amount = f"{0.01 + chance.lognormvariate(3, 0.7):.2f}"
            rows.append(
                (10**9 + number * DAY_S // 5, f"t{number}", sender, receiver, amount, chance.choice(assets))
            )
    return write(rows, "asset")


def marketplace(seed):
    write_history(Path("history.csv"), 1000, seed)
    return "history.csv"


def busiest_windows(rows, asset):
    """By brute force, from the rows of `--json`."""
    touching = defaultdict(list)
    for row in rows:
        if (row["asset"] or "credit") == asset:
            for agent in (row["sender_id"], row["receiver_id"]):
                touching[agent].append((datetime.fromisoformat(row["time"]), Decimal(row["amount"])))
    return [
        max(sum(amount for at, amount in own if timedelta(0) <= end - at < timedelta(30)) for end, _ in own)
        for own in touching.values()
    ]


@pytest.mark.parametrize(
    "history",
    [
        pytest.param(lambda: ALPHA, id="alpha", marks=needs_alpha),
        pytest.param(lambda: marketplace(1), id="marketplace"),
        pytest.param(lambda: two_way_market(1), id="two-way"),
        pytest.param(lambda: two_way_market(2, skew=0), id="equals"),
        pytest.param(lambda: two_way_market(3, skew=1.4, assets=("usd", "€ cash")), id="two assets"),
    ],
)
def test_a_suggestion_spares_its_history_and_keeps_its_limits(cli, history):
    file = history()
    ran = cli("replay", file, "--suggest", "policy.toml")
    assert ran.status == 0, ran.err
    rows = lines(cli("replay", file, "--policy", "policy.toml", "--json"))
    assert sum(row["verdict"] in STOPPED for row in rows) <= 0.002 * len(rows)

    policy = tomllib.loads(Path("policy.toml").read_text(encoding="utf-8"))
    agents = {row[column] for row in rows for column in ("sender_id", "receiver_id")}
    assert len(policy.get("agent_bounds", ())) <= len(agents) / 4
    for name in {row["asset"] or "credit" for row in rows}:
        asset = policy["assets"][ledger_name(name)]
        assert Decimal(asset["loop_allowance"]) <= Decimal(asset["bound"])
        assert Decimal(asset["bound"]) <= 10 * median(busiest_windows(rows, name))


@needs_alpha
@pytest.mark.parametrize(
    ("flags", "counts"),
    [
        ("--bound 600", (1326, 90, 19, 101, 0)),
        ("--protocol-version 2", (1445, 91, 0, 0, 0)),
        ("--protocol-version 2 --cycle-window forever", (1388, 148, 0, 0, 0)),
        ("--protocol-version 2 --bound 600", (1326, 90, 15, 97, 8)),
        ("--loop-allowance 50", (1527, 9, 0, 0, 0)),
    ],
)
def test_each_version_gives_the_counts_of_a_brute_force_reading(cli, flags, counts):
    found = Counter(verdicts(cli("replay", ALPHA, "--json", *flags.split())))
    assert tuple(found[verdict] for verdict in (APPROVED, *STOPPED[:4])) == counts


@pytest.mark.parametrize(
    ("flags", "version"),
    [
        ("", 1),
        ("--bound 5", 1),
        ("--loop-allowance 0", 2),
        ("--agent-bound bob=5", 2),
        ("--protocol-version 2", 2),
    ],
)
def test_the_version_is_the_first_unless_a_later_flag_is_given(cli, flags, version):
    assert cli("replay", SAMPLE, "--report", "r.html", *flags.split()).status == 0
    texts = Page("r.html").texts
    assert texts[texts.index("Protocol version") + 1] == str(version)


def test_flags_set_an_allowance_and_own_bounds_and_override_a_policy(cli):
    file = write([(1, "t", "a=b", "c", 500), (2, "u", "c", "a=b", 5)])
    Path("p.toml").write_text(
        '[assets.credit]\ndecimals = 2\nbound = "100"\n[agent_bounds."a=b"]\ncredit = "500"'
    )
    for flags, expected in {
        "--bound 100 --agent-bound a=b=500 --loop-allowance 5": [APPROVED, APPROVED],
        "--bound 100 --agent-bound a=b=500 --loop-allowance 4.99": [APPROVED, LOOP],
        "--policy p.toml --loop-allowance 5": [APPROVED, APPROVED],
        "--policy p.toml": [APPROVED, LOOP],
        "--policy p.toml --cycle-window 0": [APPROVED, APPROVED],
        "--policy p.toml --agent-bound a=b=499": [HELD, "SUBGRAPH_HALTED"],
    }.items():
        assert verdicts(cli("replay", file, "--json", *flags.split())) == expected, flags


def test_a_networks_allowance_shows_as_it_does_offline(cli, start_solo):
    solo = start_solo(policy={"assets": {"credit": {"loop_allowance": "10.5"}}})
    file = write([(1, "t", "a", "b", 90), (2, "u", "b", "a", "10.5"), (3, "v", "b", "a", "0.01")])
    live = cli("replay", file, "--node", solo.url).out
    assert live == cli("replay", file, "--loop-allowance", "10.5").out
    assert "within the allowance: 1 refund" in live


def test_a_networks_policy_applies_to_a_history_of_its_keys(cli):
    one, two, absent = (Key(bytes([number]) * 32).id for number in range(3))
    policy = {
        "assets": {"USD": {"decimals": 2}, "eur": {"decimals": 2}},
        "agent_bounds": {absent: {"eur": "1"}},
        "named_subgraphs": {
            "firm": {"members": [one, two], "bounds": {"USD": "10"}},
            "club": {"sponsor": absent, "bounds": {"USD": "1"}},
        },
    }
    Path("p.json").write_text(json.dumps(policy))
    file = write([(1, "t", one, "x", 6, "usd"), (2, "u", two, "y", 6, "usd")], "asset")
    ran = cli("replay", file, "--policy", "p.json", "--json")
    assert verdicts(ran) == [APPROVED, HELD]
    assert "1 agent that the history lacks" in ran.err
    assert "listed member of these subgraphs: club." in ran.err


@pytest.mark.parametrize(
    ("policy", "flags", "message"),
    [
        ("", "--agent-bound 5", "write NAME=AMOUNT"),
        ("", "--agent-bound Bob=5", "has no agent 'Bob'"),
        ("", "--agent-bound bob=5 --agent-bound bob=6", "two bounds"),
        ("", "--loop-allowance -1", "--loop-allowance: '-1' is not an amount"),
        ("", "--loop-allowance 1 --protocol-version 1", "version 1 cannot take a loop allowance"),
        ("", "--suggest s.toml --protocol-version 1", "version 1 cannot take --suggest"),
        ("", "--protocol-version 99", "this release has 1 to"),
        ("", "--suggest p.toml --policy p.toml", "would be written over p.toml"),
        ("", "--policy p.toml --node http://127.0.0.1:1", "the network's own bound"),
        ("[agent_bounds.bob]", "--policy p.toml", "agent_bounds.bob: must give a bound"),
        ("validators = []", "--policy p.toml", "p.toml: this is a genesis"),
        ("assets.a.decimals = 0\nassets.b.decimals = 0", "--policy p.toml", "pass --asset with one of a, b"),
        ('assets.a.decimals = 0\nagent_bounds.bob.b = "1"', "--policy p.toml", "field 'agent_bounds.bob.b'"),
        (
            "assets.a.decimals = 0\nagent_bounds.bob.a = 1",
            "--policy p.toml",
            "bob.a: must be an amount in quotes",
        ),
    ],
)
def test_rules_that_cannot_run_are_one_line(cli, policy, flags, message):
    Path("p.toml").write_text(policy)
    ran = cli("replay", SAMPLE, *flags.split())
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert message in ran.err


def test_the_second_half_is_what_the_first_halfs_policy_file_gives(cli):
    file = two_way_market(4)
    ran = cli("replay", file, "--suggest", "whole.toml", "--report", "r.html")
    source = Path(file).read_text().splitlines(keepends=True)
    Path("first.jsonl").write_text("".join(source[: len(source) // 2]))
    assert cli("replay", "first.jsonl", "--suggest", "first.json").status == 0
    later = Counter(verdicts(cli("replay", file, "--policy", "first.json", "--json"))[len(source) // 2 :])
    stopped = later.total() - later[APPROVED]
    counts = (later.total(), later[LOOP], later[HELD], stopped - later[LOOP] - later[HELD])
    cells = ["the second half, left alone", *map(str, counts), f"{stopped / later.total():.2%}"]
    assert stopped > 0
    assert cells in Page("r.html").rows
    assert " ".join(cells) in " ".join(ran.out.split())


def test_sponsors_grant_what_a_refund_needs_up_to_their_limit(cli):
    amounts = (90, 20, 890, 1)
    rows = rows_of(
        write([(number, f"t{number}", "shop", f"b{number}", a) for number, a in enumerate(amounts)])
    )
    rules = Rules(Policy(), bounds=(("", 100 * ONE),), protocol_version=2)
    found = [(each.judgement.verdict, each.was_granted) for each in run_with_sponsors(rows, rules, 10)]
    assert found == [(APPROVED, False), (APPROVED, True), (APPROVED, True), (HELD, False)]


@pytest.mark.parametrize("seed", range(4))
def test_no_ring_moves_more_than_the_report_says(cli, seed):
    outlook = suggest(rows_of(two_way_market(1, count=200)), Policy())
    (asset,) = outlook.assets
    busiest = [own.agent for own in sorted(outlook.rules.own_bounds, key=lambda own: -own.bound)]
    # With the bounds as they are, they would stop the ring before its allowance did.
    rules = outlook.rules._replace(policy=Policy(bound_window_ms=1))
    chance = random.Random(seed)
    for ring, most in ((["x", "y", "z"], asset.ring), ([*busiest, "x", "y", "z"][:3], asset.widest_ring)):
        hops = [chance.randrange(3) if seed else number % 3 for number in range(300)]
        sizes = [max(1, most // ONE // chance.choice([6, 30, 1000])) for _ in hops]
        sent = [(n, f"t{n}", ring[hop], ring[hop - 1], sizes[n], "usd") for n, hop in enumerate(hops)]
        moved = Counter()
        for each in run_offline(rows_of(write(sent, "asset")), rules):
            moved[each.row.sender] += each.row.amount * (each.verdict == APPROVED)
        assert 0 < min(moved.values()) <= most


def test_a_suggestion_that_misses_its_aim_says_so(cli):
    # Two of the six agents send a hundred times the median, and only one may have its own bound.
    small = [(1, "s", "a", "b", 1), (1, "t", "c", "d", 1)]
    file = write([*small, (2, "u", "e", "f", 100), (3, "v", "f", "e", 100)])
    assert "misses the aim" in cli("replay", file, "--suggest", "p.toml").out
    ran = cli("replay", file, "--suggest", "p.toml", "--json")
    assert (len(lines(ran)), "misses the aim" in ran.err) == (4, True)


def test_a_chain_of_linked_agents_is_broken_up(cli):
    # Nobody is near the bound of 10 alone, but each refund of 2 is a link.
    chain = [(n, f"t{n}", f"a{n}", f"a{n + 1}", 2) for n in range(30)]
    rows = rows_of(write([(0, f"q{n}", f"s{n}", f"r{n}", 1) for n in range(30)] + chain))
    rules = fit_policy(rows, Policy()).rules
    assert rules.bounds == (("", 10 * ONE),)
    assert count_stopped(run_offline(rows, rules._replace(own_bounds=()))).held > 0
    assert count_stopped(run_offline(rows, rules)).total == 0


def test_a_longer_cycle_window_is_covered_by_own_bounds(cli):
    steady = [(n * 40 * DAY_S, f"t{n}", *("ab" if n % 2 else "ba"), 10) for n in range(60)]
    quiet = [(0, f"q{n}", f"s{n}", f"r{n}", 10) for n in range(4)]
    rows = rows_of(write(quiet + steady))
    rules = fit_policy(rows, Policy(cycle_window_ms=FOREVER_MS)).rules
    assert (rules.agents_with_own_bound, count_stopped(run_offline(rows, rules)).total) == ({"a", "b"}, 0)


@pytest.mark.parametrize("name", ['x"\n[assets.y]', "<script>\x1b", "\u202e.\\"])
def test_any_name_goes_through_the_policy_file_and_the_report(cli, name):
    file = write([(n, f"t{n}", name, f"b{n}", "0.001", name) for n in range(30)], "asset")
    ran = cli("replay", file, "--suggest", "p.toml", "--report", "r.html")
    assert (ran.status, ran.out.replace("\n", "").isprintable()) == (0, True)
    assert "script" not in Page("r.html").tags
    assert list(tomllib.loads(Path("p.toml").read_text(encoding="utf-8"))["agent_bounds"]) == [name]
    assert set(verdicts(cli("replay", file, "--policy", "p.toml", "--json"))) == {APPROVED}


def test_one_row_is_enough_for_a_suggestion_and_none_is_not(cli):
    assert cli("replay", write([(1, "t", "a", "b", 5)]), "--suggest", "p.toml").status == 0
    ran = cli("replay", "history.jsonl", "--suggest", "p.toml", "--where", "amount=6")
    assert (ran.status, "no refunds to suggest a policy from" in ran.err) == (2, True)


def test_the_manual_carries_a_suggestion_into_a_genesis(cli):
    Path("refunds.csv").write_text((SAMPLE.parent / "market.csv").read_text())
    commands = [shlex.split(line)[1:] for line in examples("replay.md").splitlines()]
    assert cli(*commands[0]).status == 0
    assert cli("key", "new", "first").status == 0
    unnamed = cli("genesis", "create", "--name", "x", "--validator", "a=first", "--policy", "policy.toml")
    assert (unnamed.status, "agent_bounds: 'shop'" in unnamed.err) == (2, True)
    for words in commands[1:]:
        ran = cli(*words)
        assert ran.status == 0, (words, ran.err)
    suggested = tomllib.loads(Path("policy.toml").read_text())
    founded = policy_to_dict(load_genesis(Path("genesis.toml")).policy)
    assert founded["assets"] == suggested["assets"]
    assert founded["agent_bounds"] == {Keyring().agent("shop"): suggested["agent_bounds"]["shop"]}
