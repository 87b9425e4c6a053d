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

# float32 constants take the precision of what they meet. A bare 1.0 would widen a loop to float64.
f32 = np.float32
ONE, HALF = f32(1), f32(0.5)


@kernel
def tanh(x: Any) -> Any:
    """Exact in float64. In float32 a fitted ratio of polynomials, as good, which vectorises."""
    if not isinstance(x, np.float32):
        return np.tanh(x)
    x = min(max(x, f32(-8.5)), f32(8.5))  # beyond this, tanh is 1 to float32
    s = x * x
    top = f32(0.134158598) + s * (f32(3.53707892e-3) + s * (f32(2.12993904e-5) + s * f32(1.43330326e-8)))  # fmt: skip  # noqa: E501
    bottom = f32(0.46749186) + s * (f32(2.60344925e-2) + s * (f32(3.35377298e-4) + s * f32(8.17189162e-7)))  # fmt: skip  # noqa: E501
    return x * (ONE + s * top) / (ONE + s * bottom)


@kernel
def sigmoid(x: Any) -> Any:
    return HALF + HALF * tanh(HALF * x)


@kernel
def lstm_forward(
    wx: Floats, U: Floats, steps: Ints, row: Ints, parent: Ints, output_gate: bool
) -> tuple[Floats, Floats, Floats, Floats]:
    """wx: (V, 4H); U: (H, 4H) -> h, c, h_prev: (M, H); gates: (M, 4H)"""
    M, H = len(row), len(U)
    h, c = np.empty((M, H), U.dtype), np.empty((M, H), U.dtype)
    h_prev, gates = np.empty((M, H), U.dtype), np.empty((M, U.shape[1]), U.dtype)
    for j in range(H):
        h[0, j] = c[0, j] = 0

    for t in range(len(steps) - 1):
        first, last = steps[t], steps[t + 1]
        for n in range(first, last):
            before = parent[n]
            for j in range(H):
                h_prev[n, j] = h[before, j]
        np.dot(h_prev[first:last], U, gates[first:last])  # all texts and gates in one product

        for n in range(first, last):
            z, wx_n = gates[n], wx[row[n]]
            sigmoids, wx_sigmoids = z[H:], wx_n[H:]
            for j in range(len(sigmoids)):
                sigmoids[j] = sigmoid(sigmoids[j] + wx_sigmoids[j])  # (1), (2), (5)
            for j in range(H):
                z[j] = tanh(z[j] + wx_n[j])  # (3)

        for n in range(first, last):
            g, i, f, o = _split(gates[n], H)
            c_n, c_prev, h_n = c[n], c[parent[n]], h[n]
            for j in range(H):
                c_n[j] = i[j] * g[j] + f[j] * c_prev[j]  # (4)
                h_n[j] = (o[j] if output_gate else ONE) * tanh(c_n[j])  # (6)
    return h, c, h_prev, gates


@kernel
def lstm_backward(
    dh: Floats,
    c: Floats,
    h_prev: Floats,
    gates: Floats,
    U_T: Floats,
    steps: Ints,
    row: Ints,
    parent: Ints,
    output_gate: bool,
    V: int,
) -> tuple[Floats, Floats, Floats]:
    """Undo (6) to (1), from the last step to the first.  -> dwx: (V, 4H); dU: (H, 4H); dc: (M, H)

    dh: (M, H) comes in as the gradient from above. What each node sends back in time is added to
    its parent's row of dh and of dc, so both are complete when the parent's turn comes.
    """
    M, H = dh.shape
    dc, dh_prev = np.zeros((M, H), dh.dtype), np.empty((M, H), dh.dtype)
    dz, dwx = np.empty(gates.shape, dh.dtype), np.zeros((V, gates.shape[1]), dh.dtype)

    for t in range(len(steps) - 2, -1, -1):
        first, last = steps[t], steps[t + 1]
        for n in range(first, last):
            g, i, f, o = _split(gates[n], H)
            dz_g, dz_i, dz_f, dz_o = _split(dz[n], H)
            dh_n, dc_n, c_n = dh[n], dc[n], c[n]
            c_prev, dc_prev = c[parent[n]], dc[parent[n]]
            for j in range(H):
                tanh_c = tanh(c_n[j])
                dc_n[j] += dh_n[j] * (o[j] if output_gate else ONE) * (ONE - tanh_c**2)  # (6')
                if output_gate:
                    dz_o[j] = dh_n[j] * tanh_c * o[j] * (ONE - o[j])  # (5')
            for j in range(H):
                dc_prev[j] += dc_n[j] * f[j]  # (4')
                dz_g[j] = dc_n[j] * i[j] * (ONE - g[j] ** 2)  # (3')
                dz_f[j] = dc_n[j] * c_prev[j] * f[j] * (ONE - f[j])  # (2')
                dz_i[j] = dc_n[j] * g[j] * i[j] * (ONE - i[j])  # (1')
            token = row[n]
            for j in range(dz.shape[1]):
                dwx[token, j] += dz[n, j]  # (9) is then one product, in the layer that made wx

        np.dot(dz[first:last], U_T, dh_prev[first:last])  # (7)
        for n in range(first, last):
            before = parent[n]
            for j in range(H):
                dh[before, j] += dh_prev[n, j]

    dU = np.dot(h_prev[1:].T, dz[1:])  # (8) for all steps in one product
    return dwx, dU, dc


@kernel
def _split(z: Floats, H: int) -> tuple[Floats, Floats, Floats, Floats]:
    return z[:H], z[H : 2 * H], z[2 * H : 3 * H], z[3 * H :]
