"""Turns the flags of `refundnet replay` into what the replay takes. Each error names its flag."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from refundnet.cli.output import CommandError
from refundnet.files.documents import blaming
from refundnet.replay.header import COLUMNS, folded
from refundnet.replay.history import History, agent_key, agents_of, assets_of
from refundnet.replay.numbers import DECIMALS
from refundnet.replay.policy_file import read_rules
from refundnet.replay.rules import OwnBound, Rules, by_asset
from refundnet_protocol.amounts import parse_amount
from refundnet_protocol.policy import Policy, policy_from_dict
from refundnet_protocol.versions import NEWEST_VERSION, OLDEST_VERSION


class RuleFlags(NamedTuple):
    """The flags that set the rules of an offline run, as they were typed. They override the policy file."""

    policy: Path | None = None
    bound: str | None = None
    loop_allowance: str | None = None
    agent_bounds: Sequence[str] = ()
    cycle_window: str | None = None
    bound_window: str | None = None
    protocol_version: int | None = None
    suggests: bool = False

    def check(self) -> None:
        """Refuse a flag that is wrong whatever the history, before a long one is read."""
        self._with_windows(Policy())
        _amount("--bound", self.bound)
        _amount("--loop-allowance", self.loop_allowance, allow_zero=True)
        for pair in self.agent_bounds:
            _agent_bound(pair)
        if self.suggests and self.protocol_version == OLDEST_VERSION:
            raise CommandError(_needs_newer_version("--suggest"))

    def rules(self, history: History, asset: str | None) -> tuple[Rules, list[str]]:
        """The rules for this history, and notes on what the policy file has that does not apply."""
        rules, notes = read_rules(self.policy, history, asset) if self.policy else (Rules(Policy()), [])
        assets = assets_of(history.rows)
        rules = rules._replace(policy=self._with_windows(rules.policy), protocol_version=self._version())
        if self.bound is not None:
            rules = rules._replace(bounds=by_asset(dict.fromkeys(assets, _amount("--bound", self.bound))))
        if self.loop_allowance is not None:
            allowance = _amount("--loop-allowance", self.loop_allowance, allow_zero=True)
            rules = rules._replace(loop_allowances=by_asset(dict.fromkeys(assets, allowance)))
        if self.agent_bounds:
            rules = rules._replace(own_bounds=self._own_bounds(history, rules.own_bounds))
        if rules.protocol_version == OLDEST_VERSION and (rules.loop_allowances or rules.own_bounds):
            raise CommandError(_needs_newer_version("a loop allowance or an own bound"))
        return rules, notes

    def _version(self) -> int:
        """A command line that release 1 took keeps its verdicts. Any later rule flag means today's rules."""
        is_later = self.policy or self.suggests or self.agent_bounds or self.loop_allowance is not None
        return self.protocol_version or (NEWEST_VERSION if is_later else OLDEST_VERSION)

    def _with_windows(self, base: Policy) -> Policy:
        windows = {"cycle_window": self.cycle_window, "bound_window": self.bound_window}
        try:
            return policy_from_dict({name: text for name, text in windows.items() if text is not None}, base)
        except ValueError as error:
            raise CommandError("--" + str(error).replace("_window", "-window", 1)) from None

    def _own_bounds(self, history: History, from_policy: Sequence[OwnBound]) -> tuple[OwnBound, ...]:
        agents = {agent_key(name): name for name in agents_of(history.rows)}
        given: dict[str, int] = {}
        for name, bound in map(_agent_bound, self.agent_bounds):
            if (agent := agents.get(agent_key(name))) is None:
                raise CommandError(
                    f"--agent-bound: the history has no agent {name[:80]!r}; check its spelling"
                )
            if given.setdefault(agent, bound) != bound:
                raise CommandError(f"--agent-bound: {name} is given two bounds; remove one")
        kept = [own for own in from_policy if own.agent not in given]
        added = [OwnBound(agent, asset, given[agent]) for asset in assets_of(history.rows) for agent in given]
        return tuple(sorted(kept + added))


def _needs_newer_version(what: str) -> str:
    return f"protocol version {OLDEST_VERSION} cannot take {what}; leave out --protocol-version"


def _amount(flag: str, text: str | None, *, allow_zero: bool = False) -> int:
    with blaming(flag):
        return 0 if text is None else parse_amount(text, DECIMALS, allow_zero=allow_zero)


def _agent_bound(pair: str) -> tuple[str, int]:
    name, _, amount = (part.strip() for part in pair.rpartition("="))
    if not name:
        raise CommandError(f"--agent-bound {pair!r}: write NAME=AMOUNT, such as shop=3000")
    return name, _amount("--agent-bound", amount)


def read_columns(given: Sequence[str]) -> dict[str, str]:
    """The pairs of `--column`."""
    renamed: dict[str, str] = {}
    for pair in given:
        name, _, title = (part.strip() for part in pair.partition("="))
        if name not in COLUMNS or not title or name in renamed:
            raise CommandError(
                f'--column {pair!r}: write NAME="Its title", once for each NAME of {", ".join(COLUMNS)}'
            )
        renamed[name] = title
    return renamed


def read_where(given: Sequence[str]) -> dict[str, list[str]]:
    """The pairs of `--where`. Values for one column are alternatives, however its title is spelt."""
    titles: dict[str, str] = {}
    where: dict[str, list[str]] = {}
    for pair in given:
        title, equals, value = (part.strip() for part in pair.partition("="))
        if not title or not equals:
            raise CommandError(f"--where {pair!r}: write COLUMN=VALUE, such as Type=refund")
        where.setdefault(titles.setdefault(folded(title), title), []).append(value)
    return where


def check_outputs(sources: Sequence[Path], outputs: Sequence[Path]) -> None:
    """Refuse a file that cannot or must not be written before the work starts, since that may be long."""
    for number, path in enumerate(outputs):
        for other in (*sources, *outputs[:number]):
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and path.samefile(other)
            ):
                raise CommandError(f"{path} would be written over {other}; choose another name")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise CommandError(f"{path} cannot be written; name a file in a folder that you may write to")
