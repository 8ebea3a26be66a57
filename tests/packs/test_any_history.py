"""The verifier's rules on what belongs in a pack refuse nothing that the real ledger writes."""

from refundnet.packs import making
from refundnet.packs.contents import input_and_decision
from refundnet.packs.evidence import read_evidence
from refundnet.packs.summary import write_summary
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases.records import list_cases
from refundnet_testnet.workload.solo import run_solo


def summaries_of(run):
    genesis, state = run.genesis, run.ledger.state
    entries = log.entries_from(state, 0, state.log_length)
    groups = list(
        {(each.kind, each.cause): [each] for each in entries if isinstance(each, log.Receipt)}.values()
    )
    for case in list_cases(state, limit=1000):
        history = making.case_entries(state, case.id, state.height)
        groups += filter(
            None, (making.case_entries(state, case.id, at) for at in {e.height for e in history})
        )
    for group in groups:
        evidence = read_evidence(genesis, group, making.definitions_for(state, group))
        yield evidence.kind, write_summary(evidence, *input_and_decision(evidence))


def test_each_verdict_and_each_case_at_each_height_of_a_random_run_has_a_summary():
    summaries = list(summaries_of(run_solo(0)))
    assert {kind for kind, _ in summaries} == {"receipt", "decision", "case"}
    assert all(summary.replace("\n", "").isprintable() for _, summary in summaries)
