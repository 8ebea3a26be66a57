"""Each JSON shape of the API, defined once: the node answers with it and the clients return it.

Amounts are decimal strings in whole units, agents are did:key, and ids and hashes are lower-case hex.
"""
