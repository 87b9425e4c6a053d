"""The default encoder: a sum of token vectors, which an LSTM learns to correct.

    h = LSTM(8 x / |x|)           the context of each token
    w = ½ + σ(h G)                a word weight between ½ and 1½
    total = sum of w x
    shift = (sum of h) P,  scale = (mean of h) Q
    sentence = total (1 + scale) + s shift

A shift alone would learn negation as a direction, which makes all negated texts alike. A scale
can turn a text away from its opposite and still keep it apart from other texts. A weight that could
reach 0 would learn to silence all that follows `not`, which makes negated texts alike too.

G, P and Q start at zero, so training starts from the plain mean, a good model already.
"""

from typing import Any

import numpy as np

from npsim.nn.arrays import Batch, Encoded, Floats, Ints
from npsim.nn.cells import LSTMCell
from npsim.nn.encoders import Encoder
from npsim.nn.jit import kernel
from npsim.nn.layer import Parameter
from npsim.nn.ops import pool_backward, pool_forward, unit_backward, unit_forward
from npsim.nn.recurrent import Stack
from npsim.nn.registry import Architecture

INPUT_LENGTH = 8.0
CORRECTION = 0.25  # s: small, or the shift overfits before the word weights have learned


class Residual(Encoder):
    def __init__(self, D: int, spec: Architecture, rng: np.random.Generator) -> None:
        self.width = D
        self.stack = Stack(LSTMCell, D, spec, rng)
        self.G = Parameter(np.zeros(self.stack.width))
        self.PQ = Parameter(np.zeros((self.stack.width, 2 * D)))  # P and Q side by side

    def project(self, batch: Batch) -> Any:
        return self.stack.project(batch._replace(x=unit_forward(batch.x, INPUT_LENGTH)[0]))

    def forward(self, batch: Batch) -> tuple[Encoded, Any]:
        x, rows, starts = batch[:3]
        if batch.projected:  # it stands for the LSTM's input, so that need not be made
            unit, (states, saved_stack) = None, self.stack.forward(batch)
        else:
            unit = unit_forward(x, INPUT_LENGTH)
            states, saved_stack = self.stack.forward(batch._replace(x=unit[0]))
        h, nodes = states[:2]
        w, ones = _word_weights(np.tanh(0.5 * h.dot(self.G.value)), nodes)

        # For a token's own vector, the token is a text by itself.
        outputs, sums = [], []
        for groups in (starts, np.arange(len(w) + 1)) if batch.needs_tokens else (starts,):
            total, h_sum = pool_forward(x, rows, groups, w), pool_forward(h, nodes, groups, ones)
            pq = h_sum.dot(self.PQ.value)
            outputs.append(correct_forward(total, pq, groups))
            sums.append((groups, total, h_sum, pq))
        return Encoded(*outputs), (batch, unit, saved_stack, h, nodes, w, ones, sums)

    def backward(self, dy: Encoded, saved: Any) -> Floats:
        batch, unit, saved_stack, h, nodes, w, ones, sums = saved
        parts = []
        for doutput, (groups, total, h_sum, pq) in zip(dy, sums, strict=False):
            dtotal, dpq = correct_backward(doutput, total, pq, groups)
            self.PQ.grad += h_sum.T @ dpq
            dh, _ = pool_backward(dpq @ self.PQ.value.T, h, nodes, groups, ones)
            parts.append((dh, *pool_backward(dtotal, batch.x, batch.rows, groups, w)))
        dh, dx, dw = parts[0] if len(parts) == 1 else map(np.add, *parts)

        dz = np.bincount(nodes, dw * (w - 0.5) * (1.5 - w), len(h)).astype(h.dtype)  # z = h G
        self.G.grad += dz @ h
        dh += dz[:, None] * self.G.value
        dunit = self.stack.backward(dh, saved_stack)
        if batch.needs_dx:
            dx += unit_backward(dunit, unit[0], unit[1], INPUT_LENGTH)
        return dx


@kernel
def _word_weights(tanh_z: Floats, nodes: Ints) -> tuple[Floats, Floats]:
    """Each token's w; and weights of 1, for the plain sum of h.  -> (N,), (N,)"""
    w, ones = np.empty(len(nodes), tanh_z.dtype), np.empty(len(nodes), tanh_z.dtype)
    for n, node in enumerate(nodes):
        w[n], ones[n] = 1 + tanh_z[node] / 2, 1  # σ(z) = ½ + ½ tanh(z / 2)
    return w, ones


@kernel
def correct_forward(total: Floats, pq: Floats, starts: Ints) -> Floats:
    """y = total (1 + q / n) + s p, for a text of n tokens.  total: (B, D); pq: (B, 2D) -> (B, D)"""
    real, (B, D) = total.dtype.type, total.shape
    y, both = np.empty((B, D), total.dtype), pq.reshape(B, 2, D)
    for b in range(B):
        share = real(1 / (starts[b + 1] - starts[b]))
        for j in range(D):
            p, q = both[b, 0, j], both[b, 1, j]
            y[b, j] = total[b, j] * (real(1) + q * share) + real(CORRECTION) * p
    return y


@kernel
def correct_backward(dy: Floats, total: Floats, pq: Floats, starts: Ints) -> tuple[Floats, Floats]:
    """dtotal = dy (1 + q / n), dp = s dy, dq = dy total / n.  dy: (B, D) -> (B, D), (B, 2D)"""
    real, (B, D) = total.dtype.type, total.shape
    dtotal, dboth = np.empty((B, D), total.dtype), np.empty((B, 2, D), total.dtype)
    both = pq.reshape(B, 2, D)
    for b in range(B):
        share = real(1 / (starts[b + 1] - starts[b]))
        for j in range(D):
            dtotal[b, j] = dy[b, j] * (real(1) + both[b, 1, j] * share)
            dboth[b, 0, j] = dy[b, j] * real(CORRECTION)
            dboth[b, 1, j] = dy[b, j] * total[b, j] * share
    return dtotal, dboth.reshape(B, 2 * D)
