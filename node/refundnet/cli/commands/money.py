"""`refundnet money`: balances, gifts, issuing, and the tokens behind an asset."""

from typing import Annotated

import typer

from refundnet.cli.arguments import AgentArgument, AmountArgument, AssetOption, WhoseArgument, only_asset
from refundnet.cli.commands.reserve import run_reserve
from refundnet.cli.connection import (
    TIMEOUT_S,
    IdempotencyKeyOption,
    KeyOption,
    NodeOption,
    TimeoutOption,
    agent_id,
    connect,
)
from refundnet.cli.output import JsonFlag, print_fields, print_json, print_table, say
from refundnet.cli.receipts import finish, local_names

_Address = Annotated[str, typer.Argument(metavar="ADDRESS", help="0x and 40 hex digits.")]

app = typer.Typer(
    help="Read balances, and give, issue or redeem ledger money.\n\nExample: refundnet money balance alice"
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


app.command("reserve")(run_reserve)


@app.command()
def supply(asset: AssetOption = None, node: NodeOption = None, as_json: JsonFlag = False) -> None:
    """Show how much ledger money there is, and any reserve of tokens behind it.

    Example: refundnet money supply --asset usdc
    """
    with connect(node) as client:
        found = client.supply(asset or only_asset(client))
        (listed,) = (each for each in client.network().assets if each.name == found.asset)
    if as_json:
        print_json(found)
    else:
        print_fields({**vars(found), **(vars(listed.backing) if listed.backing else {})}.items())


@app.command()
def address(
    address: _Address, asset: AssetOption = None, node: NodeOption = None, as_json: JsonFlag = False
) -> None:
    """Show who gets an address's deposits, and what waits for a proof.

    Example: refundnet money address $ADDRESS --asset usdc
    """
    with connect(node) as client:
        found = client.sending_address(address, asset=asset or only_asset(client))
    if as_json:
        print_json(found)
    else:
        print_fields({**vars(found), "agent": local_names()(found.agent or "nobody")}.items())


@app.command()
def statement(
    address: _Address,
    agent: WhoseArgument,
    asset: AssetOption = None,
    node: NodeOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the text that an address signs, without the last line break, to give its deposits to an agent.

    Example: refundnet money statement $ADDRESS alice --asset usdc
    """
    with connect(node) as client:
        text = client.address_statement(address, asset=asset or only_asset(client), agent=agent_id(agent))
    if as_json:
        print_json({"statement": text})
    else:
        for line in text.splitlines():
            say(line)


@app.command()
def prove(
    address: _Address,
    signature: Annotated[str, typer.Argument(metavar="SIGNATURE", help="The address's, of its statement.")],
    key: KeyOption,
    asset: AssetOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Take an address's deposits: those that wait, and all later ones. Safe to repeat.

    Example: refundnet money prove $ADDRESS $SIGNATURE --asset usdc --as alice
    """
    with connect(node, key, timeout) as client:
        finish(client.prove_address(address, signature, asset=asset or only_asset(client)), as_json)


@app.command()
def redeem(
    amount: AmountArgument,
    pay_to: _Address,
    key: KeyOption,
    idempotency_key: IdempotencyKeyOption,
    asset: AssetOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Burn ledger money. Its issuer then owes the tokens to the address, as a payout.

    Example: refundnet money redeem 25 $ADDRESS --asset usdc --as alice -k payday-1
    """
    with connect(node, key, timeout) as client:
        asset = asset or only_asset(client)
        finish(client.redeem(amount, pay_to, asset=asset, idempotency_key=idempotency_key), as_json)
