"""Optimisers. Each updates chosen rows of one matrix, in place.

For a table the rows are a batch's distinct tokens. The flat dense parameters are a single row.
"""

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.runtime.jit import kernel


def clip_factor(norm: float, limit: float) -> float:
    """What to multiply a gradient by so that its norm is at most `limit`."""
    return limit / norm if norm > limit else 1.0


class Optimizer:
    def __init__(self, values: Floats) -> None:
        self.values = values
        self.state = np.zeros(values.shape, values.dtype), np.zeros(values.shape, values.dtype)
        self.steps = 0

    def step(self, rows: Ints, grads: Floats, scale: float, lr: float) -> None:
        """Move values[rows] against the gradient `scale * grads`."""
        raise NotImplementedError


class Adam(Optimizer):
    def step(self, rows: Ints, grads: Floats, scale: float, lr: float) -> None:
        self.steps += 1
        _adam(self.values, *self.state, rows, grads, scale, lr, self.steps)


@kernel
def _adam(
    w: Floats, m: Floats, v: Floats, rows: Ints, dw: Floats, scale: float, lr: float, t: int
) -> None:
    real = w.dtype.type
    beta1, beta2, epsilon = 0.9, 0.999, real(1e-8)
    rate, unbias = real(lr / (1 - beta1**t)), real(1 / (1 - beta2**t))  # m and v start at zero
    for n, r in enumerate(rows):
        for j in range(w.shape[1]):
            g = real(scale) * dw[n, j]
            m[r, j] = real(beta1) * m[r, j] + real(1 - beta1) * g  # (13) the mean gradient
            v[r, j] = real(beta2) * v[r, j] + real(1 - beta2) * g * g  # (14) the mean square
            w[r, j] -= rate * m[r, j] / (np.sqrt(unbias * v[r, j]) + epsilon)  # (15)


class Adadelta(Optimizer):
    def step(self, rows: Ints, grads: Floats, scale: float, lr: float) -> None:
        _adadelta(self.values, *self.state, rows, grads, scale, lr)


@kernel
def _adadelta(
    w: Floats, v: Floats, u: Floats, rows: Ints, dw: Floats, scale: float, lr: float
) -> None:
    real = w.dtype.type
    rho, epsilon = 0.95, real(1e-6)
    for n, r in enumerate(rows):
        for j in range(w.shape[1]):
            g = real(scale) * dw[n, j]
            v[r, j] = real(rho) * v[r, j] + real(1 - rho) * g * g  # the mean square gradient
            move = g * np.sqrt((u[r, j] + epsilon) / (v[r, j] + epsilon))
            u[r, j] = real(rho) * u[r, j] + real(1 - rho) * move * move  # the mean square move
            w[r, j] -= real(lr) * move
