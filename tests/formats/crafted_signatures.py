"""Signatures on which Ed25519 libraries differ, made with plain arithmetic on the curve."""

import hashlib
from itertools import count

PRIME = 2**255 - 19
ORDER = 2**252 + 27742317777372353535851937790883648493
D = -121665 * pow(121666, -1, PRIME) % PRIME
IDENTITY = (0, 1)


def add(first, second):
    (x1, y1), (x2, y2) = first, second
    cross = D * x1 * x2 * y1 * y2
    x = (x1 * y2 + x2 * y1) * pow(1 + cross, -1, PRIME)
    y = (y1 * y2 + x1 * x2) * pow(1 - cross, -1, PRIME)
    return x % PRIME, y % PRIME


def times(scalar, point):
    total = IDENTITY
    for bit in f"{scalar:b}":
        total = add(total, total)
        if bit == "1":
            total = add(total, point)
    return total


def point_at(y):
    """The point with this y and an even x, if there is one."""
    square = (y * y - 1) * pow(D * y * y + 1, -1, PRIME) % PRIME
    root = pow(square, (PRIME + 3) // 8, PRIME)
    for x in (root, root * pow(2, (PRIME - 1) // 4, PRIME) % PRIME):
        if x * x % PRIME == square:
            return (PRIME - x if x % 2 else x), y
    return None


def little(number):
    return number.to_bytes(32, "little")


def encode(point):
    x, y = point
    return little(y | x % 2 << 255)


def hashed(data):
    return int.from_bytes(hashlib.sha512(data).digest(), "little") % ORDER


BASE = point_at(4 * pow(5, -1, PRIME) % PRIME)
_TORSION = (times(ORDER, point) for y in count(2) if (point := point_at(y)))
ORDER_8 = next(point for point in _TORSION if times(4, point) != IDENTITY)
SMALL_ORDER = [times(multiple, ORDER_8) for multiple in range(8)]


def secret_of(seed):
    return int.from_bytes(hashlib.sha512(seed).digest()[:32], "little") & 2**254 - 8 | 2**254


def signed(secret, public, message, nonce, encoded_r):
    return encoded_r + little((nonce + hashed(encoded_r + public + message) * secret) % ORDER)


def vectors(message):
    """Each one's name, key and signature, and whether it is valid in versions 1 and 2."""
    secret, nonce = secret_of(bytes(32)), hashed(b"nonce")
    key, r = times(secret, BASE), times(nonce, BASE)

    def by(public, secret=secret, nonce=nonce, r=r):
        return public, signed(secret, public, message, nonce, encode(r))

    def by_mixed_key(torsion_cancels):
        public = encode(add(key, ORDER_8))
        points = ((step, add(r, times(step, BASE))) for step in count())
        return next(
            by(public, nonce=nonce + step, r=point)
            for step, point in points
            if (hashed(encode(point) + public + message) % 8 == 0) == torsion_cancels
        )

    public, honest = by(encode(key))
    large_s = honest[:32] + little(int.from_bytes(honest[32:], "little") + ORDER)
    return [
        ("an honest signature", public, honest, True, True),
        ("a signature by another key", *by(public, secret=secret + 1), False, False),
        ("an S above the group's order", public, large_s, False, False),
        ("an R of mixed order", *by(public, r=add(r, ORDER_8)), False, True),
        ("a key of mixed order", *by_mixed_key(False), False, True),
        ("a key of mixed order whose torsion cancels", *by_mixed_key(True), True, True),
        ("the identity as R", *by(public, nonce=0, r=IDENTITY), False, False),
        ("the identity as a key", *by(encode(IDENTITY), secret=0), False, False),
        ("a key of order 8", *by(encode(ORDER_8), secret=0), False, False),
        ("a key that is not canonical", *by(little(PRIME + 1), secret=0), False, False),
    ]
