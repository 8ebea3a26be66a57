"""Operators replace their nodes' release one at a time, while the faults and the vote go on.

A late operator waits until some time after the switch. That node must stop there, and carry on afterwards.
"""

from random import Random

from refundnet_testnet.sim.cluster import Cluster
from refundnet_testnet.sim.machine import Machine
from refundnet_testnet.sim.scenario import FAULTY_MS, Scenario

_LOOK_MS = 200
_LAST_UPGRADE_MS = FAULTY_MS - 1000


def schedule_upgrades(cluster: Cluster, scenario: Scenario) -> None:
    """Call it before the machines start. Each has the newest release by the time that the faults stop."""
    random, versions = Random(f"releases {scenario.seed}"), scenario.versions
    for machine in cluster.machines:
        if machine.index in scenario.left_behind:
            machine.newest_version = versions.first
            _upgrade_after_the_switch(cluster, machine, versions.last, random.choice((500, 5000, 15_000)))
        elif versions.switches:
            machine.newest_version = versions.first
            cluster.clock.after(random.randrange(FAULTY_MS // 4), machine.upgrade)


def _upgrade_after_the_switch(cluster: Cluster, machine: Machine, version: int, delay_ms: int) -> None:
    ledger, left_ms = cluster.furthest_ledger(), _LAST_UPGRADE_MS - cluster.clock.now_ms
    if left_ms <= _LOOK_MS or (ledger and ledger.state.rules.version == version):
        cluster.clock.after(min(delay_ms, left_ms), machine.upgrade)
    else:
        cluster.clock.after(_LOOK_MS, _upgrade_after_the_switch, cluster, machine, version, delay_ms)
