"""The default encoder: a sum of token vectors, which an LSTM learns to correct.

    h = LSTM(8 x / |x|)          the context of each token
    w = 1 + tanh(h G / 2)        a word weight between 0 and 2; this is 2σ(h G)
    v = w x + s h P              the corrected token
    sentence = the sum of v

G and P start at zero, so training starts from the plain mean, a good model already.
"""

from typing import Any

import numpy as np

from npsim.nn.arrays import Batch, Encoded, Floats
from npsim.nn.cells import LSTMCell
from npsim.nn.encoders import Encoder
from npsim.nn.layer import Parameter
from npsim.nn.ops import pool_backward, pool_forward, unit_backward, unit_forward
from npsim.nn.recurrent import Stack
from npsim.nn.registry import Architecture

INPUT_LENGTH = 8.0
CORRECTION = 0.25  # s: small, or the correction overfits before the word weights have learned


class Residual(Encoder):
    def __init__(self, D: int, spec: Architecture, rng: np.random.Generator) -> None:
        self.width = D
        self.stack = Stack(LSTMCell, D, spec, rng)
        self.G = Parameter(np.zeros(self.stack.width))
        self.P = Parameter(np.zeros((self.stack.width, D)))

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
        w = 1 + np.tanh(0.5 * h.dot(self.G.value)).take(nodes)  # (N,)
        s = np.empty_like(w)
        s.fill(CORRECTION)

        # v is linear in x and h, so P is applied to each text's sum of h, not to every token.
        # For v itself, each token is a text of its own.
        outputs, sums = [], []
        for groups in (starts, np.arange(len(w) + 1)) if batch.needs_tokens else (starts,):
            h_sum = pool_forward(h, nodes, groups, s)
            y = pool_forward(x, rows, groups, w)
            y += h_sum.dot(self.P.value)
            outputs.append(y)
            sums.append((groups, h_sum))
        return Encoded(*outputs), (batch, unit, saved_stack, h, nodes, w, s, sums)

    def backward(self, dy: Encoded, saved: Any) -> Floats:
        batch, unit, saved_stack, h, nodes, w, s, sums = saved
        dx: Any = 0
        dw: Any = 0
        dh: Any = 0
        for dv, (groups, h_sum) in zip(dy, sums, strict=False):
            self.P.grad += h_sum.T @ dv
            dh = dh + pool_backward(dv @ self.P.value.T, h, nodes, groups, s)[0]
            dx_part, dw_part = pool_backward(dv, batch.x, batch.rows, groups, w)
            dx, dw = dx + dx_part, dw + dw_part

        dz = np.bincount(nodes, dw * w * (2 - w) / 2, len(h)).astype(h.dtype)  # z = h G
        self.G.grad += dz @ h
        dh += dz[:, None] * self.G.value
        dunit = self.stack.backward(dh, saved_stack)
        if batch.needs_dx:
            dx += unit_backward(dunit, unit[0], unit[1], INPUT_LENGTH)
        return dx
