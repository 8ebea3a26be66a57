"""What differs between protocol versions.

Every node must give each operation the same receipt, today and in an audit years from now. So a rule never
changes in place. The new behaviour gets a named switch or limit here, the rule asks `state.rules` for it by
that name, and the old behaviour stays for the heights that ran under it. No rule compares version numbers.

The defaults below are version 1. Each later version lists what it changes in the one before. Once a version
is released, its row never changes.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True, eq=False)
class Rules:
    version: int = 1
    # A release that reads only lower formats refuses the data folder.
    store_format: int = 1

    # An action that is not in force gets a receipt that says so. Otherwise it makes its block invalid.
    receipts_for_unknown_actions: bool = False

    # Signatures are checked by the cofactored equation: see `signatures.py`.
    cofactored_signatures: bool = False

    # Every receipt and notice holds its commit's calendar time.
    dated_entries: bool = False
    # A commit's time goes back to the validators' median once that is this far behind. None: never.
    time_goes_back_after_ms: int | None = None
    # The validators' own clocks limit the ledger's: see `ledger/clock.py`.
    paced_clock: bool = False

    # A commit handles deadlines until they have written this many rows. None: all that are due.
    deadline_rows_per_commit: int | None = None
    # Escrows whose time locks one deadline restarts after a halt. None: all, as the halt lifts.
    unparked_per_deadline: int | None = None
    # Edges that leave each window in one commit. None: all that are old enough.
    aged_edges_per_commit: int | None = None
    # Ranking a large subgraph's senders, and unlinking a hub, are rationed: see `ledger/rations.py`.
    group_work_is_rationed: bool = False
    # A case's history is hashed page by page as it grows. Otherwise its end reads all of it.
    case_histories_are_paged: bool = False

    # Recording a trade answers its proposed offer, and makes its two parties partners.
    offers_travel: bool = False

    # A signer gets one flag for a trade, and a loop's refusal says when to try again.
    one_flag_per_trade: bool = False
    loop_refusals_give_a_time: bool = False
    # A bound's refusal says what own bound would fit, and a notice says when a bound passes 80%.
    warns_of_bounds: bool = False
    # A halt spares those who cannot be to blame, or who were lately halted for another's refund.
    halts_spare_bystanders: bool = False
    # A refund stays with the sponsors that it was approved under. Otherwise it moves with its sender.
    sponsors_keep_volume: bool = False
    # An arbiter, or an agent that has traded, joins a sponsor only by its own signature.
    joining_needs_consent: bool = False
    # A payment that is recorded both one-sided and two-sided can be refunded only once.
    one_payment_per_reference: bool = False
    # Pauses can put an escrow's end off only so far: see `ledger/escrow/timing.py`.
    escrows_have_a_latest_end: bool = False
    # A halt that an agent's own refund caused leaves its time locks running.
    own_halts_pause_nothing: bool = False
    # A group pays a share on timeout only if its payer has vouched for the deposits.
    groups_need_vouching: bool = False
    # A case past its starter's quota is queued. Otherwise it is refused.
    cases_wait_their_turn: bool = False
    # Each agent has a claim on a trade until a ruling closes it. Otherwise disputes are counted.
    rulings_close_claims: bool = False
    # A case ends once it has nothing left to decide.
    moot_cases_end: bool = False
    # A payout that has been disputed is never closed by the clock.
    contested_payouts_stay_open: bool = False
    # An arbiter does not judge a party with which it has shared a sponsor.
    sponsors_bar_arbiters: bool = False
    # An operation may be signed by another key than its account's first.
    accounts_have_keys: bool = False
    # Each arbiter's draws, votes and silences are counted, and a draw prefers those who have not been silent.
    arbiters_have_records: bool = False
    # Failed requests are counted across a trade's threads.
    repeats_across_threads: bool = False

    # A decision names the version whose gate made it, since a pack runs that gate again.
    decisions_name_their_version: bool = False
    # A better source that does not know keeps a lower one's `paid` from overruling a `failed`.
    only_the_best_source_overrules: bool = False
    # When the authority has ended, the gate still lists what is in doubt.
    stop_lists_doubts: bool = False
    # Where the owner believes others, a spender's word alone does not make a failure.
    failures_need_a_source: bool = False


_VERSION_1 = Rules()
_VERSION_2 = replace(
    _VERSION_1,
    version=2,
    store_format=2,
    receipts_for_unknown_actions=True,
    cofactored_signatures=True,
    dated_entries=True,
    time_goes_back_after_ms=10_000,
    paced_clock=True,
    deadline_rows_per_commit=2048,
    unparked_per_deadline=256,
    aged_edges_per_commit=4096,
    group_work_is_rationed=True,
    case_histories_are_paged=True,
    offers_travel=True,
    one_flag_per_trade=True,
    loop_refusals_give_a_time=True,
    warns_of_bounds=True,
    halts_spare_bystanders=True,
    sponsors_keep_volume=True,
    joining_needs_consent=True,
    one_payment_per_reference=True,
    escrows_have_a_latest_end=True,
    own_halts_pause_nothing=True,
    groups_need_vouching=True,
    cases_wait_their_turn=True,
    rulings_close_claims=True,
    moot_cases_end=True,
    contested_payouts_stay_open=True,
    sponsors_bar_arbiters=True,
    accounts_have_keys=True,
    arbiters_have_records=True,
    repeats_across_threads=True,
    decisions_name_their_version=True,
    only_the_best_source_overrules=True,
    stop_lists_doubts=True,
    failures_need_a_source=True,
)

_RULES = {rules.version: rules for rules in (_VERSION_1, _VERSION_2)}
OLDEST_VERSION = min(_RULES)
NEWEST_VERSION = max(_RULES)
NEWEST_RULES = _RULES[NEWEST_VERSION]
# A hello spells a version in two bytes.
MAX_VERSION = 2**16 - 1


def rules_of(version: int) -> Rules:
    """For a version that this release does not know, the newest that it does.

    Those serve to read what came before. Nothing is ever judged under them: the node stops at the switch.
    """
    return _RULES[min(version, NEWEST_VERSION)]


def needs_upgrade(version: int, newest_version: int) -> str:
    """What a release that lacks the network's version tells its operator."""
    return (
        f"the network runs protocol version {version}, and this release supports up to {newest_version}; "
        "upgrade refundnet"
    )
