"""Each kind of id, in words. `api/explain.py` finds out which kind an id is."""
