"""The node's own core on a virtual clock, with every fault drawn from one seed.

A seed draws (`scenario.py`):

- 1, 4, 5, 7 or 10 validators and up to 3 followers, in a mesh, ring, line, star or sparse graph, with 1 to
  120 ms a link;
- archives or pruning, with a snapshot every 8 to 50 heights, in half the runs with tiny pieces;
- up to 4 changes of validators, and perhaps a switch of versions, for which each node restarts on the newer
  release at its own time, up to two of them only after the switch;
- clock steps of up to 20 s, skews of up to an hour and, from version 2, most clocks jumping an hour or a year
  ahead before they are corrected;
- rare loads from version 2: actions of a later release, and 2,000 time locks due at once;
- in about one run of seven, a story from `workload/rare.py`;
- faults of the network and of machines (`faults.py`), a validator's key on a second machine, and a false
  history from retired validators (`retired_quorum.py`);
- Byzantine validators (`liars.py`), fewer than a third together with lost disks.

After 60 simulated seconds the faults stop, but the liars go on. The run must then reach 100 decided refunds,
finish any switch, show that its clock moves, decide all that is pending, and bring every honest node to one
height, with at most 20 s between commits.
"""
