"""`refundnet testnet fund`: ledger money for an agent, from the testnet's own issuer."""

from refundnet.cli.arguments import AgentArgument, AmountArgument, OptionalKeyOption, key_or_new
from refundnet.cli.connection import TIMEOUT_S, TimeoutOption, agent_id, connect
from refundnet.cli.output import JsonFlag
from refundnet.cli.receipts import finish
from refundnet_testnet.errors import NetworkError
from refundnet_testnet.network import Network
from refundnet_testnet.network.commands import Directory
from refundnet_testnet.network.founding import ASSET


def fund(
    agent: AgentArgument,
    amount: AmountArgument,
    directory: Directory,
    idempotency_key: OptionalKeyOption = None,
    timeout: TimeoutOption = TIMEOUT_S,
    as_json: JsonFlag = False,
) -> None:
    """Issue `credit` to an agent. Each run issues more, unless it repeats an idempotency key.

    Example: refundnet testnet fund alice 500 --dir net
    """
    network, receiver = Network(directory), agent_id(agent)
    if network.issuer is None:
        raise NetworkError("this testnet's policy names its own issuer; use `refundnet money issue` as that")
    with connect(network.apis, str(network.issuer.key_file), timeout) as issuer:
        chosen = key_or_new(idempotency_key)
        finish(issuer.issue(receiver, amount, asset=ASSET, idempotency_key=chosen), as_json)
