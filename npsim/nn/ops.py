"""Operations without parameters, each above its backward pass."""

from typing import NamedTuple

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.runtime.jit import kernel


def gather_forward(x: Floats, rows: Ints) -> Floats:
    """y[n] = x[rows[n]].  x: (V, K) -> y: (N, K)"""
    return x.take(rows, axis=0)


@kernel
def gather_masked(x: Floats, rows: Ints, mask: Floats) -> Floats:
    """x[rows] * mask in one pass."""
    y = np.empty((len(rows), len(mask)), x.dtype)
    for n, row in enumerate(rows):
        for j in range(len(mask)):
            y[n, j] = x[row, j] * mask[j]
    return y


@kernel
def gather_into(y: Floats, k: int, x: Floats, rows: Ints) -> None:
    """Write x[rows] as the k-th block of y's columns."""
    blocks = y.reshape(len(y), y.shape[1] // x.shape[1], x.shape[1])
    for n, row in enumerate(rows):
        for j in range(x.shape[1]):
            blocks[n, k, j] = x[row, j]


def gather_backward(dy: Floats, rows: Ints, V: int) -> Floats:
    """A row that was read twice gets both gradients.  dy: (N, K) -> dx: (V, K)"""
    dx = np.zeros((V, dy.shape[1]), dy.dtype)
    add_rows(dx, rows, dy)
    return dx


@kernel
def add_rows(total: Floats, rows: Ints, values: Floats) -> None:
    """total[rows] += values, except that NumPy would count a repeated row only once."""
    for n, row in enumerate(rows):
        for j in range(values.shape[1]):
            total[row, j] += values[n, j]


@kernel
def take_columns(x: Floats, columns: Ints) -> Floats:
    """x[:, columns], several times faster than NumPy's."""
    y = np.empty((len(x), len(columns)), x.dtype)
    for n in range(len(x)):
        for j in range(len(columns)):
            y[n, j] = x[n, np.uint64(columns[j])]  # Unsigned indices need no sign test.
    return y


class Pooling(NamedTuple):
    """The arguments of `pool_forward`, which `pool_backward` needs again."""

    x: Floats
    rows: Ints
    starts: Ints
    w: Floats


@kernel
def pool_forward(x: Floats, rows: Ints, starts: Ints, w: Floats) -> Floats:
    """y[b] = sum of w[n] x[rows[n]] over the tokens n of text b.  x: (V, K); w: (N,) -> (B, K)"""
    y = np.zeros((len(starts) - 1, x.shape[1]), x.dtype)
    for b in range(len(y)):
        for n in range(starts[b], starts[b + 1]):
            weight, row = w[n], rows[n]
            for j in range(x.shape[1]):
                y[b, j] += weight * x[row, j]
    return y


@kernel
def pool_backward(
    dy: Floats, x: Floats, rows: Ints, starts: Ints, w: Floats
) -> tuple[Floats, Floats]:
    """dx[rows[n]] += w[n] dy[b] and dw[n] = dy[b] . x[rows[n]].  dy: (B, K) -> (V, K), (N,)"""
    dx, dw = np.zeros(x.shape, x.dtype), np.empty(len(w), x.dtype)
    for b in range(len(dy)):
        for n in range(starts[b], starts[b + 1]):
            weight, row = w[n], rows[n]
            total = x.dtype.type(0)  # A bare 0.0 would make the sum float64.
            for j in range(x.shape[1]):
                dx[row, j] += weight * dy[b, j]
                total += dy[b, j] * x[row, j]
            dw[n] = total
    return dx, dw


def mean_weights(starts: Ints, like: Floats) -> Floats:
    """The weights with which `pool_forward` takes each text's mean.  -> (N,)"""
    lengths = starts[1:] - starts[:-1]
    return (1 / lengths).astype(like.dtype).repeat(lengths)


@kernel
def unit_forward(x: Floats, length: float = 1.0) -> tuple[Floats, Floats]:
    """y = length x / |x| row by row; a zero row stays zero.  x: (N, K) -> y: (N, K), |x|: (N,)"""
    y, norm = np.empty(x.shape, x.dtype), np.empty(len(x), x.dtype)
    for n in range(len(x)):
        total = x.dtype.type(1e-12)
        for j in range(x.shape[1]):
            total += x[n, j] * x[n, j]
        norm[n] = np.sqrt(total)
        scale = x.dtype.type(length) / norm[n]
        for j in range(x.shape[1]):
            y[n, j] = scale * x[n, j]
    return y, norm


@kernel
def unit_backward(dy: Floats, y: Floats, norm: Floats, length: float = 1.0) -> Floats:
    """Only the part of dy across y counts: dx = (dy - y (dy . y) / length²) length / |x|"""
    dx = np.empty(y.shape, y.dtype)
    for n in range(len(y)):
        along = y.dtype.type(0)
        for j in range(y.shape[1]):
            along += dy[n, j] * y[n, j]
        along /= y.dtype.type(length * length)
        scale = y.dtype.type(length) / norm[n]
        for j in range(y.shape[1]):
            dx[n, j] = scale * (dy[n, j] - along * y[n, j])
    return dx


def dropout_mask(rng: np.random.Generator, width: int, rate: float) -> Floats:
    """One mask for a whole batch, so that a text still matches itself.  -> (width,)"""
    return (rng.random(width) >= rate) * np.float32(1 / (1 - rate))
