"""Mysticeti-C: a DAG of signed blocks, and the rule that turns it into one sequence of commits."""
