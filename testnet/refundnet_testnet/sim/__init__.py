"""The node's own core on a virtual clock, with every fault drawn from one seed."""
