"""Encoders: token vectors in, one vector per text out."""

from typing import Any

import numpy as np

from npsim.nn.arrays import Batch, Encoded, Floats
from npsim.nn.cells import IRNNCell, LSTMCell, RNNCell
from npsim.nn.layer import Dense, Layer, Linear
from npsim.nn.ops import (
    add_rows,
    gather_backward,
    gather_forward,
    mean_weights,
    pool_backward,
    pool_forward,
)
from npsim.nn.recurrent import Stack
from npsim.nn.registry import Architecture


class Encoder(Layer):
    """The base of every encoder. `width` is the width K of its output."""

    width: int

    def __init__(self, D: int, spec: Architecture, rng: np.random.Generator) -> None:
        self.width = D

    def project(self, batch: Batch) -> Any:
        """The work that depends on a token alone, which inference does once for the whole table.

        With None, inference passes each batch's own rows as `x`, as training does.
        """
        return None

    def forward(self, batch: Batch) -> tuple[Encoded, Any]:
        raise NotImplementedError

    def backward(self, dy: Encoded, saved: Any) -> Floats:
        """-> dx: (V, D)"""
        raise NotImplementedError


class Mean(Encoder):
    """The mean of the token vectors."""

    def weights(self, batch: Batch) -> Floats:
        return mean_weights(batch.starts, batch.x)

    def project(self, batch: Batch) -> Any:
        return ()

    def forward(self, batch: Batch) -> tuple[Encoded, Any]:
        pooled = (batch.x, batch.rows, batch.starts, self.weights(batch))
        tokens = gather_forward(batch.x, batch.rows) if batch.needs_tokens else None
        return Encoded(pool_forward(*pooled), tokens), pooled

    def backward(self, dy: Encoded, saved: Any) -> Floats:
        dx, _ = pool_backward(dy.sentences, *saved)
        if dy.tokens is not None:
            add_rows(dx, saved[1], dy.tokens)
        return dx


class Sum(Mean):
    """The sum of the token vectors."""

    def weights(self, batch: Batch) -> Floats:
        return np.ones(len(batch.rows), batch.x.dtype)


class Projection(Mean):
    """The mean, then a linear map that starts as the identity."""

    def __init__(self, D: int, spec: Architecture, rng: np.random.Generator) -> None:
        self.width = D
        self.layers: list[Linear] = [Linear(np.eye(D))]

    def forward(self, batch: Batch) -> tuple[Encoded, Any]:
        (y, tokens), saved_mean = super().forward(batch)
        saved_layers = []
        for layer in self.layers:
            y, saved = layer.forward(y)
            saved_layers.append(saved)
        return Encoded(y, tokens), (saved_mean, saved_layers)

    def backward(self, dy: Encoded, saved: Any) -> Floats:
        saved_mean, saved_layers = saved
        dmean = dy.sentences
        for layer, saved_layer in zip(self.layers[::-1], saved_layers[::-1], strict=True):
            dmean = layer.backward(dmean, saved_layer)
        return super().backward(Encoded(dmean, dy.tokens), saved_mean)


class DeepAveraging(Projection):
    """The mean, then `spec.layers` tanh layers."""

    def __init__(self, D: int, spec: Architecture, rng: np.random.Generator) -> None:
        self.width = D
        self.layers = [Dense(rng.normal(0, D**-0.5, (D, D))) for _ in range(spec.layers)]


class LSTM(Encoder):
    """A stack of cells. The sentence is the last state in each direction, or the mean state."""

    cell: Any = LSTMCell

    def __init__(self, D: int, spec: Architecture, rng: np.random.Generator) -> None:
        self.stack = Stack(self.cell, D, spec, rng)
        self.width, self.H = self.stack.width, spec.hidden
        self.mean = Mean(self.width, spec, rng) if spec.pooling == "mean" else None

    def project(self, batch: Batch) -> Any:
        return self.stack.project(batch)

    def forward(self, batch: Batch) -> tuple[Encoded, Any]:
        states, saved_stack = self.stack.forward(batch)
        if self.mean:
            y, saved_mean = self.mean.forward(states._replace(needs_tokens=batch.needs_tokens))
            return y, (states, saved_stack, saved_mean)
        h, rows, starts = states[:3]
        sentences = gather_forward(h, rows[starts[1:] - 1])
        if self.width > self.H:  # the backward reader ends at the first token
            sentences[:, self.H :] = h[rows[starts[:-1]], self.H :]
        tokens = gather_forward(h, rows) if batch.needs_tokens else None
        return Encoded(sentences, tokens), (states, saved_stack, None)

    def backward(self, dy: Encoded, saved: Any) -> Floats:
        states, saved_stack, saved_mean = saved
        if self.mean:
            return self.stack.backward(self.mean.backward(dy, saved_mean), saved_stack)
        h, rows, starts = states[:3]
        dh = gather_backward(dy.sentences, rows[starts[1:] - 1], len(h))
        if self.width > self.H:
            dh[:, self.H :] = gather_backward(dy.sentences, rows[starts[:-1]], len(h))[:, self.H :]
        if dy.tokens is not None:
            add_rows(dh, rows, dy.tokens)
        return self.stack.backward(dh, saved_stack)


class RNN(LSTM):
    cell = RNNCell


class IRNN(LSTM):
    cell = IRNNCell
