"""The LSTM kernel: the steps of lstm_numpy.py, for a whole packed batch at once.

    (1) i = σ(z_i)      (3) g = tanh(z_g)            (5) o = σ(z_o)
    (2) f = σ(z_f)      (4) c = i g + f c_prev       (6) h = o tanh(c)

where z = wx + h_prev U. The product wx = x W + b does not depend on time, so a layer of its own
computes it once per distinct token. The gates stand side by side in wx, U and z, H columns each,
in the order g, i, f, o. Without an output gate there are three, and o = 1.

`steps`, `row` and `parent` describe the batch's M nodes: see packing.py.
"""

from typing import Any

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.nn.jit import kernel
from npsim.nn.packing import Packed

# float32 constants take the precision of what they meet. A bare 1.0 would widen a loop to float64.
f32 = np.float32
ONE, HALF = f32(1), f32(0.5)
G, I, F, O = range(4)  # noqa: E741


@kernel
def tanh(x: Any) -> Any:
    """Exact in float64. In float32 a fitted ratio of polynomials, as good, which vectorises."""
    if not isinstance(x, np.float32):
        return np.tanh(x)
    x = min(max(x, f32(-8.5)), f32(8.5))  # beyond this, tanh is 1 to float32
    s = x * x
    top = f32(2.12993904e-5) + s * f32(1.43330326e-8)
    top = f32(0.134158598) + s * (f32(3.53707892e-3) + s * top)
    bottom = f32(3.35377298e-4) + s * f32(8.17189162e-7)
    bottom = f32(0.46749186) + s * (f32(2.60344925e-2) + s * bottom)
    return x * (ONE + s * top) / (ONE + s * bottom)


@kernel
def lstm_forward(
    wx: Floats, U: Floats, steps: Ints, row: Ints, parent: Ints
) -> tuple[Floats, Floats, Floats, Floats]:
    """wx: (V, 4H); U: (H, 4H) -> h, c, h_prev: (M, H); gate: (M, 4, H)"""
    M, (H, K) = len(row), U.shape
    output_gate = K == 4 * H
    h, c, h_prev = np.empty((M, H), U.dtype), np.empty((M, H), U.dtype), np.empty((M, H), U.dtype)
    # a tanh(a z) + 1 - a is σ(z) where a = ½, and tanh(z) where a = 1, as it is for gate g.
    a = np.full(K, HALF, U.dtype)
    for j in range(H):
        h[0, j], c[0, j], a[j] = 0, 0, 1
    z = np.empty((M, K), U.dtype)
    gate = z.reshape(M, -1, H)  # the same memory: each gate takes the place of its z

    for t in range(len(steps) - 1):
        first, last = steps[t], steps[t + 1]
        for n in range(first, last):
            p = parent[n]
            for j in range(H):
                h_prev[n, j] = h[p, j]
        np.dot(h_prev[first:last], U, z[first:last])  # all texts and gates in one product

        for n in range(first, last):
            r = row[n]
            for j in range(K):
                z[n, j] += wx[r, j]
        for n in range(first, last):
            for j in range(K):  # (1), (2), (3) and (5): one long loop vectorises best
                z[n, j] = a[j] * tanh(a[j] * z[n, j]) + (ONE - a[j])
        for n in range(first, last):
            p = parent[n]
            for j in range(H):
                i, f, g = gate[n, I, j], gate[n, F, j], gate[n, G, j]
                c[n, j] = i * g + f * c[p, j]  # (4)
                h[n, j] = (gate[n, O, j] if output_gate else ONE) * tanh(c[n, j])  # (6)
    return h, c, h_prev, gate


def lstm_backward(
    dh: Floats, c: Floats, h_prev: Floats, gate: Floats, U: Floats, packed: Packed, V: int
) -> tuple[Floats, Floats, Floats]:
    """dh: (M, H) -> dwx: (V, 4H); dU: (H, 4H); dc: (M, H)"""
    U_T = U.T.copy()  # BLAS is faster on a copy than on a transposed view
    dwx, dz, dc = _through_time(dh, c, gate, U_T, packed.steps, packed.row, packed.parent, V)
    return dwx, h_prev[1:].T @ dz[1:], dc  # (8) for all steps in one product


@kernel
def _through_time(
    dh: Floats, c: Floats, gate: Floats, U_T: Floats, steps: Ints, row: Ints, parent: Ints, V: int
) -> tuple[Floats, Floats, Floats]:
    """Undo (6) to (1), from the last step to the first.  -> dwx, dz, dc

    dh comes in as the gradient from above. What each node sends back in time is added to its
    parent's row of dh and of dc, so both are complete when the parent's turn comes.
    """
    M, (K, H) = len(row), U_T.shape
    output_gate = K == 4 * H
    dc, dh_prev = np.zeros((M, H), dh.dtype), np.empty((M, H), dh.dtype)
    dz, dwx = np.empty((M, K), dh.dtype), np.zeros((V, K), dh.dtype)
    dz_of = dz.reshape(M, -1, H)  # the same memory, by gate

    for t in range(len(steps) - 2, -1, -1):
        first, last = steps[t], steps[t + 1]
        for n in range(first, last):
            p, r = parent[n], row[n]
            for j in range(H):
                o, tanh_c = gate[n, O, j] if output_gate else ONE, tanh(c[n, j])
                dc[n, j] += dh[n, j] * o * (ONE - tanh_c * tanh_c)  # (6')
                if output_gate:
                    dz_of[n, O, j] = dh[n, j] * tanh_c * o * (ONE - o)  # (5')
            # A loop each: with several stores into one row, the compiler would not vectorise.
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
