"""The checks can fail: each of these bugs, planted from outside the product's code, is caught."""

from dataclasses import replace
from itertools import combinations

import pytest

from refundnet_protocol.consensus import commit_rule, committee, linearizer
from refundnet_protocol.consensus.pacemaker import Pacemaker
from refundnet_protocol.consensus.signer import KeyInUse, Signer
from refundnet_protocol.durations import HOUR_MS
from refundnet_protocol.gossip.ancestry import Ancestry
from refundnet_protocol.gossip.pool import Pool
from refundnet_protocol.gossip.waiver import Waiver
from refundnet_protocol.ledger import clock
from refundnet_protocol.ledger.graph.cycles import Found, Paths
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.replica import Replica
from refundnet_protocol.replica.parts import Parts
from refundnet_protocol.snapshots.download import Download
from refundnet_protocol.versions import NEWEST_VERSION, OLDEST_VERSION
from refundnet_testnet.sim.paths import RarePath
from refundnet_testnet.sim.run import Run
from refundnet_testnet.sim.scenario import Fault, Lie, Scenario, Topology
from refundnet_testnet.workload.versions import Versions

FOUR = Scenario(
    seed=0,
    validators=4,
    followers=0,
    topology=Topology.MESH,
    edges=tuple(combinations(range(4), 2)),
    latency_ms=(2, 20),
    liars={},
    forgetful=(),
    faults=(),
    committees=((0, 1, 2, 3),),
    snapshot_heights=8,
    keep_ms=0,
)
ALONE = replace(FOUR, validators=1, followers=1, edges=((0, 1),), committees=((0,),))
SWITCHING = replace(
    FOUR,
    versions=Versions(OLDEST_VERSION, NEWEST_VERSION),
    committees=FOUR.committees * 2,
    switch_dag=1,
    left_behind=(3,),
)
JUMPING = replace(ALONE, faults=(Fault.CLOCK_JUMP,))
SWINGING = replace(FOUR, liars={0: Lie.MEDIAN}, skews_ms=(0, 0, HOUR_MS, 2 * HOUR_MS))


