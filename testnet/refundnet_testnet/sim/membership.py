"""Validators vote each other in and out, and vote for a new version, while the faults go on.

Some who are voted out leave for good.
"""

from random import Random

from refundnet_protocol.ledger.membership.changes import VoteForChange
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.upgrades import with_version
from refundnet_testnet.sim.cluster import Cluster, node_key, validator_at
from refundnet_testnet.sim.scenario import FAULTY_MS, Scenario, Topology
from refundnet_testnet.workload.stage import Stage, Story

_LOOK_MS = 100


def change_validators(stage: Stage, cluster: Cluster, scenario: Scenario) -> Story:
    random = Random(f"membership {scenario.seed}")
    for dag, (old, new) in enumerate(zip(scenario.committees, scenario.committees[1:], strict=False)):
        yield from stage.pause(random.choice((0, random.randrange(FAULTY_MS // len(scenario.committees)))))
        while not (ledger := cluster.furthest_ledger()) or ledger.state.dag <= dag:
            if ledger and ledger.state.dag == dag:
                seats, words = tuple(map(validator_at, new)), f"hand over to {list(new)}"
                if dag + 1 == scenario.switch_dag:
                    version = scenario.versions.last
                    seats, words = with_version(seats, version), f"{words} under version {version}"
                vote = VoteForChange(Change(ledger.state.charter.number, seats, None))
                cluster.clock.note(f"validators {list(old)} vote to {words}")
                yield from stage.send(*(stage.sign(node_key(index), vote) for index in old))
            yield from stage.pause(_LOOK_MS)
        # In any other topology, a node that left might cut the rest in two.
        if scenario.topology is Topology.MESH:
            for index in sorted(set(old).difference(*scenario.committees[dag + 1 :], scenario.liars)):
                if random.random() < 0.7:
                    _leave_once_replaced(cluster, scenario, index, dag + 1)


def _leave_once_replaced(cluster: Cluster, scenario: Scenario, index: int, dag: int) -> None:
    """The node leaves once a sound validator has signed in a later DAG, and so holds the handover."""
    for other in scenario.committees[-1]:
        replica = cluster.machines[other].replica
        signer = replica.parts.signer if replica and replica.parts.committee.dag >= dag else None
        if signer and signer.has_signed and other not in (*scenario.liars, *scenario.forgetful):
            cluster.machines[index].leave()
            return
    cluster.clock.after(_LOOK_MS, _leave_once_replaced, cluster, scenario, index, dag)
