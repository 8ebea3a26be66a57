"""Payments on other rails: purchases, payouts of refunds, and the next-action gate.

`gate.decide` is a pure function of `facts.Facts`. The other modules say who may put each fact there.
"""
