"""One fault run: start a network, play the schedule under load, then read the stores and check."""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import trio

from refundnet import Key
from refundnet.files.genesis import load_genesis
from refundnet.server.storage import StorageError
from refundnet_protocol.policy import policy_to_dict
from refundnet_testnet import harm
from refundnet_testnet.chaos.api import Api, connect
from refundnet_testnet.chaos.nemesis import REPAIRED, Nemesis, Step, Stuck, open_store
from refundnet_testnet.chaos.schedule import Episode, Kind, draw_episodes, with_switch
from refundnet_testnet.chaos.shoppers import Shoppers
from refundnet_testnet.chaos.traffic import Traffic
from refundnet_testnet.checks import History, Violation, check
from refundnet_testnet.network import Network, NetworkError, Plan, running
from refundnet_testnet.workload import Workload, draw_policy
from refundnet_testnet.workload.versions import (
    draw_versions,
)

# Snapshots come often and blocks go soon, so that a node that was away for seconds needs a snapshot.
_SNAPSHOT_HEIGHTS = 30
_KEEP_HISTORY = "3s"
_CHECK_EVERY = "3s"
_WARM_UP_S = 1


@dataclass(frozen=True)
class Options:
    seed: int
    duration_ms: int
    docker: bool = False
    validators: int = 4
    stories_per_s: float = 0.7


@dataclass
class Result:
    history: History
    violations: list[Violation] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    recoveries_ms: list[int] = field(default_factory=list)
    refunds: int = 0
    snapshots_taken: int = 0
    elapsed_ms: int = 0
    own_repairs: int = 0
    client_rounds: int = 0
    lies: int = 0
    left_out: list[Kind] = field(default_factory=list)
    """The faults that this machine cannot do."""


def run_chaos(
    options: Options,
    directory: Path,
    tell: Callable[[Step], None] = lambda step: None,
    episodes: Iterable[Episode] | None = None,
) -> Result:
    """No episode begins once the duration is over. The network is down on return, however that comes."""
    versions = draw_versions(options.seed)
    policy = draw_policy(options.seed, versions.first)._replace(snapshot_heights=_SNAPSHOT_HEIGHTS)
    can_do = {Kind.CLOCK_STEP: harm.LIBFAKETIME, Kind.FULL_DISK: options.docker or harm.CAN_FILL_DISKS}
    left_out = [kind for kind, can in can_do.items() if not can]
    plan = Plan(
        options.validators,
        followers=1,
        spares=1,
        policy=policy_to_dict(policy),
        docker=options.docker,
        settings={"keep_history": _KEEP_HISTORY, "check_every": _CHECK_EVERY},
        own_clocks=Kind.CLOCK_STEP not in left_out,
        node_settings={options.validators: {"archive": True}},
        protocol_version=versions.first,
    )
    with running(plan, directory) as network:
        result = Result(History(load_genesis(network.genesis_file)), left_out=left_out)
        shoppers = Shoppers(network, result.history, options.seed, witness=options.validators)
        episodes = draw_episodes(options.seed, options.validators) if episodes is None else episodes
        episodes = (each for each in episodes if all(fault.kind not in left_out for fault in each.faults))
        if versions.switches:
            episodes = with_switch(episodes, options.seed)
        try:
            members = trio.run(_play, options, network, result, shoppers, episodes, tell)
        except BaseExceptionGroup as group:
            if group.subgroup(KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
        _check_stores(network, members, options.validators, result)
    result.violations += list(shoppers.check())[:3]
    result.client_rounds, result.lies = shoppers.finished_rounds, shoppers.lies
    _read_logs(network, result)
    return result


async def _play(
    options: Options,
    network: Network,
    result: Result,
    shoppers: Shoppers,
    episodes: Iterable[Episode],
    tell: Callable[[Step], None],
) -> list[int]:
    """Returns the nodes that should be running."""
    started, history = time.monotonic(), result.history
    keys = [Key.load(node.key_file) for node in network.nodes]
    nodes = range(options.validators + 1)
    workload = Workload(
        history, options.seed, nodes, stories_per_s=options.stories_per_s, validator_keys=keys
    )
    async with connect(network.apis) as clients:
        api = Api(clients, history, lambda: round((time.monotonic() - started) * 1000))
        nemesis = Nemesis(network, api, workload, history, tell)
        async with trio.open_nursery() as nursery:
            Traffic(api, workload, history, options.seed).start(nursery, len(network.nodes), nemesis.witness)
            nursery.start_soon(shoppers.run, lambda: nemesis.members)
            try:
                await trio.sleep(_WARM_UP_S)
                for episode in episodes:
                    await nemesis.play(episode)
                    if api.now_ms() >= options.duration_ms:
                        break
                await nemesis.finish(shoppers)
            except Stuck as stuck:
                result.violations.append(stuck.violation)
            except (NetworkError, StorageError) as error:
                result.violations.append(Violation("nodes_stay_up", str(error)))
            nursery.cancel_scope.cancel()
    result.violations += api.violations[:3]
    result.steps, result.recoveries_ms = nemesis.steps, nemesis.recoveries_ms
    result.refunds, result.elapsed_ms = workload.refunds_decided, api.now_ms()
    return nemesis.members


def _check_stores(network: Network, members: list[int], witness: int, result: Result) -> None:
    history, others = result.history, [node for node in members if node != witness]
    # The witness has every height from the first, and stops last so that it has the latest too.
    network.kill(*(node for node in range(len(network.nodes)) if node != witness))
    network.kill(witness)
    with ExitStack() as stores:
        for node in chain([witness], others):
            try:
                ledger = history.read_store(node, stores.enter_context(open_store(network, node, history)))
            except (NetworkError, StorageError, LookupError) as error:
                result.violations.append(Violation("stores_are_whole", f"node {node}: {error}"))
                continue
            if history.ledger is None or ledger.height > history.ledger.height:
                history.ledger = ledger
        result.violations += check(history)
        history.ledger = None


def _read_logs(network: Network, result: Result) -> None:
    for node in network.nodes:
        file = network.directory / "logs" / f"{node.name}.log"
        log = file.read_text(errors="replace") if file.exists() else ""
        result.snapshots_taken += log.count("took snapshot")
        result.own_repairs += log.count(REPAIRED)
        if "Traceback" in log:
            result.violations.append(Violation("nodes_stay_up", f"{file} holds a traceback"))
