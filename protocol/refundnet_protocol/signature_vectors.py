"""Signatures on which Ed25519 libraries differ, with what each rule of `signatures.py` makes of them."""

from typing import NamedTuple

from refundnet_protocol import signatures

MESSAGE = b"refundnet"


class Vector(NamedTuple):
    name: str
    key: str
    r: str
    s: str
    cofactorless: bool
    cofactored: bool


VECTORS = (
    Vector(
        "an honest signature",
        key="3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29",
        r="b31b20f50426242514d81b383548bd90de72fd0b8cf2382a88f9f52ce5076b23",
        s="5010e3fde55c58a746fc81752fb397a209a5a8cc60896b7910714075f39b6002",
        cofactorless=True,
        cofactored=True,
    ),
    Vector(
        "a signature by another key",
        key="3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29",
        r="b31b20f50426242514d81b383548bd90de72fd0b8cf2382a88f9f52ce5076b23",
        s="3f05829e215ed0bf9f005ffa141b7269240277edcdcb333caaae43f667ff6f0a",
        cofactorless=False,
        cofactored=False,
    ),
    Vector(
        "an S above the group's order",
        key="3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29",
        r="b31b20f50426242514d81b383548bd90de72fd0b8cf2382a88f9f52ce5076b23",
        s="3de4d85a00c06aff1c9979180ead76b709a5a8cc60896b7910714075f39b6012",
        cofactorless=False,
        cofactored=False,
    ),
    Vector(
        "an R of mixed order",
        key="3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29",
        r="186ed2bdbd1a36f6437c5168b0221914018ea4f32a1c3fcd1c1794d64fbd596e",
        s="8a9014a60d5845459251927f883206063ee4f4c491dcf7a81b9e953d83da4302",
        cofactorless=False,
        cofactored=True,
    ),
    Vector(
        "a key of mixed order",
        key="6a04fa7acf0934cb8ab34fbcb40c7f58b109fbee389d186d8e22f705e87de8be",
        r="b31b20f50426242514d81b383548bd90de72fd0b8cf2382a88f9f52ce5076b23",
        s="945799879dcc0ceaf4a916f308f31bb5fbf793b979011886a775faf6456f8408",
        cofactorless=False,
        cofactored=True,
    ),
    Vector(
        "a key of mixed order whose torsion cancels",
        key="6a04fa7acf0934cb8ab34fbcb40c7f58b109fbee389d186d8e22f705e87de8be",
        r="daa9b8f0c0c6995b54d986f7580c1939400dba186c3ec39789fe98e6b1c52a68",
        s="09577a1545fea9bf16badc5aa1dc988b143ea6094912d4558b420700e2e1d801",
        cofactorless=True,
        cofactored=True,
    ),
    Vector(
        "the identity as R",
        key="3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29",
        r="0100000000000000000000000000000000000000000000000000000000000000",
        s="c87685e40fabe2c21560d3a3eb3479e46f567eb0d854b5f53c5b3348eb3ec40b",
        cofactorless=False,
        cofactored=False,
    ),
    Vector(
        "the identity as a key",
        key="0100000000000000000000000000000000000000000000000000000000000000",
        r="b31b20f50426242514d81b383548bd90de72fd0b8cf2382a88f9f52ce5076b23",
        s="e878dca548664051e5e695d8c157b538a506f9a3dd9f0e9cfed7f4de62238207",
        cofactorless=False,
        cofactored=False,
    ),
    Vector(
        "a key of order 8",
        key="c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a",
        r="b31b20f50426242514d81b383548bd90de72fd0b8cf2382a88f9f52ce5076b23",
        s="e878dca548664051e5e695d8c157b538a506f9a3dd9f0e9cfed7f4de62238207",
        cofactorless=False,
        cofactored=False,
    ),
    Vector(
        "a key that is not canonical",
        key="eeffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
        r="b31b20f50426242514d81b383548bd90de72fd0b8cf2382a88f9f52ce5076b23",
        s="e878dca548664051e5e695d8c157b538a506f9a3dd9f0e9cfed7f4de62238207",
        cofactorless=False,
        cofactored=False,
    ),
)


def library_fault() -> str | None:
    """Say which installed library would judge a signature unlike other nodes, if one would."""
    for vector in VECTORS:
        key, signature = bytes.fromhex(vector.key), bytes.fromhex(vector.r + vector.s)
        for library, rule, is_valid in (
            ("PyNaCl", signatures.verify, vector.cofactorless),
            ("py-ed25519-zebra-bindings", signatures.verify_cofactored, vector.cofactored),
        ):
            if rule(key, MESSAGE, signature) != is_valid:
                return (
                    f"the installed {library} {'refuses' if is_valid else 'accepts'} {vector.name}, "
                    "against the protocol's rule; install the version in refundnet's constraints.txt"
                )
    return None
