"""The eight guards. Each has a `check` that changes nothing, and gives a `Trip` or None.

Six judge the opening of a thread; the fingerprint and the budget judge its turns. They store facts,
never thresholds, so a new policy applies to open threads from the next action on.
"""
