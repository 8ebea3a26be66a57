"""Every invariant, by name. A checker takes a history and yields one line for each breach.

To add one, write it in its domain's module and list it in that module's `CHECKERS`.
"""

from itertools import islice
from typing import NamedTuple

from refundnet_testnet.checks import (
    accounts,
    agreement,
    answers,
    bounds,
    cases,
    causality,
    clock,
    deadlines,
    escrow,
    loopholes,
    loops,
    membership,
    model,
    names,
    offers,
    panels,
    payments,
    progress,
    refunds,
    remedies,
    reserves,
    threads,
    versions,
)
from refundnet_testnet.checks.history import Checker, History

CHECKERS: dict[str, Checker] = {
    **agreement.CHECKERS,
    **causality.CHECKERS,
    **clock.CHECKERS,
    **versions.CHECKERS,
    **deadlines.CHECKERS,
    **answers.CHECKERS,
    **refunds.CHECKERS,
    **loops.CHECKERS,
    **bounds.CHECKERS,
    **model.CHECKERS,
    **escrow.CHECKERS,
    **offers.CHECKERS,
    **names.CHECKERS,
    **reserves.CHECKERS,
    **cases.CHECKERS,
    **remedies.CHECKERS,
    **loopholes.CHECKERS,
    **panels.CHECKERS,
    **threads.CHECKERS,
    **payments.CHECKERS,
    **membership.CHECKERS,
    **accounts.CHECKERS,
    **progress.CHECKERS,
}
# The first breaches show the fault; the rest only follow from it.
_MOST_PER_INVARIANT = 3


class Violation(NamedTuple):
    invariant: str
    message: str

    def __str__(self) -> str:
        return f"{self.invariant}: {self.message}"


def check(history: History) -> list[Violation]:
    violations = []
    for name, checker in CHECKERS.items():
        try:
            for message in islice(checker(history), _MOST_PER_INVARIANT):
                violations.append(Violation(name, message))
        except (LookupError, AttributeError, TypeError) as error:
            # After a fork, say, the log names trades and cases that it never recorded.
            violations.append(Violation(name, f"the history contradicts itself: {error!r}"))
    return violations
