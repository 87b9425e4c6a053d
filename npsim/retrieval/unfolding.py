"""Let a library that measures squared distances rank by Manhattan distance.

Cut a column's range into pieces, and clip the value to each piece in turn. Two values then differ
by the whole width w of every piece that lies between them. Divided by √w, each such piece adds w to
the squared distance, so the sum is close to |a - b|. The pieces at the two ends count for less.
"""

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.runtime.jit import kernel

# Where to cut, by the number of pieces. They are of about equal width in a bell-shaped column.
QUANTILES = {
    4: (0.02, 0.17, 0.5, 0.83, 0.98),
    8: (0.002, 0.03, 0.13, 0.3, 0.5, 0.7, 0.87, 0.97, 0.998),
}


def choose_edges(sample: Floats, pieces: int) -> Floats:
    """sample: (N, K) -> (K, pieces + 1)"""
    return np.quantile(sample, QUANTILES[pieces], axis=0).T.astype(np.float32, order="C")


def unfold(vectors: Floats, edges: Floats) -> Floats:
    """vectors: (N, K); edges: (K, pieces + 1) -> (N, K pieces)"""
    low, width = edges[:, :-1].ravel(), np.diff(edges).ravel()
    column = np.arange(vectors.shape[1], dtype=np.uint32).repeat(len(low) // vectors.shape[1])
    return _clipped(vectors, column, low, width, np.maximum(width, 1e-12) ** -0.5)


@kernel
def _clipped(vectors: Floats, column: Ints, low: Floats, width: Floats, scale: Floats) -> Floats:
    points = np.empty((len(vectors), len(column)), np.float32)
    for n in range(len(vectors)):
        for j in range(len(column)):
            points[n, j] = vectors[n, column[j]]
        for j in range(len(column)):
            points[n, j] = min(max(points[n, j] - low[j], np.float32(0)), width[j]) * scale[j]
    return points
