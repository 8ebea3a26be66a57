"""`refundnet status`."""

from refundnet.cli.connection import READ_TIMEOUT_S, NodeOption, connect
from refundnet.cli.output import JsonFlag, print_fields, print_json, print_table, say
from refundnet.views.network import ValidatorStatus


def status(node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """Show whether a node is ready, how far it has got, and whom it can reach.

    Example: refundnet status --node http://127.0.0.1:7401
    """
    with connect(node, timeout=READ_TIMEOUT_S) as client:
        now = client.status()
    if as_json:
        print_json(now)
        return
    say("ready" if now.ready else f"not ready: {now.not_ready}", "bold green" if now.ready else "bold yellow")
    print_fields(
        [
            (
                "node",
                f"{client.url}, {'a follower' if now.validator is None else f'validator {now.validator}'}",
            ),
            ("network", f"{now.name}, {now.network}"),
            ("height", f"{now.height}, certified to {now.certified_height}"),
            ("epoch", now.epoch),
            ("frontier", list(now.frontier)),
            ("validators", f"{len(now.reachable)} of {now.validator_count} reachable, {now.needed} needed"),
            ("peers", now.peer_count),
            ("pending", now.pending_count),
            ("version", now.version),
            (
                "protocol version",
                f"{now.protocol_version}; this node supports up to {now.newest_protocol_version}",
            ),
        ]
    )
    if now.validators:
        say()
        print_table(("validator", "supports up to", "clock"), [_row(each) for each in now.validators])
    if now.clock_warning:
        say(f"warning: {now.clock_warning}", "bold yellow")


def _row(validator: ValidatorStatus) -> tuple[object, ...]:
    skew_ms = validator.clock_skew_ms
    clock = "unknown" if skew_ms is None else f"{skew_ms / 1000:+z.1f} s"
    return validator.name, validator.newest_protocol_version or "unknown", clock
