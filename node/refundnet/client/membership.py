"""The clients' calls for changes of members and policy. A validator signs them with its node's key."""

from collections.abc import Mapping, Sequence
from typing import Any

from refundnet.client.core import Core
from refundnet.client.errors import NotFound
from refundnet.client.reading import ReadingCalls
from refundnet.client.steps import Steps, call
from refundnet.views.ids import parse_id
from refundnet.views.membership import Admission, Charter, Proposal
from refundnet.views.network import Validator
from refundnet.views.receipts import Receipt
from refundnet_protocol import genesis
from refundnet_protocol.keys import from_did
from refundnet_protocol.ledger import state
from refundnet_protocol.ledger.membership.admission import Admit, Dismiss
from refundnet_protocol.ledger.membership.changes import VoteForChange, check_change
from refundnet_protocol.ledger.membership.records import Change
from refundnet_protocol.plain import from_plain
from refundnet_protocol.policy import Policy, policy_from_dict
from refundnet_protocol.upgrades import split_version, with_version
from refundnet_protocol.versions import NEWEST_VERSION, OLDEST_VERSION


class MembershipCalls(Core):
    @call
    def charter(self) -> Steps[Charter]:
        """The validators and the policy in force, and the changes that wait for votes."""
        return (yield from self._get(Charter, "/v1/charter"))

    @call
    def propose_change(
        self,
        *,
        add: Sequence[Mapping[str, str]] = (),
        remove: Sequence[str] = (),
        policy: Mapping[str, Any] | None = None,
        whole_policy: bool = False,
        protocol_version: int | None = None,
        idempotency_key: str,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """Vote for a change. Validators who propose the same one vote together; its id is the `subject`.

        `add` holds validators as a genesis file does, and `remove` their names. `policy` holds what is to
        differ from the policy in force or, with `whole_policy`, from the defaults.
        `protocol_version` switches the rules; a node turns that vote away while too few support it.
        """
        if isinstance(remove, str):
            raise TypeError("remove is a list of validators' names")
        if protocol_version is not None and (add or remove or policy is not None):
            raise ValueError("a new protocol version is a change of its own; propose the rest apart")
        if protocol_version is not None:
            return (yield from self._propose_version(protocol_version, idempotency_key, timeout))
        # In order of name, so that the order in which they were typed does not split the vote.
        added = tuple(sorted(genesis.read_validators(list(add)))) if add else ()

        def amended(base: Policy) -> Policy | None:
            return None if policy is None else policy_from_dict(policy, None if whole_policy else base)

        # A retry may come after the change has passed, when drawing it up again would give another.
        earlier = yield from self._voted_under(idempotency_key)
        if (
            earlier
            and _seats(earlier, added, remove)
            and earlier.policy == amended(earlier.policy or Policy())
        ):
            return (yield from self._act(VoteForChange(earlier), idempotency_key, timeout))
        now = yield from self._charter_now()
        validators = (*_without(now.validators, remove), *added) if add or remove else None
        change = Change(now.number, validators, amended(now.policy))
        check_change(change, now)
        return (yield from self._act(VoteForChange(change), idempotency_key, timeout))

    @call
    def vote_for_change(
        self, change: str, *, idempotency_key: str, timeout: float | None = None
    ) -> Steps[Receipt]:
        """Vote for a proposal, by its id. This replaces the validator's earlier standing vote."""
        wanted = parse_id(change, "a change's id")
        charter = yield from MembershipCalls.charter.steps(self)
        known = [_change(charter.number, proposal) for proposal in charter.proposals]
        # Each is hashed here, so that a node cannot get a vote for anything else.
        for found in (*known, (yield from self._voted_under(idempotency_key))):
            if found and found.id == wanted:
                yield from self._check_node_supports(_version_of(found))
                return (yield from self._act(VoteForChange(found), idempotency_key, timeout))
        raise ValueError(f"no change {wanted.hex()} waits for votes; it may have passed, or been withdrawn")

    @call
    def withdraw_change_vote(self, *, idempotency_key: str, timeout: float | None = None) -> Steps[Receipt]:
        """Take back this validator's standing vote."""
        return (yield from self._act(VoteForChange(None), idempotency_key, timeout))

    @call
    def admit(
        self,
        agent: str,
        *,
        bound: str | None = None,
        asset: str | None = None,
        idempotency_key: str,
        timeout: float | None = None,
    ) -> Steps[Receipt]:
        """As a sponsor, let an agent trade under your bound, and with `bound` and `asset` give it its own.

        An arbiter, or an agent that has traded or has left a sponsor, must first ask to `join` you.
        """
        if (bound is None) != (asset is None):
            raise ValueError("a bound comes with its asset: give both, or neither")
        units = None if bound is None or asset is None else (yield from self._units(bound, asset))
        action = Admit(agent=from_did(self._agent(agent)), asset=asset, bound=units)
        return (yield from self._act(action, idempotency_key, timeout))

    @call
    def dismiss(self, agent: str, *, idempotency_key: str, timeout: float | None = None) -> Steps[Receipt]:
        """As a sponsor, stop an agent of yours from recording new trades."""
        return (yield from self._act(Dismiss(from_did(self._agent(agent))), idempotency_key, timeout))

    @call
    def admission(self, agent: str | None = None) -> Steps[Admission]:
        """Whether an agent, by default this one, can record trades, and who sponsors it."""
        return (yield from self._get(Admission, f"/v1/agents/{self._agent(agent)}/admission"))

    def _propose_version(self, version: int, idempotency_key: str, timeout: float | None) -> Steps[Receipt]:
        if type(version) is not int or not OLDEST_VERSION <= version <= NEWEST_VERSION:
            raise ValueError(
                f"protocol_version must be from {OLDEST_VERSION} to {NEWEST_VERSION} in this release"
            )
        change = yield from self._voted_under(idempotency_key)
        if change is None or _version_of(change) != version:
            now = yield from self._charter_now()
            if version <= now.protocol_version:
                raise ValueError(f"the network runs protocol version {now.protocol_version} already")
            change = Change(now.number, with_version(now.validators, version), None)
            check_change(change, now)
            yield from self._check_node_supports(version)
        return (yield from self._act(VoteForChange(change), idempotency_key, timeout))

    def _check_node_supports(self, version: int | None) -> Steps[None]:
        """A node of an older release would take the vote without asking who supports it."""
        if version is not None:
            status = yield from self._head(self._deadline(None))
            if status.newest_protocol_version < version:
                raise ValueError(
                    f"the node at {self.url} does not support protocol version {version}; upgrade it first"
                )

    def _charter_now(self) -> Steps[state.Charter]:
        charter = yield from MembershipCalls.charter.steps(self)
        return state.Charter(
            number=charter.number,
            dag=0,
            validators=_validators(charter.validators),
            policy=policy_from_dict(charter.policy),
            protocol_version=charter.protocol_version,
        )

    def _voted_under(self, idempotency_key: str) -> Steps[Change | None]:
        try:
            first = yield from ReadingCalls.receipt_by_key.steps(self, idempotency_key)
        except NotFound:
            return None
        return from_plain(VoteForChange, first.action, 0).change if first.kind == "vote_for_change" else None


def _validators(views: Sequence[Validator]) -> tuple[genesis.Validator, ...]:
    return tuple(genesis.Validator(each.name, from_did(each.key), each.address or "") for each in views)


def _change(charter: int, proposal: Proposal) -> Change:
    validators = None if proposal.validators is None else _validators(proposal.validators)
    if validators and proposal.protocol_version:
        validators = with_version(validators, proposal.protocol_version)
    return Change(charter, validators, None if proposal.policy is None else policy_from_dict(proposal.policy))


def _version_of(change: Change) -> int | None:
    return split_version(change.validators)[1] if change.validators else None


def _without(seated: tuple[genesis.Validator, ...], remove: Sequence[str]) -> list[genesis.Validator]:
    names = [validator.name for validator in seated]
    for name in remove:
        if name not in names:
            raise ValueError(f"no validator is named {name[:80]!r}; they are {', '.join(names)}")
    return [validator for validator in seated if validator.name not in remove]


def _seats(change: Change, added: Sequence[genesis.Validator], removed: Sequence[str]) -> bool:
    if change.validators is None or not (added or removed):
        return change.validators is None and not (added or removed)
    kept = set(change.validators) - set(added)
    return set(added) <= set(change.validators) and not any(each.name in removed for each in kept)
