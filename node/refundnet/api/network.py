"""How this node stands, and its network's members and rules."""

from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Request, Response

from refundnet.api.parameters import Node, service_of
from refundnet.api.problems import Refusal
from refundnet.views.deriving import derive
from refundnet.views.network import Asset, NetworkInfo, NodeStatus, Validator, ValidatorStatus
from refundnet_protocol import genesis
from refundnet_protocol.genesis import genesis_to_dict
from refundnet_protocol.keys import to_did
from refundnet_protocol.policy import policy_to_dict
from refundnet_protocol.versions import NEWEST_VERSION

router = APIRouter(tags=["node"])


@cache
def release() -> str:
    return version("refundnet")


@router.get("/v1/status")
async def get_status(request: Request) -> NodeStatus:
    """How this node stands. It answers at once, ready or not."""
    service = service_of(request)
    status = service.status()
    clock_ms, timestamp_ms, entry_count = service.progress()
    return NodeStatus(
        ready=status.ready,
        not_ready=status.not_ready,
        height=status.height,
        epoch=status.epoch,
        frontier=tuple(status.frontier),
        network=service.genesis.network.hex(),
        name=service.genesis.name,
        node=to_did(service.key),
        validator=status.validator,
        certified_height=status.certified_height,
        pruned_height=status.pruned_height,
        snapshot_height=status.snapshot_height,
        clock_ms=clock_ms,
        timestamp_ms=timestamp_ms,
        entry_count=entry_count,
        dag=status.dag,
        round=status.round,
        validator_count=status.validators,
        reachable=status.reachable,
        needed=status.needed,
        peer_count=status.peers,
        pending_count=status.pending,
        version=release(),
        protocol_version=status.protocol_version,
        newest_protocol_version=NEWEST_VERSION,
        validators=tuple(
            ValidatorStatus(each.name, each.newest_version, each.skew_ms)
            for each in service.validator_reports()
        ),
        clock_warning=service.clock_warning(),
    )


@router.get("/v1/network")
async def get_network(service: Node) -> NetworkInfo:
    """The validators, arbiters, assets and policy in force now."""
    policy = service.ledger.state.policy
    return NetworkInfo(
        network=service.genesis.network.hex(),
        name=service.genesis.name,
        height=service.ledger.height,
        dag=service.ledger.state.dag,
        validators=validator_views(service.ledger.state.validators),
        arbiters=tuple(map(to_did, policy.arbiters)),
        assets=tuple(derive(Asset, each, decimals=each.decimals) for each in policy.assets),
        policy=policy_to_dict(policy),
        protocol_version=service.ledger.state.charter.protocol_version,
    )


@router.get("/v1/genesis")
async def get_genesis(request: Request) -> dict[str, Any]:
    """The genesis file. Trust it only if its network id is one that you got elsewhere."""
    return genesis_to_dict(service_of(request).genesis)


@router.get("/healthz")
async def get_health(request: Request) -> dict[str, str]:
    """200 while the process works, with or without a quorum."""
    service_of(request).status()
    return {"status": "alive"}


@router.get("/readyz")
async def get_readiness(request: Request) -> dict[str, str]:
    """200 when caught up and, for a validator, signing. Otherwise 503, with the reason."""
    if reason := service_of(request).status().not_ready:
        raise Refusal(503, "not_ready", reason, 1)
    return {"status": "ready"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(request: Request) -> Response:
    """Prometheus metrics."""
    text, content_type = service_of(request).metrics()
    return Response(text, headers={"content-type": content_type})


def validator_views(validators: tuple[genesis.Validator, ...]) -> tuple[Validator, ...]:
    return tuple(
        derive(Validator, each, index=index, address=each.address or None)
        for index, each in enumerate(validators)
    )
