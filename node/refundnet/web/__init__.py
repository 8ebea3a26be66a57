"""What a node and an agent both need to serve HTTP: sockets, limits, errors and who may ask."""
