"""The LSTM that trains: the steps of lstm_numpy.py, for a whole batch at once.

    (1) i = σ(z_i)      (3) g = tanh(z_g)            (5) o = σ(z_o)
    (2) f = σ(z_f)      (4) c = i g + f c_prev       (6) h = o tanh(c)

Here z = wx + h_prev U. The product wx = x W + b does not depend on time, so a layer of its own
computes it beforehand. The gates stand side by side in wx, U and z, with H columns each, in the
order g, i, f, o. Without an output gate there are only three, and o is 1.

The batch is packed by time step (see packing.py). Each token that is read is a node n:

    steps[t] up to steps[t + 1]   are the nodes of time step t, for the texts that have not ended
    wx[row[n]]                    is the input of node n
    parent[n]                     is the node before it in its text; node 0 is the zero state

The loops are written out entry by entry, because Numba compiles that best.
"""

from typing import Any, NamedTuple

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.nn.packing import Packed
from npsim.runtime.jit import kernel

G, I, F, O = range(4)  # noqa: E741

# A float32 constant takes the precision of what it meets. A bare 1.0 would widen it to float64.
ONE, HALF = np.float32(1), np.float32(0.5)


class States(NamedTuple):
    """What the forward pass computes for each of the M nodes."""

    h: Floats  # (M, H)
    c: Floats  # (M, H)
    h_prev: Floats  # (M, H)
    gate: Floats  # (M, 4, H)


class Gradients(NamedTuple):
    dwx: Floats  # (V, 4H)
    dU: Floats  # (H, 4H)
    dc: Floats  # (M, H) Training does not need this, but `npsim trace` shows it.


def lstm_forward(wx: Floats, U: Floats, packed: Packed) -> States:
    """wx: (V, 4H); U: (H, 4H)"""
    return States(*_forward_through_time(wx, U, packed.steps, packed.row, packed.parent))


@kernel
def _forward_through_time(
    wx: Floats, U: Floats, steps: Ints, row: Ints, parent: Ints
) -> tuple[Floats, Floats, Floats, Floats]:
    M, (H, K) = len(row), U.shape
    has_output_gate = K == 4 * H
    h = np.empty((M, H), U.dtype)
    c = np.empty((M, H), U.dtype)
    h_prev = np.empty((M, H), U.dtype)
    z = np.empty((M, K), U.dtype)
    gate = z.reshape(M, -1, H)  # Each gate is written over its own z.
    h[0], c[0] = 0, 0
    slope = np.full(K, HALF, U.dtype)  # `squash` is σ in the columns of i, f and o,
    slope[:H] = 1  # and tanh in those of g.

    for t in range(len(steps) - 1):
        first, last = steps[t], steps[t + 1]

        # z = h_prev U + wx. One product serves all texts and all gates.
        for n in range(first, last):
            p = parent[n]
            for j in range(H):
                h_prev[n, j] = h[p, j]
        np.dot(h_prev[first:last], U, z[first:last])
        for n in range(first, last):
            r = row[n]
            for j in range(K):
                z[n, j] += wx[r, j]

        for n in range(first, last):
            for j in range(K):
                z[n, j] = squash(z[n, j], slope[j])  # (1), (2), (3) and (5)

        for n in range(first, last):
            p = parent[n]
            for j in range(H):
                i, f, g = gate[n, I, j], gate[n, F, j], gate[n, G, j]
                o = gate[n, O, j] if has_output_gate else ONE
                c[n, j] = i * g + f * c[p, j]  # (4)
                h[n, j] = o * tanh(c[n, j])  # (6)
    return h, c, h_prev, gate


def lstm_backward(dh: Floats, states: States, U: Floats, packed: Packed, V: int) -> Gradients:
    """dh: (M, H) is the gradient from above. The gradient through time is added into it."""
    U_T = U.T.copy()  # BLAS is faster on a copy than on a transposed view.
    dwx, dz, dc = _backward_through_time(
        dh, states.c, states.gate, U_T, packed.steps, packed.row, packed.parent, V
    )
    dU = states.h_prev[1:].T @ dz[1:]  # (8) for all steps in one product
    return Gradients(dwx, dU, dc)


