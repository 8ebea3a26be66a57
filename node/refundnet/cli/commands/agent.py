"""`refundnet agent`: run an agent unattended."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from refundnet.cli.connection import GENESIS_VARIABLE, KeyOption, NodeOption, TimeoutOption, node_urls
from refundnet.cli.output import CommandError, JsonFlag, print_fields, print_json
from refundnet.files.documents import blaming
from refundnet.files.genesis import load_genesis
from refundnet.files.keyring import Keyring
from refundnet.web.addresses import parse_host_port

# Below the time for which HTTP clients commonly wait, so that a caller hears "pending".
_TIMEOUT_S = 20.0

app = typer.Typer(
    help="""Run an agent for a program in any language.

    Example: refundnet agent serve --as shop --genesis genesis.json
    """
)


@app.command()
def serve(
    key: KeyOption,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="On loopback.")] = "127.0.0.1:7400",
    directory: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="For its token and cursor; by default among the keys."),
    ] = None,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", envvar="REFUNDNET_WEBHOOK", help="Where to send its events.")
    ] = None,
    rail: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A rail to pay debts through. Repeatable.")
    ] = None,
    pay_to: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to be paid on a trade that names no address.")
    ] = "",
    node: NodeOption = None,
    genesis: Annotated[
        Path | None,
        typer.Option(metavar="FILE", envvar=GENESIS_VARIABLE, help="The network's, so as to trust no node."),
    ] = None,
    trust_node: Annotated[bool, typer.Option("--trust-node", help="Run without a genesis.")] = False,
    timeout: TimeoutOption = _TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Hold a key, claim and pay by itself, and take every action as JSON over HTTP.

    Whoever has the token can do all that the key can, so give it a worker key, from `refundnet key grant`.

    Example: refundnet agent serve --as till@shop --genesis genesis.json --webhook http://127.0.0.1:8000/events
    """
    import trio

    from refundnet.agent import Agent
    from refundnet.sidecar import process
    from refundnet.sidecar.calls import SidecarClient
    from refundnet.sidecar.home import Home
    from refundnet.sidecar.rail_files import load_rails
    from refundnet.sidecar.webhooks import Webhooks, read_url
    from refundnet.web import listeners
    from refundnet.web.logs import logging_to

    with blaming("--listen"):
        address = parse_host_port(listen)
        if not address.is_loopback:
            raise ValueError("it must be on loopback, such as 127.0.0.1:7400, since there is no TLS")
    with blaming("--webhook"):
        url = None if webhook is None else read_url(webhook)
    if genesis is None and not trust_node:
        raise CommandError("give the network's --genesis FILE, or --trust-node for a node of your own")
    trusted = None if genesis is None else load_genesis(genesis.expanduser())
    keyring, rails = Keyring(), load_rails(rail or [])
    signer, account = keyring.signer(key)
    client = SidecarClient(node_urls(node), signer, agent=account, timeout=timeout, genesis=trusted)
    agent = Agent(client, rail=rails or None, pay_to=pay_to, trust_node=trust_node)
    home = Home((directory or keyring.directory / "serve" / client.id.removeprefix("did:key:")).expanduser())
    with home.locked(), listeners.listen(address, "--listen") as listening:
        token, webhooks = home.token(), None
        client.encryption_keys = [home.encryption_key(), *keyring.encryption_keys(client.id)]
        facts = {"agent": client.id, "url": address.url, "token_file": str(home.token_file)}
        if url is not None:
            network = trusted.network.hex() if trusted else None
            webhooks = Webhooks(client, url, home.webhook_secret(), home.outbox_file, network)
            facts["webhook_secret_file"] = str(home.secret_file)
        announce = partial(print_json, facts) if as_json else partial(print_fields, facts.items())
        listeners.allow_open_files()
        with logging_to("info", "text"):
            trio.run(
                partial(
                    process.run,
                    client=client,
                    agent=agent,
                    webhooks=webhooks,
                    token=token,
                    listening=listening,
                    on_ready=announce,
                )
            )
