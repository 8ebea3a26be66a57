"""Edits that keep msgpack well formed, so that an input gets past the first check and reaches the rest."""

import msgpack

_EDGES = (0, 1, 2, 63, 64, 65, 255, 256, 10_000, 2**31, 2**32, 2**63 - 1, 2**63, 2**64 - 1, -1)
_ODD = (None, True, False, b"", b"\xff" * 32, bytes(32), "", "\x1b[2J", [], 0.5)


def mutate(data, random):
    """One value changed, at any depth, also inside bytes that are msgpack themselves."""
    try:
        return msgpack.packb(_changed(msgpack.unpackb(data), random))
    except (ValueError, OverflowError, RecursionError, msgpack.UnpackException):
        return _bytes_changed(data, random)


def _changed(value, random):
    if isinstance(value, list) and value and random.random() < 0.97:
        at, roll = random.randrange(len(value)), random.random()
        if roll < 0.1:
            return value[:at] + value[at : at + 1] * random.choice((0, 2)) + value[at + 1 :]
        if roll < 0.15:
            return [*value[:at], random.choice(value), *value[at + 1 :]]
        return [*value[:at], _changed(value[at], random), *value[at + 1 :]]
    if random.random() < 0.1:
        return random.choice(_ODD)
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return random.choice((value + 1, value - 1, value * 2, random.choice(_EDGES)))
    if isinstance(value, bytes):
        return mutate(value, random) if len(value) > 64 else _bytes_changed(value, random)
    if isinstance(value, str):
        return _bytes_changed(value.encode(), random).decode(errors="replace")
    return random.choice(_ODD + _EDGES)


def _bytes_changed(data, random):
    at, length = random.randint(0, len(data)), random.randint(0, 2)
    return data[:at] + random.randbytes(random.choice((length, length, 1))) + data[at + length :]
