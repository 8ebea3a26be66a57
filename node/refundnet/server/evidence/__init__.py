"""Sealed evidence on a node: pieces that it keeps and passes on, and cannot read."""
