"""What the two texts of a pair have in common.

`sides` lists the two texts of each pair in turn. So the partner of side s is side s ^ 1, which
turns 0 into 1, 1 into 0, 2 into 3, and so on.
"""

import numpy as np

from npsim.errors import NpsimError
from npsim.nn.arrays import Floats, Ints
from npsim.runtime.jit import kernel

MAX_ALIGNED = 20_000  # This limits a pair's shorter text, as aligning takes quadratic time.
ALIGNED_AT_ONCE = 256  # With so many tokens at a time, memory stays linear in length.


def check_alignable(lengths_a: Ints, lengths_b: Ints) -> None:
    if np.minimum(lengths_a, lengths_b).max(initial=0) > MAX_ALIGNED:
        raise NpsimError(
            f"Both texts of a pair have over {MAX_ALIGNED:,} tokens, the limit for aligning them."
        )


@kernel
def best_partners(u: Floats, starts: Ints, sides: Ints) -> tuple[Ints, Ints, Ints]:
    """For each token of each side, the token of the other side with the largest dot product.

    u: (N, K); sides: (2P,) -> own, partner: rows of u, side after side; groups: (2P + 1,)
    """
    groups = np.zeros(len(sides) + 1, np.int64)
    for s, text in enumerate(sides):
        groups[s + 1] = groups[s] + starts[text + 1] - starts[text]
    own, partner = np.empty(groups[-1], np.int64), np.empty(groups[-1], np.int64)
    for s in range(0, len(sides), 2):
        a, b = starts[sides[s]], starts[sides[s + 1]]
        A, B = groups[s + 1] - groups[s], groups[s + 2] - groups[s + 1]
        own[groups[s] : groups[s + 1]] = np.arange(a, a + A)
        own[groups[s + 1] : groups[s + 2]] = np.arange(b, b + B)
        of_a, of_b = partner[groups[s] : groups[s + 1]], partner[groups[s + 1] : groups[s + 2]]
        of_b[:] = a
        best_for_b = np.full(B, -np.inf, u.dtype)
        for first in range(0, A, ALIGNED_AT_ONCE):  # One product serves both sides.
            dots = np.dot(u[a + first : a + min(first + ALIGNED_AT_ONCE, A)], u[b : b + B].T)
            for i in range(len(dots)):
                best, of_a[first + i] = dots[i, 0], b
                for j in range(B):
                    if dots[i, j] > best:
                        best, of_a[first + i] = dots[i, j], b + j
                    if dots[i, j] > best_for_b[j]:
                        best_for_b[j], of_b[j] = dots[i, j], a + first + i
    return own, partner, groups


@kernel
def shared_ngrams(values: Ints, starts: Ints, sides: Ints, n: int) -> Floats:
    """The share of each side's runs of n values that the other side has too.  -> (2P,)"""
    shares = np.empty(len(sides), np.float32)
    for s, text in enumerate(sides):
        own = values[starts[text] : starts[text + 1]]
        other = values[starts[sides[s ^ 1]] : starts[sides[s ^ 1] + 1]]
        seen = np.zeros(64 * len(other) + 1021, np.bool_)  # sparse enough that few hashes collide
        for j in range(len(other) - n + 1):
            seen[_hash(other, j, n) % np.uint64(len(seen))] = True
        found = 0
        for j in range(len(own) - n + 1):
            found += seen[_hash(own, j, n) % np.uint64(len(seen))]
        shares[s] = (found + 0.5) / (max(len(own) - n + 1, 0) + 1)
    return shares


@kernel
def _hash(values: Ints, first: int, n: int) -> np.uint64:
    state = np.uint64(0)
    for j in range(first, first + n):
        state = (state + np.uint64(values[j] + 1)) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(29)
    return state
