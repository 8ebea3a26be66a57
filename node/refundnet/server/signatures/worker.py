"""A process that checks operations by the core's own rule, until its input ends.

A job is its length, and then a protocol version and operations in msgpack. The answer is the job's digest,
and one byte for each operation: 1 if it is valid, and otherwise 0.
"""

import sys
from collections.abc import Sequence
from importlib.metadata import version

from refundnet_protocol.encoding import Malformed, pack, unpack
from refundnet_protocol.hashing import digest
from refundnet_protocol.operation import read_operation, verify_operation
from refundnet_protocol.signature_vectors import library_fault
from refundnet_protocol.versions import Rules, rules_of

LENGTH_BYTES = 4


def greeting() -> bytes:
    """A worker's first words. They differ from the node's if another release was installed under it."""
    return digest(b"signature-worker/1", version("refundnet").encode())


def encode_job(protocol_version: int, operations: Sequence[bytes]) -> bytes:
    return pack((protocol_version, operations))


def digest_of(job: bytes) -> bytes:
    return digest(b"signature-job/1", job)


def _is_valid(raw: bytes, network: bytes, rules: Rules) -> bool:
    try:
        verify_operation(read_operation(raw, network, rules), rules)
    except Malformed:
        return False
    return True


def _serve(network: bytes) -> None:
    jobs, answers = sys.stdin.buffer, sys.stdout.buffer
    answer = greeting()
    while True:
        answers.write(answer)
        answers.flush()
        length = int.from_bytes(jobs.read(LENGTH_BYTES))
        job = jobs.read(length)
        if not job or len(job) < length:
            return
        protocol_version, operations = unpack(job)
        rules = rules_of(protocol_version)
        answer = digest_of(job) + bytes(_is_valid(raw, network, rules) for raw in operations)


if __name__ == "__main__":
    if fault := library_fault():
        sys.exit(fault)
    _serve(bytes.fromhex(sys.argv[1]))
