"""What a command says when the local chain's libraries are missing. It imports none of them."""

from importlib.util import find_spec

from refundnet.cli.output import CommandError


def need_chain() -> None:
    if not all(map(find_spec, ("eth", "eth_tester", "web3", "x402"))):
        raise CommandError("the local chain is an extra; get it with: pip install 'refundnet[chain]'")
