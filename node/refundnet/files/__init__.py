"""The files that users keep: keys, names, genesis, policy, offers and trades."""