@kernel
def _backward_through_time(
    dh: Floats, c: Floats, gate: Floats, U_T: Floats, steps: Ints, row: Ints, parent: Ints, V: int
) -> tuple[Floats, Floats, Floats]:
    """Undo (6) to (1), from the last step to the first.

    Each node adds what it sends back in time to its parent's rows of dh and dc. So both rows are
    complete when the parent's turn comes.
    """
    M, (K, H) = len(row), U_T.shape
    has_output_gate = K == 4 * H
    dc = np.zeros((M, H), dh.dtype)
    dh_prev = np.empty((M, H), dh.dtype)
    dwx = np.zeros((V, K), dh.dtype)
    dz = np.empty((M, K), dh.dtype)
    dz_of = dz.reshape(M, -1, H)  # This is the same memory, by gate.

    for t in range(len(steps) - 2, -1, -1):
        first, last = steps[t], steps[t + 1]
        for n in range(first, last):
            p, r = parent[n], row[n]
            for j in range(H):
                o = gate[n, O, j] if has_output_gate else ONE
                tanh_c = tanh(c[n, j])
                dc[n, j] += dh[n, j] * o * (ONE - tanh_c * tanh_c)  # (6')
                if has_output_gate:
                    dz_of[n, O, j] = dh[n, j] * tanh_c * o * (ONE - o)  # (5')
            # Each of these has a loop of its own, or the compiler would not vectorise them.
            for j in range(H):
                dc[p, j] += dc[n, j] * gate[n, F, j]  # (4')
            for j in range(H):
                i, g = gate[n, I, j], gate[n, G, j]
                dz_of[n, G, j] = dc[n, j] * i * (ONE - g * g)  # (3')
            for j in range(H):
                f = gate[n, F, j]
                dz_of[n, F, j] = dc[n, j] * c[p, j] * f * (ONE - f)  # (2')
            for j in range(H):
                i, g = gate[n, I, j], gate[n, G, j]
                dz_of[n, I, j] = dc[n, j] * g * i * (ONE - i)  # (1')
            for j in range(K):
                dwx[r, j] += dz[n, j]  # (9) is then one product, in the layer that made wx

        np.dot(dz[first:last], U_T, dh_prev[: last - first])  # (7)
        for n in range(last - first):
            p = parent[first + n]
            for j in range(H):
                dh[p, j] += dh_prev[n, j]
    return dwx, dz, dc


# The rest is not about the LSTM. It makes tanh and σ fast.


@kernel
def squash(z: Any, slope: Any) -> Any:
    """This is tanh(z) if `slope` is 1. If it is ½, this is ½ tanh(½ z) + ½, which equals σ(z).

    With one function for all gates, they are one long loop, and that vectorises best.
    """
    return slope * tanh(slope * z) + (ONE - slope)


@kernel
def squash_in_place(z: Floats, slope: Floats) -> None:
    """This is for other files, whose kernels may not call these.  z: (N, K); slope: (K,)"""
    for n in range(len(z)):
        for j in range(len(slope)):
            z[n, j] = squash(z[n, j], slope[j])


@kernel
def tanh(x: Any) -> Any:
    """In float32 this is a fitted ratio of two polynomials, which is as accurate and vectorises."""
    if not isinstance(x, np.float32):
        return np.tanh(x)
    f32 = np.float32
    x = min(max(x, f32(-8.5)), f32(8.5))  # Beyond this, tanh rounds to 1.
    s = x * x
    top = f32(2.12993904e-5) + s * f32(1.43330326e-8)
    top = f32(0.134158598) + s * (f32(3.53707892e-3) + s * top)
    bottom = f32(3.35377298e-4) + s * f32(8.17189162e-7)
    bottom = f32(0.46749186) + s * (f32(2.60344925e-2) + s * bottom)
    return x * (ONE + s * top) / (ONE + s * bottom)
