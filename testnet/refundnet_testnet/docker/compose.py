"""Writes a network's Compose file, for people to read as much as for Compose."""

import json
from collections.abc import Sequence
from pathlib import Path

from refundnet_testnet.hosts import RELAY, STOP_GRACE_S, node_name

COMPOSE_NAME = "compose.yaml"

_HEAD = """\
# A refundnet testnet. `refundnet testnet` works on it, and so does Compose alone, from this folder:
#
#   docker compose up --detach
#   docker compose logs --follow node0
#   docker compose down --volumes
#
# At each start a node copies its key, settings and genesis from nodes/NAME into its volume.

x-member: &member
  image: {image}
  networks: [private]
  # Members look up only one another. Without this, a stopped one's name would be asked of the world outside.
  dns: [127.0.0.1]
  dns_opt: ["timeout:1", "attempts:1"]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: {grace_s}s
  logging:
    driver: json-file
    options: {{max-size: 50m, max-file: "2"}}

x-health: &health
  interval: 10s
  timeout: 10s
  start_period: 60s

services:
"""
_NODE = """\
  {name}:
    <<: *member
    command: [python, -m, refundnet_testnet.docker.entry, run]
    volumes:
      - ./nodes/{name}:/seed:ro,z
      - {name}:/var/lib/refundnet
    ports:
      - "127.0.0.1:{api}:{api}"  # HTTP API
      - "127.0.0.1:{p2p}:{p2p}"  # libp2p
    healthcheck:
      <<: *health
      test: [CMD, python, -m, refundnet_testnet.docker.health, node, "{api}"]

"""
_RELAY = """\
  # Carries the connections between nodes, so that `refundnet testnet partition` and `slow` can reach them.
  # Its arguments are where it listens, its control port, and a PORT:NODE:PORT for each link.
  {name}:
    <<: *member
    command:
{command}
    ports:
      - "127.0.0.1:{control}:{control}"  # control
    healthcheck:
      <<: *health
      test: [CMD, python, -m, refundnet_testnet.docker.health, relay, "{control}"]

networks:
  private: {{}}

volumes:
{volumes}
"""


def write_compose(
    directory: Path,
    project: str,
    image: str,
    node_ports: Sequence[tuple[int, int]],
    relay_arguments: Sequence[str],
    control_port: int,
) -> None:
    """`node_ports` holds each node's API port and libp2p port. The homes must be in `directory` already."""
    names = [node_name(number) for number in range(len(node_ports))]
    parts = [
        _HEAD.format(image=image, grace_s=STOP_GRACE_S),
        *(
            _NODE.format(name=name, api=api, p2p=p2p)
            for name, (api, p2p) in zip(names, node_ports, strict=True)
        ),
        _RELAY.format(
            name=RELAY,
            command="\n".join(f"      - {json.dumps(word)}" for word in ["python", *relay_arguments]),
            control=control_port,
            volumes="\n".join(f"  {name}: {{}}" for name in names),
        ),
    ]
    (directory / COMPOSE_NAME).write_text("".join(parts))
    (directory / ".env").write_text(f"COMPOSE_PROJECT_NAME={project}\n")
    _open_to_containers(directory / "nodes")


def _open_to_containers(homes: Path) -> None:
    # A container's user is not the files' owner. It enters below the private folder, which keeps others out.
    homes.chmod(0o700)
    for path in homes.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
