"""A quorum's signed word on a checkpoint.

Validators vote for their latest checkpoints, which are seldom of one height. Checkpoints form a hash
chain, so a vote for one is a vote for all before it: a quorum of votes certifies the lowest of them.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from refundnet_protocol.consensus.block import Checkpoint, Header, verify_header
from refundnet_protocol.consensus.commit import Link, next_checkpoint
from refundnet_protocol.consensus.committee import Committee
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.limits import MAX_VALIDATORS
from refundnet_protocol.schema import MAX_INT, Size

# Between a certificate's lowest vote and its highest. Nobody vouches for the links between them, so without
# a limit one liar's vote could make a certificate too long to pass on.
MAX_VOTE_SPREAD = 1000


class Certificate(NamedTuple):
    votes: Annotated[tuple[Header, ...], Size(1, MAX_VALIDATORS)]

    @property
    def height(self) -> int:
        return min(header.vote.height for header in self.votes)

    @property
    def highest_vote(self) -> int:
        return max(header.vote.height for header in self.votes)


class Attestation(NamedTuple):
    """A quorum's word on one height's link, which is the first of these."""

    base: Checkpoint
    # They run on to the highest vote.
    links: Annotated[tuple[Link, ...], Size(1, MAX_INT)]
    certificate: Certificate

    @property
    def checkpoint(self) -> Checkpoint:
        return next_checkpoint(self.base, self.links[0])

    @property
    def dag(self) -> int:
        return self.certificate.votes[0].dag


def verify_chain(
    committee: Committee, base: Checkpoint, links: Sequence[Link], certificate: Certificate
) -> list[Checkpoint]:
    """Follow the links from `base`, and return the checkpoints after it that the certificate covers.

    Raises `Malformed` unless there is at least one.
    """
    authors = {header.author for header in certificate.votes}
    if len(authors) != len(certificate.votes):
        raise Malformed("the certificate has two votes of one validator")
    if len(authors) < committee.quorum:
        raise Malformed(f"the certificate has {len(authors)} votes, and needs {committee.quorum}")
    if certificate.height <= base.height or certificate.highest_vote != base.height + len(links):
        raise Malformed("the certificate's votes are not for the heights that come with it")
    if certificate.highest_vote - certificate.height > MAX_VOTE_SPREAD:
        raise Malformed(f"the certificate's votes are more than {MAX_VOTE_SPREAD} heights apart")
    chain = [base]
    for link in links:
        chain.append(next_checkpoint(chain[-1], link))
    for header in certificate.votes:
        if header.vote != chain[header.vote.height - base.height]:
            raise Malformed(f"validator {header.author} voted for another checkpoint")
        verify_header(committee, header)
    return chain[1 : certificate.height - base.height + 1]
