"""Any EIP-3009 token, such as USDC, as a rail."""

try:
    import web3 as _web3  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('refundnet.rails.evm needs its extra: pip install "refundnet[evm]"') from error

from refundnet.nesting import cap_recursion
from refundnet.rails.evm.rail import EvmRail
from refundnet.rails.evm.reserve import Issuer, deposit, prove_address

# web3 parses the chain's answers itself.
cap_recursion()

__all__ = ["EvmRail", "Issuer", "deposit", "prove_address"]
