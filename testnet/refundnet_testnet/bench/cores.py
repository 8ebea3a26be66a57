"""What a signature worker gains one validator that has the machine's cores to itself."""

from contextlib import ExitStack
from statistics import mean

from refundnet_testnet.bench.networks import Effort
from refundnet_testnet.bench.rig import Figures, rigged

_WORKERS = (0, 1)
# As a share of the machine's signature checks a second. It is more than one validator can do.
_OFFERED = 0.3
_OFFERED_S = 2
_WARM_UP = 0.1


def measure(effort: Effort) -> Figures:
    """The peak of singly signed refunds, as the mean of two runs in the order A, B, B, A."""
    per_s = _OFFERED * effort.checks_per_s
    refunds = effort.scaled(per_s * _OFFERED_S)
    warm_up = max(100, round(_WARM_UP * refunds))
    with ExitStack() as stack:
        rigs = {
            count: stack.enter_context(
                rigged(warm_up + 2 * refunds, validators=1, settings={"signature_workers": count})
            )
            for count in _WORKERS
        }
        # A worker starts with the first load that is worth its while.
        for rig in rigs.values():
            rig.measure(warm_up, per_s)
        runs: dict[int, list[Figures]] = {count: [] for count in _WORKERS}
        for count in (*_WORKERS, *reversed(_WORKERS)):
            runs[count].append(rigs[count].measure(refunds, per_s))
    averaged = ("final_per_s", "node_cpu_us")
    return {
        "cores": [
            {"workers": count, **{name: round(mean(run[name] for run in both)) for name in averaged}}
            for count, both in runs.items()
        ]
    }
