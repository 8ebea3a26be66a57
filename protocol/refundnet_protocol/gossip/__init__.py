"""How blocks and operations reach every node of a connected graph of peers."""
