"""Losses, summed over a batch of P pairs. Pair p is texts 2p and 2p + 1."""

from typing import Any

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.nn.layer import Layer, Parameter
from npsim.nn.registry import Architecture


class Loss(Layer):
    ranking = False

    def __init__(self, spec: Architecture) -> None:
        pass

    def pairs(self, P: int) -> tuple[Ints, Ints]:
        """The texts that the head must compare."""
        left = np.arange(0, 2 * P, 2)
        return left, left + 1

    def forward(self, raw: Floats, labels: Floats, keys: Ints) -> tuple[float, Any]:
        """raw: one score per compared pair; labels: (P,) in 0..1; keys: (2P,), as in `Texts`."""
        raise NotImplementedError

    def backward(self, saved: Any) -> Floats:
        """-> draw"""
        raise NotImplementedError


class SquaredError(Loss):
    def forward(self, raw: Floats, labels: Floats, keys: Ints) -> tuple[float, Any]:
        error = raw - labels
        return float(error.dot(error)), error  # (12)

    def backward(self, saved: Any) -> Floats:
        return 2 * saved  # (12')


class Logistic(Loss):
    """Cross-entropy for yes/no labels, with the chance of yes σ(z), z = k (raw - middle)."""

    def __init__(self, spec: Architecture) -> None:
        self.log_k, self.middle = Parameter(np.log(8)), Parameter(0.65)

    def forward(self, raw: Floats, labels: Floats, keys: Ints) -> tuple[float, Any]:
        z = np.exp(self.log_k.value) * (raw - self.middle.value)
        return float((np.logaddexp(0, z) - labels * z).sum()), (z, labels)

    def backward(self, saved: Any) -> Floats:
        z, labels = saved
        dz = _sigmoid(z) - labels
        draw = dz * np.exp(self.log_k.value)
        self.log_k.grad += dz.dot(z)
        self.middle.grad -= draw.sum()
        return draw


class Ranking(Loss):
    """For matching pairs only: each first text should score its own partner above all the others.

    Each member of the family gives its loss and slope for a (P, P) matrix of scores whose diagonal
    is right. A candidate that would be right too is taken out, with a score of minus infinity.
    """

    ranking = True
    sharpness = 20.0  # scores span about 0..1, which is too flat for a softmax or a sigmoid

    def __init__(self, spec: Architecture) -> None:
        self.margin = spec.margin

    def pairs(self, P: int) -> tuple[Ints, Ints]:
        first, second = super().pairs(P)
        return first.repeat(P), np.tile(second, P)

    def forward(self, raw: Floats, labels: Floats, keys: Ints) -> tuple[float, Any]:
        first, second, gold = keys[0::2], keys[1::2], np.eye(len(labels), dtype=raw.dtype)
        known = (first[:, None] == first).astype(raw.dtype) @ (second[:, None] == second) > 0
        known |= first[:, None] == second
        scores = np.where(known & (gold == 0), -np.inf, raw.reshape(gold.shape))
        loss, slope = self.loss_and_slope(scores, gold)
        return float(loss.sum()), slope

    def backward(self, saved: Any) -> Floats:
        return saved.ravel()

    def loss_and_slope(self, scores: Floats, gold: Floats) -> tuple[Floats, Floats]:
        raise NotImplementedError


class Log(Ranking):
    """logsumexp(score) - gold score. Its slope is the softmax, less 1 at the gold."""

    def loss_and_slope(self, scores: Floats, gold: Floats) -> tuple[Floats, Floats]:
        z = self.sharpness * (scores - scores.max(axis=1, keepdims=True))
        total = np.exp(z).sum(axis=1, keepdims=True)
        return np.log(total[:, 0]) - z.diagonal(), self.sharpness * (np.exp(z) / total - gold)


class Hinge(Ranking):
    """max(score + cost) - gold score. With a margin of 0 it is the perceptron."""

    def loss_and_slope(self, scores: Floats, gold: Floats) -> tuple[Floats, Floats]:
        fear, dfear = _maximum(scores + self.margin * (1 - gold))
        return fear - scores.diagonal(), dfear - gold


class Ramp(Ranking):
    """max(score + cost) - max(score - cost): a hinge that gives up on hopeless rows."""

    def loss_and_slope(self, scores: Floats, gold: Floats) -> tuple[Floats, Floats]:
        fear, dfear = _maximum(scores + self.margin * (1 - gold))
        hope, dhope = _maximum(scores - self.margin * (1 - gold))
        return fear - hope, dfear - dhope


class Pairwise(Ranking):
    """A logistic loss on each wrong candidate's lead over the gold."""

    def loss_and_slope(self, scores: Floats, gold: Floats) -> tuple[Floats, Floats]:
        lead = self.sharpness * (scores - scores.diagonal()[:, None])
        dlead = self.sharpness * _sigmoid(lead) * (1 - gold)
        return np.logaddexp(0, lead) * (1 - gold), dlead - gold * dlead.sum(axis=1, keepdims=True)


def _sigmoid(z: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(z / 2)


def _maximum(scores: Floats) -> tuple[Floats, Floats]:
    """Each row's maximum and its slope, which is 1 at the winner."""
    return scores.max(axis=1), np.eye(len(scores), dtype=scores.dtype)[scores.argmax(axis=1)]
