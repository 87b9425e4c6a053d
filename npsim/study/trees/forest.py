"""Lay trees of mixed shapes out by height, as packing.py lays texts out by time step.

A leaf has height 0, and any other node stands one above its highest child. So the nodes of one
height need only lower ones, and can be computed together. For `dogs chase (a cat)`:

    height     0      0     1      2
    node       0      1     2      3
    word      dogs    a    cat   chase
    children   -      -     1     0, 2
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npsim.nn.arrays import Ints, Ragged
from npsim.runtime.jit import kernel

ROOT = -1  # This stands in the place of a root's parent.


class Forest(NamedTuple):
    """M nodes. Each but a root has an edge to its parent, which makes E edges."""

    steps: Ints  # (T + 1,) height t is the nodes from steps[t] up to steps[t + 1]
    row: Ints  # (M,) the input row that each node reads
    starts: Ints  # (M + 1,) node n's children have the edges from starts[n] up to starts[n + 1]
    child: Ints  # (E,)
    parent: Ints  # (E,)
    roots: Ints  # (B,)

    def levels(self) -> Iterator[tuple[slice, slice]]:
        """The nodes of each height, and the edges that lead up to them."""
        for first, last in itertools.pairwise(self.steps.tolist()):
            yield slice(first, last), slice(self.starts[first], self.starts[last])


def plant(rows: Ints, parents: Ragged) -> Forest:
    """Each tree lists its nodes' parents, counting within itself. Children keep that order."""
    own_first = parents.starts[:-1].repeat(parents.lengths)
    parent = np.where(parents.values == ROOT, ROOT, parents.values + own_first)
    height = _heights(parent)
    by_height = np.argsort(height, kind="stable")
    node = np.argsort(by_height)  # This is the new number of each of the given nodes.

    children = np.flatnonzero(parent != ROOT)
    children = children[np.argsort(node[parent[children]], kind="stable")]
    above = node[parent[children]]
    steps = height[by_height].searchsorted(np.arange(height.max() + 2))
    starts = above.searchsorted(np.arange(len(rows) + 1))
    return Forest(steps, rows[by_height], starts, node[children], above, node[parent == ROOT])


@kernel
def _heights(parent: Ints) -> Ints:
    height = np.zeros(len(parent), np.int64)
    for start in range(len(parent)):
        n = start
        while parent[n] != ROOT and height[parent[n]] <= height[n]:
            height[parent[n]] = height[n] + 1
            n = parent[n]
    return height
