"""Counter-based random numbers: a draw depends on a key and a position, and on nothing else.

That is what lets pages, threads and restarts fall anywhere without changing the result.
"""

from typing import Any

import numpy as np
import xxhash

from oocw2v.base.arrays import Array


def draw(key: Any, position: Any) -> Any:
    """32 random bits for a 32-bit key and position.

    The same source serves Python integers, int64 arrays and compiled code: no product
    reaches 2**63.
    """
    bits = (key + position * 0x61C88647) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 15)) * 0x735A2D97) & 0xFFFFFFFF
    return bits ^ (bits >> 15)


def key_for(*purpose: object) -> int:
    """A 32-bit key for a seed, a purpose and any counters, of any size."""
    return xxhash.xxh32_intdigest(" ".join(map(str, purpose)).encode())


def permutation(key: int, length: int) -> Array:
    """A shuffled `arange` that does not depend on numpy's version."""
    positions = np.arange(length, dtype=np.int64)
    ranked: Array = (draw(key, positions) << 31) | positions
    ranked.sort()
    return ranked & 0x7FFFFFFF
