"""Snapshots: the ledger's whole state at a fixed height, in a form that can be fetched from strangers.

The problem. Nodes prune old blocks, so a node that is new or was long away cannot run history again. It must
take the state from peers that may lie. Hashing the whole state at each snapshot would let it check them, but
that would stall every validator for longer and longer as the state grows.

The idea. The state is a hash chain of pieces, each of which holds the rows that changed since the piece
before (`pieces`). At fixed heights a manifest names the last piece, and its digest goes into that height's
checkpoint, so the votes that blocks carry anyway certify it (`manifest`). A node fetches the pieces newest
first, checks each against the hash in the one after it, and then applies them oldest first (`download`).
History well below the latest certified snapshot can then be dropped (`pruner`).

The invariant. Every honest node cuts the same pieces, and applying them in order gives exactly the ledger's
rows at the manifest's height. No row reaches the ledger's tables unless a chain of hashes ties it to a
quorum's signatures.
"""