def quorum_too_small(patch):
    patch.setattr(committee, "quorum_of", lambda size: size // 2)
    return replace(FOUR, faults=(Fault.PARTITION,) * 4)


def sending_before_storing(patch):
    flush = Replica.flush

    def unsynced(replica, now_ms):
        output = flush(replica, now_ms)
        output.sync = False
        return output

    patch.setattr(Replica, "flush", unsynced)
    return replace(FOUR, faults=(Fault.CRASH,) * 4)


def no_indirect_rule(patch):
    patch.setattr(commit_rule, "_decide_indirectly", lambda *_: None)
    # Slow links, since a network that cannot commit signs rounds as fast as it can.
    return replace(FOUR, latency_ms=(150, 200), liars={0: Lie.WITHHOLDING}, faults=(Fault.BAD_WEATHER,) * 3)


def no_deduplication(patch):
    execute = Ledger.execute

    def forgetful(ledger, *commit):
        with pytest.MonkeyPatch.context() as inner:
            inner.setattr(ledger, "judged", lambda _: None)
            return execute(ledger, *commit)

    patch.setattr(Ledger, "execute", forgetful)
    return replace(FOUR, faults=(Fault.PARTITION, Fault.ONE_WAY_PARTITION) * 2)


def no_cycle_gate(patch):
    patch.setattr(Paths, "find", lambda *_, **__: Found((), 0))
    return ALONE


def jumping_rounds(patch):
    next_round = Pacemaker.next_round

    def newest(pacemaker, *rounds):
        dag = pacemaker._dag
        complete = [round for round in range(dag.floor + 1, dag.highest_round + 1) if dag.has_quorum(round)]
        return max(next_round(pacemaker, *rounds), max(complete, default=0) + 1)

    patch.setattr(Pacemaker, "next_round", newest)
    return replace(FOUR, liars={0: Lie.ROUND_JUMPING})


def waiving_without_a_certificate(patch):
    def advance(waiver):
        old, waiver.floor, waiver.height = waiver.floor, waiver._dag.floor, waiver._certifier.certified_height
        return waiver.floor > old

    patch.setattr(Waiver, "advance", advance)
    return replace(FOUR, liars={0: Lie.HIDING})


def snapshot_loses_a_table(patch):
    step = Download.step
    patch.setattr(
        Download, "step", lambda *given: [w for w in step(*given) if w[0] != "ledger_trades_by_party"]
    )
    return replace(ALONE, faults=(Fault.WIPE,) * 3)


def unpaced_clock(patch):
    def follow_the_median(state, step_ms, *_):
        state.clock_ms += step_ms

    patch.setattr(clock, "_advance_paced", follow_the_median)
    return SWINGING


def time_never_goes_back(patch):
    patch.setattr(linearizer, "next_time_ms", lambda rules, last_ms, median_ms: max(last_ms, median_ms))
    # The validators' paces would otherwise pull the clock along by themselves.
    patch.setattr(clock, "PULL_MS", 0)
    return JUMPING


def old_release_goes_on(patch):
    patch.setattr(Parts, "needs_upgrade", False)
    patch.setattr(Replica, "_follow_version", lambda *_: None)
    patch.setattr(Replica, "required_version", OLDEST_VERSION)
    return SWITCHING


def new_dag_forgets_the_pool(patch):
    patch.setattr(Pool, "inherit", lambda *_: None)
    return SWITCHING


def second_node_goes_unnoticed(patch):
    patch.setattr(Signer, "check_for_second_node", lambda *_: None)
    patch.setattr(Signer, "shown_own_block", lambda *_: False)
    return replace(FOUR, forgetful=(0,), faults=(Fault.DOUBLED_KEY,))


def any_unknown_block_is_a_second_nodes(patch):
    def stop(signer, block):
        raise KeyInUse(block.round)

    patch.setattr(Signer, "check_for_second_node", stop)
    return replace(FOUR, forgetful=(0,), faults=(Fault.WIPE,))


def believing_retired_validators(patch):
    patch.setattr(Ancestry, "accepts", lambda *_: True)
    committees, edges = ((0,), (1,)), ((0, 1), (0, 2), (1, 2))
    return replace(ALONE, followers=2, edges=edges, committees=committees, faults=(Fault.RETIRED_QUORUM,))


BUGS = {
    second_node_goes_unnoticed: "doubled_key_stops",
    any_unknown_block_is_a_second_nodes: "single_key_goes_on",
    believing_retired_validators: "one_order",
    quorum_too_small: "one_order",
    sending_before_storing: "stored_before_sent",
    no_indirect_rule: "progress",
    no_deduplication: "counted_once",
    no_cycle_gate: "no_cycle",
    jumping_rounds: "progress",
    waiving_without_a_certificate: "progress",
    snapshot_loses_a_table: "same_state",
    unpaced_clock: "clock_never_fast",
    time_never_goes_back: "clock_resumes",
    old_release_goes_on: "stops_at_the_switch",
    new_dag_forgets_the_pool: "pending_survives",
}

SLOW = {second_node_goes_unnoticed, any_unknown_block_is_a_second_nodes, believing_retired_validators}


@pytest.mark.parametrize(
    ("plant", "invariant"),
    [
        pytest.param(plant, invariant, id=plant.__name__, marks=pytest.mark.long if plant in SLOW else ())
        for plant, invariant in BUGS.items()
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, plant, invariant):
    """One seed is usually enough. The others are for when the workload changes."""
    scenario, broken = plant(monkeypatch), set()
    for seed in range(4):
        broken.update(name for name, _ in Run(replace(scenario, seed=seed)).play().violations)
        if invariant in broken:
            return
    pytest.fail(f"{invariant} held, and only these broke: {broken}")


@pytest.mark.parametrize(
    ("scenario", "paths"),
    [
        (SWITCHING, (RarePath.SWITCHED, RarePath.LEFT_BEHIND)),
        (JUMPING, (RarePath.TIME_WENT_BACK,)),
        (SWINGING, (RarePath.TIME_WENT_BACK,)),
        pytest.param(
            replace(FOUR, deadline_pile=True),
            (RarePath.DEADLINES_CARRIED_OVER, RarePath.OVERDUE_SUBJECT),
            marks=pytest.mark.long,
        ),
    ],
    ids=["switch", "clock jump", "swinging median", "deadline pile"],
)
def test_without_a_bug_a_run_takes_its_rare_paths_and_breaks_nothing(scenario, paths):
    result = Run(scenario).play()
    assert result.violations == []
    assert [path for path in paths if not result.paths[path]] == []


@pytest.mark.long
@pytest.mark.parametrize("lie", [Lie.ROUND_JUMPING, Lie.HIDING])
def test_without_its_bug_a_plot_stops_nothing(lie):
    assert Run(replace(FOUR, liars={0: lie})).play().violations == []
