"""The way back when so many validators have lost their logs that the rest are no quorum.

Each of them would sign only above a round that the rest can never reach. No node can know that it is safe to
do otherwise, so it takes an operator's word that a store holds every block which its validator signed.
"""

from refundnet_protocol.consensus.pacemaker import Pacing
from refundnet_protocol.consensus.signer import write_whole_log
from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.gossip.messages import NONCE_BYTES
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.replica.parts import Parts, Setup
from refundnet_protocol.store import Store, Write


def vouch_for(genesis: Genesis, store: Store, key: bytes) -> list[Write]:
    """The writes that let this key sign on from its last block in the store. A follower needs none."""
    setup = Setup(genesis, store, None, Pacing(), FOREVER_MS)
    dag = Parts(setup, bytes(NONCE_BYTES), Ledger(genesis, store), None).dag
    author = dag.committee.index_of(key)
    return [] if author is None else [write_whole_log(key, dag.committee.dag, dag.vector[author])]
