"""Arbitration: cases, their panels and their rulings."""
