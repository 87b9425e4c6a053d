"""Heads: the raw similarity of text left[p] and text right[p], for P pairs."""

import math
from typing import Any

import numpy as np

from npsim.nn.arrays import Encoded, Floats, Ints, Texts
from npsim.nn.jit import kernel
from npsim.nn.layer import Layer, Parameter
from npsim.nn.registry import Architecture


class Head(Layer):
    """The base of every head. Its output is symmetric in the two texts, and not clipped."""

    unit = True  # the sentence vectors are scaled to length 1 before the head sees them
    needs_tokens = False  # it reads token vectors and `texts` too

    def __init__(self, K: int, spec: Architecture, rng: np.random.Generator) -> None:
        pass

    def reads(self, texts: Texts) -> Any:
        """What `forward` gets as `texts`. Gathering them for every candidate would slow search."""
        return texts if self.needs_tokens else None

    def forward(
        self, encoded: Encoded, texts: Texts, left: Ints, right: Ints
    ) -> tuple[Floats, Any]:
        """-> raw: (P,)"""
        raise NotImplementedError

    def backward(self, draw: Floats, saved: Any) -> Encoded:
        raise NotImplementedError


class Manhattan(Head):
    """The papers' exp(-d), or on unit vectors 1 - a d^p, where d is the Manhattan distance."""

    def __init__(self, K: int, spec: Architecture, rng: np.random.Generator) -> None:
        self.unit = spec.curve == "power"
        if self.unit:
            # For unit vectors with normal entries d² = (4K / π)(1 - cosine): start near the cosine.
            self.scale = float(np.sqrt(np.pi / (4 * K)))
            self.log_a, self.log_excess = Parameter(0), Parameter(0)  # p = 1 + excess, so p > 1

    def forward(
        self, encoded: Encoded, texts: Texts, left: Ints, right: Ints
    ) -> tuple[Floats, Any]:
        d = distance_forward(encoded.sentences, left, right)  # (10)
        if self.unit:
            d *= self.scale
            a, p = _positive(self.log_a), 1 + _positive(self.log_excess)
            raw = 1 - a * d**p
        else:
            raw = np.exp(-d)  # (11)
        return raw, (encoded.sentences, left, right, d, raw)

    def backward(self, draw: Floats, saved: Any) -> Encoded:
        y, left, right, d, raw = saved
        if self.unit:
            excess = _positive(self.log_excess)
            dlog = draw * (raw - 1)  # the gradient of log(a d^p) = log a + p log d
            d = np.where(d > 0, d, 1)  # where d = 0, dlog is 0 too
            self.log_a.grad += dlog.sum()
            self.log_excess.grad += dlog.dot(np.log(d)) * excess
            dd = dlog * ((1 + excess) * self.scale) / d
        else:
            dd = -raw * draw  # (11') the slope of exp(-d) is minus its value
        return Encoded(distance_backward(dd, y, left, right))


def _positive(log: Parameter) -> float:
    """Where NumPy would give infinity, math.exp raises; the training step reports the former."""
    return math.exp(min(log.value.item(), 700))


@kernel
def distance_forward(y: Floats, left: Ints, right: Ints) -> Floats:
    """(10) d = |y[left] - y[right]|₁.  y: (B, K) -> d: (P,)"""
    d = np.empty(len(left), y.dtype)
    for p in range(len(left)):
        a, b, total = left[p], right[p], y.dtype.type(0)
        for j in range(y.shape[1]):
            total += abs(y[a, j] - y[b, j])
        d[p] = total
    return d


@kernel
def distance_backward(dd: Floats, y: Floats, left: Ints, right: Ints) -> Floats:
    """(10') The slope of |x| is the sign of x, and 0 at a tie.  dd: (P,) -> dy: (B, K)"""
    dy = np.zeros(y.shape, y.dtype)
    for p in range(len(left)):
        for a, b in ((left[p], right[p]), (right[p], left[p])):
            for j in range(y.shape[1]):
                dy[a, j] += dd[p] * np.sign(y[a, j] - y[b, j])
    return dy


class Cosine(Head):
    def forward(
        self, encoded: Encoded, texts: Texts, left: Ints, right: Ints
    ) -> tuple[Floats, Any]:
        return dot_forward(encoded.sentences, left, right), (encoded.sentences, left, right)

    def backward(self, draw: Floats, saved: Any) -> Encoded:
        return Encoded(dot_backward(draw, *saved))


@kernel
def dot_forward(y: Floats, left: Ints, right: Ints) -> Floats:
    """y[left] . y[right].  y: (B, K) -> (P,)"""
    dots = np.empty(len(left), y.dtype)
    for p in range(len(left)):
        a, b, total = left[p], right[p], y.dtype.type(0)
        for j in range(y.shape[1]):
            total += y[a, j] * y[b, j]
        dots[p] = total
    return dots


@kernel
def dot_backward(ddots: Floats, y: Floats, left: Ints, right: Ints) -> Floats:
    """Each side's slope is the other side.  ddots: (P,) -> dy: (B, K)"""
    dy = np.zeros(y.shape, y.dtype)
    for p in range(len(left)):
        for a, b in ((left[p], right[p]), (right[p], left[p])):
            for j in range(y.shape[1]):
                dy[a, j] += ddots[p] * y[b, j]
    return dy
