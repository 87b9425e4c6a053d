"""Lay texts of mixed lengths out by time step, with no padding.

A node is one token read in one context. Texts that begin alike reach the same states, so they
share nodes. For `a cat sat`, `a cat ran` and `dogs bark`:

    step      -      0     0      1     1      2     2
    node      0      1     2      3     4      5     6
    token   start    a    dogs   cat   bark   sat   ran
    parent    -      0     0      1     2      3     3
"""

from typing import NamedTuple

import numpy as np

from npsim.nn.arrays import Ints
from npsim.nn.jit import kernel


class Packed(NamedTuple):
    steps: Ints  # (T + 1,) step t is the nodes from steps[t] up to steps[t + 1]
    row: Ints  # (M,) the input row that each node reads
    parent: Ints  # (M,) the node before it; node 0 holds the zero state
    node: Ints  # (N,) the node of each token


def pack(rows: Ints, starts: Ints, V: int, reverse: bool = False) -> Packed:
    """rows: (N,), all below V; starts: (B + 1,). With `reverse`, read each text from its end."""
    return Packed(*_pack(rows, starts, V, reverse))


@kernel
def _pack(rows: Ints, starts: Ints, V: int, reverse: bool) -> tuple[Ints, Ints, Ints, Ints]:
    N, B = len(rows), len(starts) - 1
    steps, node = np.ones(N + 1, np.int64), np.empty(N, np.int64)
    row, parent = np.zeros(N + 1, np.int64), np.zeros(N + 1, np.int64)
    newest = np.empty(V, np.int64)  # each row's latest node: the one candidate for sharing
    for r in rows:
        newest[r] = 0
    unfinished = np.empty(B, np.int64)
    for b in range(B):
        unfinished[b] = b
    reached = np.zeros(B, np.int64)  # the node that each text has come to
    t, M = 0, 1
    while B > 0:
        remaining = 0
        for b in unfinished[:B]:
            token = starts[b + 1] - 1 - t if reverse else starts[b] + t
            n = newest[rows[token]]
            if n == 0 or parent[n] != reached[b]:
                n, M = M, M + 1
                row[n], parent[n], newest[rows[token]] = rows[token], reached[b], n
            node[token] = reached[b] = n
            if t + 1 < starts[b + 1] - starts[b]:
                unfinished[remaining] = b
                remaining += 1
        t, B = t + 1, remaining
        steps[t] = M
    return steps[: t + 1], row[:M], parent[:M], node
