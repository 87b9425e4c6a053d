"""The default encoder: a sum of token vectors, which an LSTM learns to correct.

    h = LSTM(8 x / |x|)           the context of each token
    w = ½ + σ(h G)                a word weight between ½ and 1½
    total = sum of w x
    p = (sum of h) P              a shift
    q = (sum of h) Q              a scale, once it is divided by the number of tokens n
    y = total (1 + q / n) + s p   where s is ¼

A shift alone would learn negation as a direction, which makes all negated texts alike. A scale
can turn a text away from its opposite and still keep it apart from other texts. A weight that could
reach 0 would learn to silence all that follows `not`, which makes negated texts alike too.

G, P and Q start at zero, so training starts from the plain sum, a good model already.
"""

from typing import Any, NamedTuple

import numpy as np

from npsim.nn.arrays import Batch, Encoded, Floats, Ints
from npsim.nn.cells import Cell, LSTMCell
from npsim.nn.encoders import Encoder
from npsim.nn.layer import Parameter
from npsim.nn.ops import Pooling, pool_backward, pool_forward, unit_backward, unit_forward
from npsim.nn.recurrent import LevelSaved, Projected, Stack
from npsim.nn.spec import ModelSpec
from npsim.runtime.jit import kernel

INPUT_LENGTH = 8.0
CORRECTION = 0.25  # This is s. If it is larger, the shift overfits before the word weights learn.


class Sums(NamedTuple):
    """What `Residual._combine` made of some groups of tokens."""

    weighted: Pooling  # This gave `total`.
    states: Pooling  # This gave `h_sum`.
    total: Floats  # (B, D) the sum of w x
    h_sum: Floats  # (B, 2H) the sum of h
    pq: Floats  # (B, 2D) h_sum P and h_sum Q, side by side


class ResidualSaved(NamedTuple):
    batch: Batch
    unit: Any  # These are the LSTM's input and the lengths of x. Inference leaves them out.
    stack: list[LevelSaved]
    sentences: Sums
    tokens: Sums | None


class Residual(Encoder):
    def __init__(self, D: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        self.width = D
        self.stack = Stack(LSTMCell, D, spec, rng)
        self.G = Parameter(np.zeros(self.stack.width))
        self.PQ = Parameter(np.zeros((self.stack.width, 2 * D)))  # P and Q side by side

    def project(self, batch: Batch) -> list[Projected]:
        scaled, _ = unit_forward(batch.x, INPUT_LENGTH)
        return self.stack.project(batch._replace(x=scaled))

    def first_cells(self) -> list[Cell]:
        return self.stack.first_cells()

    def forward(self, batch: Batch) -> tuple[Encoded, ResidualSaved]:
        if batch.projected:  # It stands for the LSTM's input, so that need not be made.
            unit, lstm_input = None, batch
        else:
            unit = unit_forward(batch.x, INPUT_LENGTH)
            lstm_input = batch._replace(x=unit[0])
        states, saved_stack = self.stack.forward(lstm_input)
        w, ones = _word_weights(np.tanh(0.5 * states.x.dot(self.G.value)), states.rows)
        weighted = Pooling(batch.x, batch.rows, batch.starts, w)
        summed = Pooling(states.x, states.rows, batch.starts, ones)

        sentences, sentence_sums = self._combine(weighted, summed)
        tokens, token_sums = None, None
        if batch.needs_tokens:  # For its own vector, a token counts as a text by itself.
            alone = np.arange(len(w) + 1)
            tokens, token_sums = self._combine(
                weighted._replace(starts=alone), summed._replace(starts=alone)
            )
        saved = ResidualSaved(batch, unit, saved_stack, sentence_sums, token_sums)
        return Encoded(sentences, tokens), saved

    def backward(self, dy: Encoded, saved: ResidualSaved) -> Floats:
        dx, dw, dh = self._combine_backward(dy.sentences, saved.sentences)
        if saved.tokens:
            dx_tokens, dw_tokens, dh_tokens = self._combine_backward(dy.tokens, saved.tokens)
            dx += dx_tokens
            dw += dw_tokens
            dh += dh_tokens

        # With z = h G, the slope of w = ½ + σ(z) is σ (1 - σ), which is (w - ½)(1½ - w).
        w = saved.sentences.weighted.w
        h, nodes = saved.sentences.states.x, saved.sentences.states.rows
        dz_by_token = dw * (w - 0.5) * (1.5 - w)
        dz = np.bincount(nodes, dz_by_token, len(h)).astype(h.dtype)  # This sums by node.
        self.G.grad += dz @ h
        dh += dz[:, None] * self.G.value

        dscaled = self.stack.backward(dh, saved.stack)
        if saved.batch.needs_dx:
            scaled, lengths = saved.unit
            dx += unit_backward(dscaled, scaled, lengths, INPUT_LENGTH)
        return dx

    def _combine(self, weighted: Pooling, states: Pooling) -> tuple[Floats, Sums]:
        """y = total (1 + q / n) + s p"""
        total = pool_forward(*weighted)
        h_sum = pool_forward(*states)
        pq = h_sum.dot(self.PQ.value)
        return correct_forward(total, pq, weighted.starts), Sums(weighted, states, total, h_sum, pq)

    def _combine_backward(self, dy: Floats, sums: Sums) -> tuple[Floats, Floats, Floats]:
        """-> dx: (V, D); dw: (N,); dh: (M, 2H)"""
        dtotal, dpq = correct_backward(dy, sums.total, sums.pq, sums.weighted.starts)
        self.PQ.grad += sums.h_sum.T @ dpq
        dh, _ = pool_backward(dpq @ self.PQ.value.T, *sums.states)
        dx, dw = pool_backward(dtotal, *sums.weighted)
        return dx, dw, dh


@kernel
def _word_weights(tanh_z: Floats, nodes: Ints) -> tuple[Floats, Floats]:
    """From tanh(z / 2) for each node, each token's w. Also ones, for the plain sum of h."""
    w, ones = np.empty(len(nodes), tanh_z.dtype), np.empty(len(nodes), tanh_z.dtype)
    for n, node in enumerate(nodes):
        w[n] = 1 + tanh_z[node] / 2  # σ(z) = ½ + ½ tanh(z / 2)
        ones[n] = 1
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
