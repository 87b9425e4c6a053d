"""Encoders: token vectors in, one vector per text out."""

from typing import Any, NamedTuple

import numpy as np

from npsim.nn.arrays import Batch, Encoded, Floats, Ints
from npsim.nn.cells import Cell, IRNNCell, LSTMCell, RNNCell
from npsim.nn.layer import Dense, Layer, Linear, Saved
from npsim.nn.ops import (
    Pooling,
    add_rows,
    gather_backward,
    gather_forward,
    mean_weights,
    pool_backward,
    pool_forward,
)
from npsim.nn.recurrent import LevelSaved, Projected, Stack
from npsim.nn.spec import ModelSpec


class Encoder(Layer):
    """The base of every encoder. `width` is the width K of its output."""

    width: int

    def __init__(self, D: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        self.width = D

    def project(self, batch: Batch) -> Any:
        """The work that depends on a token alone, which inference does once for the whole table.

        With None, inference passes each batch's own rows as `x`, as training does.
        """
        return None

    def first_cells(self) -> list[Cell]:
        """The recurrent cells that read the tokens, one for each direction, if there are any."""
        return []

    def forward(self, batch: Batch) -> tuple[Encoded, Saved]:
        raise NotImplementedError

    def backward(self, dy: Encoded, saved: Saved) -> Floats:
        """-> dx: (V, D)"""
        raise NotImplementedError


class Mean(Encoder):
    """The mean of the token vectors."""

    def weights(self, batch: Batch) -> Floats:
        return mean_weights(batch.starts, batch.x)

    def project(self, batch: Batch) -> Any:
        return ()  # There is nothing to compute, but the whole table may stand in for `x`.

    def forward(self, batch: Batch) -> tuple[Encoded, Saved]:
        pooling = Pooling(batch.x, batch.rows, batch.starts, self.weights(batch))
        tokens = gather_forward(batch.x, batch.rows) if batch.needs_tokens else None
        return Encoded(pool_forward(*pooling), tokens), pooling

    def backward(self, dy: Encoded, saved: Saved) -> Floats:
        dx, _ = pool_backward(dy.sentences, *saved)
        if dy.tokens is not None:
            add_rows(dx, saved.rows, dy.tokens)
        return dx


class Sum(Mean):
    """The sum of the token vectors."""

    def weights(self, batch: Batch) -> Floats:
        return np.ones(len(batch.rows), batch.x.dtype)


class ProjectionSaved(NamedTuple):
    mean: Pooling
    layers: list[Saved]


class Projection(Mean):
    """The mean, then a linear map that starts as the identity."""

    def __init__(self, D: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        self.width = D
        self.layers: list[Linear] = [Linear(np.eye(D))]

    def forward(self, batch: Batch) -> tuple[Encoded, ProjectionSaved]:
        (y, tokens), saved_mean = super().forward(batch)
        saved_layers = []
        for layer in self.layers:
            y, saved = layer.forward(y)
            saved_layers.append(saved)
        return Encoded(y, tokens), ProjectionSaved(saved_mean, saved_layers)

    def backward(self, dy: Encoded, saved: ProjectionSaved) -> Floats:
        dmean = dy.sentences
        for layer, saved_layer in zip(reversed(self.layers), reversed(saved.layers), strict=True):
            dmean = layer.backward(dmean, saved_layer)
        return super().backward(Encoded(dmean, dy.tokens), saved.mean)


class DeepAveraging(Projection):
    """The mean, then `spec.layers` tanh layers."""

    def __init__(self, D: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        self.width = D
        self.layers = [Dense(rng.normal(0, D**-0.5, (D, D))) for _ in range(spec.layers)]


class RecurrentSaved(NamedTuple):
    states: Batch
    stack: list[LevelSaved]
    mean: Pooling | None = None


class LSTM(Encoder):
    """A stack of cells. The sentence is the last state in each direction, or the mean state."""

    cell: type[Cell] = LSTMCell

    def __init__(self, D: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        self.stack = Stack(self.cell, D, spec, rng)
        self.width, self.H = self.stack.width, spec.hidden
        self.mean = Mean(self.width, spec, rng) if spec.pooling == "mean" else None

    def project(self, batch: Batch) -> list[Projected]:
        return self.stack.project(batch)

    def first_cells(self) -> list[Cell]:
        return self.stack.first_cells()

    def forward(self, batch: Batch) -> tuple[Encoded, RecurrentSaved]:
        states, saved_stack = self.stack.forward(batch)
        if self.mean:
            y, saved_mean = self.mean.forward(states._replace(needs_tokens=batch.needs_tokens))
            return y, RecurrentSaved(states, saved_stack, saved_mean)
        h = states.x
        sentences = gather_forward(h, _last_rows(states))
        if self.width > self.H:  # The cell that reads backwards ends at the first token.
            sentences[:, self.H :] = h[_first_rows(states), self.H :]
        tokens = gather_forward(h, states.rows) if batch.needs_tokens else None
        return Encoded(sentences, tokens), RecurrentSaved(states, saved_stack)

    def backward(self, dy: Encoded, saved: RecurrentSaved) -> Floats:
        if self.mean:
            return self.stack.backward(self.mean.backward(dy, saved.mean), saved.stack)
        states = saved.states
        dh = gather_backward(dy.sentences, _last_rows(states), len(states.x))
        if self.width > self.H:
            dh_first = gather_backward(dy.sentences, _first_rows(states), len(states.x))
            dh[:, self.H :] = dh_first[:, self.H :]
        if dy.tokens is not None:
            add_rows(dh, states.rows, dy.tokens)
        return self.stack.backward(dh, saved.stack)


def _first_rows(batch: Batch) -> Ints:
    return batch.rows[batch.starts[:-1]]


def _last_rows(batch: Batch) -> Ints:
    return batch.rows[batch.starts[1:] - 1]


class RNN(LSTM):
    cell = RNNCell


class IRNN(LSTM):
    cell = IRNNCell
