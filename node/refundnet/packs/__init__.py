"""Evidence packs: a receipt, a decision or a case, provable to one who has only the genesis file.

A pack's only sources are log entries and their proof. Every other byte follows from them, so to verify a
pack is to check the proof, make the pack again, and compare.
"""

from refundnet.packs.container import FalsePack
from refundnet.packs.verifying import verify_pack

__all__ = ["FalsePack", "verify_pack"]
