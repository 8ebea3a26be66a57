"""The demo's chapter on arbitration."""

from refundnet import Key
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.demo.stage import Stage


def play(stage: Stage) -> None:
    stage.chapter("Arbiters end the halt, and the refund is claimed once")
    kim, trade = stage.agent("Kim", 3), stage.props["held_trade"]
    case = kim.case(stage.props["held_receipt"])
    halted = ", ".join(sorted(map(stage.name, case.halted)))
    stage.tell(
        f"The case halts {halted}. It drew {len(case.panel)} of {len(stage.network.arbiters)} arbiters."
    )

    files = {account.id: account.key_file for account in stage.network.arbiters}
    votes = (("One arbiter", Verdict.VOTE_RECORDED), ("Another", Verdict.CASE_DECIDED))
    for node, (name, expected) in enumerate(votes):
        arbiter = stage.agent(name, node, Key.load(files[case.panel[node]]))
        vote = arbiter.vote(case, "release", idempotency_key="honest-recall")
        stage.show(f"{name} votes to release Jo's refund.", vote, expected)

    hana = stage.agent("Hana")
    freed = hana.refund(stage.sale(hana, kim, "1"), "1", idempotency_key="after-the-halt")
    stage.show("The halt has lifted. Hana refunds Kim 1.", freed, Verdict.REFUND_APPROVED)
    claimed = kim.claim(trade, idempotency_key="mine")
    stage.show(f"Kim claims Jo's {claimed.detail.get('amount')}.", claimed, Verdict.CLAIMED)
    again = stage.agent("Kim", 2).claim(trade, idempotency_key="mine-again")
    stage.show("Kim claims it again, through another node.", again, Verdict.ALREADY_CLAIMED)
