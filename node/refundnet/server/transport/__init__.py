"""Authenticated, framed connections to peers. Only `stack` imports libp2p."""
