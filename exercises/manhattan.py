"""Write the gradient of the Manhattan similarity.

Undo (11), then (10). The slope of |x| is np.sign(x).
"""

import numpy as np

from exercises import require
from npsim import check_gradients


def forward(a, b):
    """a, b: (P, H) -> (P,)"""
    d = np.abs(a - b).sum(axis=1)  # (10)
    return np.exp(-d)  # (11)


def backward(dscore, a, b):
    """dscore: (P,) -> da, db: (P, H)"""
    return np.zeros_like(a), np.zeros_like(b)  # YOUR CODE


def main(backward):
    a, b = np.random.default_rng(0).normal(0, 0.3, (2, 3, 4))
    require(
        check_gradients(
            lambda arrays: forward(**arrays),
            lambda arrays, dscore: dict(zip("ab", backward(dscore, **arrays), strict=True)),
            {"a": a, "b": b},
        )
    )


if __name__ == "__main__":
    main(backward)
