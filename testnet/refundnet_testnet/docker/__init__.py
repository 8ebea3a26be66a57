"""A local network on Docker: its image, its Compose file and its containers."""
