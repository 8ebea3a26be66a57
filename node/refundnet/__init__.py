"""Refunds between autonomous agents, agreed with no central authority."""
