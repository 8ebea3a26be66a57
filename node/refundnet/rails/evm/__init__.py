"""Any EIP-3009 token, such as USDC, as a rail."""

import sys

try:
    import web3 as _web3  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('refundnet.rails.evm needs its extra: pip install "refundnet[evm]"') from error

from refundnet.rails.evm.rail import EvmRail
from refundnet.rails.evm.reserve import Issuer, deposit, prove_address

# py_ecc, which web3 imports, raises the recursion limit to this. Under Python 3.11, deeply nested JSON from a
# node would then overflow the stack and kill the process, where it should raise `RecursionError`.
_UNSAFE_LIMIT = 100_000
# As much as py-evm asks for.
_SAFE_LIMIT = 12 * 1024
if sys.getrecursionlimit() == _UNSAFE_LIMIT:
    sys.setrecursionlimit(_SAFE_LIMIT)

__all__ = ["EvmRail", "Issuer", "deposit", "prove_address"]
