"""`refundnet money`: balances, gifts and issuing."""

import typer

from refundnet.cli.arguments import AgentArgument, AmountArgument, AssetOption, WhoseArgument, only_asset
from refundnet.cli.connection import (
    TIMEOUT_S,
    IdempotencyKeyOption,
    KeyOption,
    NodeOption,
    TimeoutOption,
    agent_id,
    connect,
)
from refundnet.cli.output import JsonFlag, print_json, print_table
from refundnet.cli.receipts import finish

app = typer.Typer(
    help="Read balances, and give or issue ledger money.\n\nExample: refundnet money balance alice"
)


@app.command()
def balance(agent: WhoseArgument, node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """Show an agent's ledger money. What is in escrow or unclaimed is not part of it.

    Example: refundnet money balance alice
    """
    with connect(node) as client:
        balances = client.balances(agent_id(agent))
    if as_json:
        print_json(balances)
    else:
        print_table(None, ((amount, asset) for asset, amount in balances.items()))


@app.command()
def give(
    receiver: AgentArgument,
    amount: AmountArgument,
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    asset: AssetOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Give ledger money away. A gift can never be refunded or disputed.

    Example: refundnet money give bob 5 --as alice -k tip-1
    """
    with connect(node, key, timeout) as client:
        asset = asset or only_asset(client)
        finish(client.give(agent_id(receiver), amount, asset=asset, idempotency_key=idempotency_key), as_json)


@app.command()
def issue(
    receiver: AgentArgument,
    amount: AmountArgument,
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    asset: AssetOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Make new ledger money for an agent, as the asset's issuer.

    Example: refundnet money issue bob 500 --as issuer -k wire-81
    """
    with connect(node, key, timeout) as client:
        asset = asset or only_asset(client)
        finish(
            client.issue(agent_id(receiver), amount, asset=asset, idempotency_key=idempotency_key), as_json
        )
