"""Any EIP-3009 token, such as USDC, as a rail."""

try:
    import web3 as _web3  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('refundnet.rails.evm needs its extra: pip install "refundnet[evm]"') from error

from refundnet.rails.evm.rail import EvmRail

__all__ = ["EvmRail"]
