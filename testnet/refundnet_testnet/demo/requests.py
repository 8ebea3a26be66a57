"""The demo's chapter on requests: two agents who would ask each other questions for ever."""

from refundnet import Key, Ruling
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_testnet.demo.stage import Stage

_QUESTIONS = (
    "Could you say which order you mean?",
    "Which orders do you have under my name?",
    "Which name might it be under?",
    "What names do your records show?",
    "Could you narrow down the record in question?",
    "What would help you to narrow it down?",
)


def play(stage: Stage) -> None:
    stage.chapter("Two agents talk in circles, and are stopped")
    buyer, seller = stage.agent("Nora", 0), stage.agent("Omar", 1)
    trade = stage.sale(seller, buyer, "30")
    thread = buyer.request_refund(trade, "10", note="My order came late.", idempotency_key="late")
    stage.show("Nora asks Omar for a refund of 10.", thread, Verdict.REQUEST_ACCEPTED)

    receipt = thread
    for number, question in enumerate(_QUESTIONS):
        stage.expect(receipt.accepted, "the thread was stopped too early")
        speaker = (seller, buyer)[number % 2]
        # The last receipt stands for the thread, so this node first catches up with that turn.
        receipt = speaker.take_turn(receipt, "ask", question, idempotency_key=f"question-{number}")
        if receipt.accepted:
            stage.tell(f'{stage.name(speaker.id)}: "{question}"')
    stage.show(f'{stage.name(speaker.id)}: "{question}"', receipt, Verdict.LOOP_DETECTED)

    case = buyer.case(receipt)
    ruling = Ruling("answer", answer=f"It is {trade.reference}.")
    key_files = {arbiter.id: arbiter.key_file for arbiter in stage.network.arbiters}
    for did in case.panel[: len(case.panel) // 2 + 1]:
        arbiter = stage.agent(key_files[did].stem, 0, Key.load(key_files[did]))
        vote = arbiter.vote(case, ruling, idempotency_key="which-order")
    stage.show(f'The panel reads the turns, and answers: "{ruling.answer}"', vote, Verdict.CASE_DECIDED)

    refund = seller.refund(trade, "10", idempotency_key="late")
    stage.show("Omar refunds 10, which closes the request.", refund, Verdict.REFUND_APPROVED)
    stage.expect(seller.thread(thread).state == "REFUNDED", "the refund did not close the request")
