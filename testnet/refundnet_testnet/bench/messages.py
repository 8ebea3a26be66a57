"""Messages and bytes for each commit as the network grows, from the simulator."""

from collections.abc import Sequence

from refundnet_protocol.policy import Policy
from refundnet_protocol.replica import Output
from refundnet_protocol.seams import Seams
from refundnet_testnet.bench.market import Market
from refundnet_testnet.bench.rig import Figures
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.sim.cluster import Cluster, make_genesis
from refundnet_testnet.sim.machine import Machine
from refundnet_testnet.sim.seams import shared_verifier

_WARM_COMMITS, _COMMITS = 4, 12
_STEP_MS, _LIMIT_MS = 10, 60_000


def measure(sizes: Sequence[int]) -> Figures:
    return {"messages": [_count(validators) for validators in sizes]}


def _count(validators: int) -> Figures:
    """The whole network's, with one refund every 10 ms to keep it busy."""
    cluster = Cluster(make_genesis(validators, Policy()))
    market, first = Market(cluster.genesis.network), cluster.machines[0]
    sizes: list[int] = []

    def note(_: Machine, output: Output) -> None:
        sizes.extend(len(frame) for _, frame in output.sends)

    def height() -> int:
        return first.status.height if first.status else 0

    def run_for(commits: int) -> int:
        start = height()
        while height() < start + commits:
            if cluster.clock.now_ms > _LIMIT_MS:
                raise NetworkError(f"{validators} simulated validators stopped committing")
            first.submit([market.refunding(market.orders(1, 1)[0], 0, 0)])
            cluster.clock.run_for(_STEP_MS)
        return height() - start

    seams = Seams(verify_block=shared_verifier())
    for machine in cluster.machines:
        machine.seams = seams
    cluster.start()
    # Wait until every link is up.
    cluster.clock.run_for(400)
    run_for(_WARM_COMMITS)
    for machine in cluster.machines:
        machine.observers.append(note)
    commits = run_for(_COMMITS)
    return {"validators": validators, "messages": round(len(sizes) / commits), "bytes": sum(sizes) // commits}
