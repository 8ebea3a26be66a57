"""Tells a retired DAG's true history from one that its retired validators invent.

The problem. Retired keys get lost, sold and stolen, so a quorum of them may sign anything. Yet a node that is
behind must still get through their DAG, by its commits or by a snapshot that was taken in it.

The idea. The handover names the DAG's last checkpoint, and checkpoints form a hash chain. So a checkpoint is
true exactly if links lead from it to that one, whoever signed it. A peer that offers a checkpoint is asked
for those links, in a walk that ends at the first checkpoint already known to be true. A walk that arrives
proves all that it passed, and a sample of that is kept to make later walks short. Each peer has its own walk,
so a liar wastes only its own time.

The invariant. Once a node holds a DAG's handover, it runs no commit and begins no snapshot of that DAG unless
its checkpoint is an ancestor of the handover's.
"""

from dataclasses import dataclass, field

from refundnet_protocol.consensus.block import Checkpoint
from refundnet_protocol.consensus.certificate import verify_chain
from refundnet_protocol.consensus.handovers import Succession
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.gossip.messages import Commits, FetchCommits
from refundnet_protocol.gossip.peers import Peer, Peers

# A walk keeps this many of its first checkpoints, and as many again spread over the rest.
_SAMPLE = 1024
_FALSE = "validators who have retired signed a history that does not lead to their handover"


@dataclass
class _Walk:
    dag: int
    start: Checkpoint
    reached: Checkpoint
    goal: Checkpoint
    sample: list[Checkpoint] = field(default_factory=list)

    def step(self, checkpoint: Checkpoint) -> None:
        self.reached = checkpoint
        covered = checkpoint.height - self.start.height
        stride = (self.goal.height - self.start.height) // _SAMPLE + 1
        if covered <= _SAMPLE or covered % stride == 0:
            self.sample.append(checkpoint)


class Ancestry:
    def __init__(self, peers: Peers, succession: Succession) -> None:
        self._peers = peers
        self._succession = succession
        self._proven: dict[int, Checkpoint] = {}
        self._walks: dict[Peer, _Walk] = {}

    def is_retired(self, dag: int) -> bool:
        return dag < self._succession.latest_dag

    def accepts(self, peer: Peer, dag: int, certified: Checkpoint) -> bool:
        """Whether a checkpoint that this DAG's quorum signed can be believed yet. Raises `Malformed`.

        If not, the peer is asked for the proof. It has to offer the checkpoint again after that.
        """
        end = self._succession.end_of(dag)
        if end is None:
            return True
        goal = min([end, *(each for each in self._proven.values() if each.height >= certified.height)])
        if goal.height <= certified.height:
            if goal != certified:
                raise Malformed(_FALSE)
            return True
        self._walks = {each: walk for each, walk in self._walks.items() if self._peers.get(each.key) is each}
        self._walks[peer] = _Walk(dag=dag, start=certified, reached=certified, goal=goal)
        self.ask(peer)
        return False

    def ask(self, peer: Peer) -> bool:
        """Ask for the next links of this peer's walk. Returns whether it has one that is still of use."""
        walk = self._walks.get(peer)
        if walk is None:
            return False
        is_pruned = peer.claims is not None and peer.claims.pruned_height > walk.reached.height
        if is_pruned or walk.start.height in self._proven:
            del self._walks[peer]
            return False
        self._peers.send([peer], FetchCommits(walk.reached.height + 1))
        return True

    def awaits(self, peer: Peer, message: Commits) -> bool:
        walk = self._walks.get(peer)
        return walk is not None and message.commits[0].height == walk.reached.height + 1

    def receive(self, peer: Peer, message: Commits, own_height: int) -> bool:
        """Take an answer that is awaited. Returns whether the walk has arrived. Raises `Malformed`."""
        walk = self._walks[peer]
        committee = self._succession.committee(walk.dag)
        checkpoints = verify_chain(committee, walk.reached, message.links, message.certificate)
        for checkpoint in checkpoints[: walk.goal.height - walk.reached.height]:
            walk.step(checkpoint)
        if walk.reached.height < walk.goal.height:
            self._peers.send([peer], FetchCommits(walk.reached.height + 1))
            return False
        del self._walks[peer]
        if walk.reached != walk.goal:
            raise Malformed(_FALSE)
        proven = (*self._proven.values(), walk.start, *walk.sample)
        self._proven = {each.height: each for each in proven if each.height >= own_height}
        return True
