"""Lay texts of mixed lengths out by time step, with no padding.

A node is one token read in one context. Texts that begin alike reach the same states, so they
can share nodes. Only a token's newest node is tried, which is quick and finds most such cases.
For `a cat sat`, `a cat ran` and `dogs bark`:

    step      -      0     0      1     1      2     2
    node      0      1     2      3     4      5     6
    token   start    a    dogs   cat   bark   sat   ran
    parent    -      0     0      1     2      3     3
"""

import itertools
from typing import NamedTuple

import numpy as np

from npsim.nn.arrays import Ints
from npsim.runtime.jit import kernel


class Packed(NamedTuple):
    steps: Ints  # (T + 1,) step t is the nodes from steps[t] up to steps[t + 1]
    row: Ints  # (M,) the input row that each node reads
    parent: Ints  # (M,) the node before it; node 0 holds the zero state
    node: Ints  # (N,) the node of each token

    def slices(self) -> list[slice]:
        """The nodes of each step."""
        return [slice(*ends) for ends in itertools.pairwise(self.steps.tolist())]


def pack(rows: Ints, starts: Ints, V: int, reverse: bool = False) -> Packed:
    """rows: (N,), all below V; starts: (B + 1,). With `reverse`, read each text from its end."""
    return Packed(*_pack(rows, starts, V, reverse))


@kernel
def _pack(rows: Ints, starts: Ints, V: int, reverse: bool) -> tuple[Ints, Ints, Ints, Ints]:
    N, B = len(rows), len(starts) - 1
    steps = np.ones(N + 1, np.int64)
    row = np.zeros(N + 1, np.int64)
    parent = np.zeros(N + 1, np.int64)
    node = np.empty(N, np.int64)
    newest = np.empty(V, np.int64)  # This has the latest node that reads each row, or 0.
    for r in rows:
        newest[r] = 0
    reached = np.zeros(B, np.int64)  # This has the node that each text has come to.
    unfinished = np.arange(B)

    t, M = 0, 1
    while len(unfinished):
        remaining = 0
        for b in unfinished:
            token = starts[b + 1] - 1 - t if reverse else starts[b] + t
            r = rows[token]
            n = newest[r]
            can_share = n != 0 and parent[n] == reached[b]
            if not can_share:
                n = M
                M += 1
                row[n] = r
                parent[n] = reached[b]
                newest[r] = n
            node[token] = n
            reached[b] = n
            if t + 1 < starts[b + 1] - starts[b]:
                unfinished[remaining] = b
                remaining += 1
        unfinished = unfinished[:remaining]
        t += 1
        steps[t] = M
    return steps[: t + 1], row[:M], parent[:M], node
