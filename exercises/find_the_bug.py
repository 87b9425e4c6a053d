"""One line of this RNN's backward pass is wrong. Find it and mend it.

Run the file first. Which arrays are wrong, and which are right, narrows it down.
"""

import numpy as np

from exercises import require
from npsim import check_gradients


def forward(x, W, U):
    """x: (T, D) -> h: (T + 1, H). h[0] is the zero state, and h[t + 1] comes of reading x[t]."""
    h = [np.zeros(len(U))]
    for x_t in x:
        h.append(np.tanh(x_t @ W + h[-1] @ U))
    return np.array(h)


def backward(dh, x, W, U):
    """dh: (T + 1, H)"""
    h = forward(x, W, U)
    dx, dW, dU, dh_next = np.zeros_like(x), np.zeros_like(W), np.zeros_like(U), 0
    for t in reversed(range(len(x))):
        dz = (dh[t + 1] + dh_next) * (1 - h[t + 1] ** 2)
        dx[t] = W @ dz
        dW += np.outer(x[t], dz)
        dU += np.outer(h[t + 1], dz)
        dh_next = U @ dz
    return {"x": dx, "W": dW, "U": dU}


def main(backward):
    rng = np.random.default_rng(0)
    shapes = {"x": (5, 4), "W": (4, 3), "U": (3, 3)}
    require(
        check_gradients(
            lambda arrays: forward(**arrays),
            lambda arrays, dh: backward(dh, **arrays),
            {name: rng.normal(0, 0.5, shape) for name, shape in shapes.items()},
        )
    )


if __name__ == "__main__":
    main(backward)
