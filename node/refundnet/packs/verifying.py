"""Checks a pack against a genesis. It opens no socket and writes no file."""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgpack

from refundnet.files.documents import blaming
from refundnet.files.genesis import load_genesis
from refundnet.packs import container, wording
from refundnet.packs.container import FalsePack
from refundnet.packs.contents import format_of, input_and_decision, write_members
from refundnet.packs.evidence import Evidence, Sources, read_evidence
from refundnet.packs.summary import does_not_prove, headline
from refundnet.views.packs import VerifiedPack
from refundnet_protocol.encoding import Malformed
from refundnet_protocol.genesis import Genesis
from refundnet_protocol.proofs import Proof, decode_proof, verify_proof
from refundnet_protocol.schema import codec

GenesisLike = Genesis | str | os.PathLike[str]

# In one member. A true pack's values are mostly hashes and signatures, so fewer than this fill a pack.
MAX_VALUES = 2_000_000
_ARRAY_MARKS = frozenset((*range(0x90, 0xA0), 0xDC, 0xDD))


def verify_pack(pack: bytes | str | os.PathLike[str], genesis: GenesisLike) -> VerifiedPack:
    """What a pack proves, given its bytes or its file, and the network's genesis or its file.

    Raises `FalsePack` with the reason, or another `ValueError` if a file cannot be read.
    """
    trusted = as_genesis(genesis)
    if not isinstance(pack, bytes):
        with blaming(Path(pack)), Path(pack).open("rb") as file:
            pack = file.read(container.MAX_PACK_BYTES + 1)
    return open_pack(pack, trusted)[1]


def as_genesis(genesis: GenesisLike) -> Genesis:
    return genesis if isinstance(genesis, Genesis) else load_genesis(Path(genesis))


def open_pack(data: bytes, genesis: Genesis) -> tuple[Evidence, VerifiedPack]:
    members = container.read_members(data)
    _check_manifest(members, genesis)
    for name in (container.ENTRIES, container.PROOF):
        _check_value_count(name, members[name])
    try:
        sources = codec(Sources).decode(members[container.ENTRIES])
        proof = decode_proof(members[container.PROOF])
        verified = verify_proof(genesis, (*sources.entries, *sources.definitions), proof)
        count = len(sources.entries)
        evidence = read_evidence(genesis, verified.entries[:count], verified.entries[count:])
    except Malformed as error:
        raise FalsePack(f"its proof fails: {error}") from None
    _check_order(proof)
    given, decision = input_and_decision(evidence)
    expected = write_members(evidence, given, decision, sources, proof)
    # The manifest goes last, since it differs whenever another member does.
    for name in reversed(container.MEMBERS):
        if members[name] != expected[name]:
            raise FalsePack(f"{name} is not what the certified entries give")
    container.check_form(data, members)
    outcome, meaning = headline(evidence, decision)
    return evidence, VerifiedPack(
        format=format_of(proof),
        network=genesis.network.hex(),
        kind=evidence.kind,
        id=evidence.id,
        height=evidence.height,
        outcome=outcome,
        meaning=meaning,
        input=given,
        decision=decision,
        summary=members[container.SUMMARY].decode(),
        checkpoint_height=verified.checkpoint.height,
        checkpoint=verified.checkpoint.digest.hex(),
        dag=verified.dag,
        signers=tuple(validator.name for validator in verified.signers),
        proves=wording.PROVES[evidence.kind],
        does_not_prove=does_not_prove(evidence),
    )


def _check_manifest(members: dict[str, bytes], genesis: Genesis) -> None:
    """This proves nothing, since anybody can hash. It names the commonest faults exactly."""
    manifest = container.read_manifest(members[container.MANIFEST])
    network, hashes = manifest.get("network"), manifest.get("sha256")
    if network != genesis.network.hex():
        raise FalsePack(
            f"it is from another network, {str(network)[:64]!a}; this genesis is of {genesis.network.hex()}"
        )
    for name in container.MEMBERS[1:]:
        if not isinstance(hashes, dict) or hashes.get(name) != sha256(members[name]).hexdigest():
            raise FalsePack(f"{name} does not have the hash that the manifest gives")


def _check_value_count(name: str, content: bytes) -> None:
    """Decoded, one byte of msgpack can take sixty, so its values are counted first, building nothing."""
    reader = msgpack.Unpacker(max_buffer_size=container.MAX_PACK_BYTES)
    reader.feed(content)
    announced, read = 1, 0
    # What is no msgpack at all is left for the decoder to name.
    with suppress(ValueError, IndexError, RecursionError, msgpack.UnpackException):
        while read < announced <= MAX_VALUES:
            read += 1
            if content[reader.tell()] in _ARRAY_MARKS:
                announced += reader.read_array_header()
            else:
                reader.skip()
    if announced > MAX_VALUES:
        raise FalsePack(f"{name} is oversized: it has more than the limit of {MAX_VALUES:,} values")


def _check_order(proof: Proof) -> None:
    for attestation in (proof.attestation, *(handover.attestation for handover in proof.handovers)):
        authors = [vote.author for vote in attestation.certificate.votes]
        if authors != sorted(authors):
            raise FalsePack("its proof's votes are out of order")
