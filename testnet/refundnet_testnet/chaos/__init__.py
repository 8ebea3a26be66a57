"""Fault runs: the workload's agents on real nodes, under a seeded schedule of faults.

Besides the validators there is one follower, which is an archive and suffers no fault, and one spare node.
The others prune after 3 s, with a snapshot every 30 heights, so a node that was away may need a snapshot.

An episode has one or two faults. If they leave a quorum, commits must go on. Then they are repaired, and
every node must be ready before the next episode. Any number of validators may be killed at once, but fewer
than a third are wiped or have their clocks moved. To replace a validator, the spare joins from genesis and is
voted in; the one that left is wiped, and becomes the spare. In a run that switches versions, the vote goes on
during one of the first episodes, and every node runs this release.

A node must recover by itself from damage (a quarter of its pages garbled while it runs), from ruin (all of
them, with its signing log, while it is stopped) and from a full disk (a limit on the size of files).

A wait of 90 s for a commit, a vote or a node breaks `progress`. Shorter waits are not judged: the report
gives the longest from a heal to the next commit.
"""
