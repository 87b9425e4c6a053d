"""Heads: the raw similarity of text left[p] and text right[p], for P pairs."""

import math
from typing import Any, NamedTuple

import numpy as np

from npsim.nn.arrays import Encoded, Floats, Ints, Texts
from npsim.nn.layer import Layer, Parameter, Saved
from npsim.nn.spec import ModelSpec
from npsim.runtime.jit import kernel


class Head(Layer):
    """The base of every head. Its output is symmetric in the two texts, and not clipped."""

    unit = True  # The sentence vectors are scaled to length 1 before the head sees them.
    needs_tokens = False  # It reads token vectors and `texts` too, which makes it slow.
    # A head that prefers close vectors lets a search shortlist them by this distance, "l1" or "l2".
    metric: str | None = None
    candidates_per_hit = 1  # So many of the closest vectors hold 99% of the head's best rows.

    def __init_subclass__(cls) -> None:
        """A subclass may score in quite another way, so it must name its own metric."""
        cls.metric = vars(cls).get("metric")

    def __init__(self, K: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        pass

    def reads(self, texts: Texts) -> Any:
        """What `forward` gets as `texts`. Gathering them for every candidate would slow search."""
        return texts if self.needs_tokens else None

    def forward(
        self, encoded: Encoded, texts: Texts, left: Ints, right: Ints
    ) -> tuple[Floats, Saved]:
        """-> raw: (P,)"""
        raise NotImplementedError

    def backward(self, draw: Floats, saved: Saved) -> Encoded:
        raise NotImplementedError


class Compared(NamedTuple):
    y: Floats
    left: Ints
    right: Ints


class ManhattanSaved(NamedTuple):
    compared: Compared
    d: Floats
    raw: Floats


class Manhattan(Head):
    """The papers' exp(-d), or on unit vectors 1 - a d^p, where d is the Manhattan distance."""

    metric = "l1"
    candidates_per_hit = 8

    def __init__(self, K: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        self.unit = spec.curve == "power"
        if self.unit:
            # For unit vectors with normal entries d² = (4K / π)(1 - cosine): start near the cosine.
            self.scale = float(np.sqrt(np.pi / (4 * K)))
            self.log_a = Parameter(0)
            self.log_excess = Parameter(0)  # p = 1 + excess, so that p stays above 1.

    def forward(
        self, encoded: Encoded, texts: Texts, left: Ints, right: Ints
    ) -> tuple[Floats, ManhattanSaved]:
        compared = Compared(encoded.sentences, left, right)
        d = distance_forward(*compared)  # (10)
        if self.unit:
            d *= self.scale
            a = _positive(self.log_a)
            p = 1 + _positive(self.log_excess)
            raw = 1 - a * d**p
        else:
            raw = np.exp(-d)  # (11)
        return raw, ManhattanSaved(compared, d, raw)

    def backward(self, draw: Floats, saved: ManhattanSaved) -> Encoded:
        compared, d, raw = saved
        if self.unit:
            # Write raw = 1 - exp(t), with t = log a + p log d. Its slope in t is raw - 1.
            excess = _positive(self.log_excess)
            dt = draw * (raw - 1)
            d = np.where(d > 0, d, 1)  # Where d is 0, dt is 0 too, so any other d will do.
            self.log_a.grad += dt.sum()
            self.log_excess.grad += dt.dot(np.log(d)) * excess
            dd = dt * ((1 + excess) * self.scale) / d
        else:
            dd = -raw * draw  # (11') The slope of exp(-d) is minus its value.
        return Encoded(distance_backward(dd, *compared))


def _positive(log: Parameter) -> float:
    """The cap keeps math.exp from raising. The training step then reports a non-finite loss."""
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
    metric = "l2"
    candidates_per_hit = 5

    def forward(
        self, encoded: Encoded, texts: Texts, left: Ints, right: Ints
    ) -> tuple[Floats, Compared]:
        compared = Compared(encoded.sentences, left, right)
        if _is_nearly_every_pair(compared):
            y = encoded.sentences
            return (y @ y.T)[left, right], compared
        return dot_forward(*compared), compared

    def backward(self, draw: Floats, saved: Compared) -> Encoded:
        if _is_nearly_every_pair(saved):
            y, left, right = saved
            B = len(y)
            dproducts = np.bincount(left * B + right, draw, B * B).reshape(B, B).astype(y.dtype)
            return Encoded((dproducts + dproducts.T) @ y)
        return Encoded(dot_backward(draw, *saved))


def _is_nearly_every_pair(compared: Compared) -> bool:
    """Then one matrix product is faster than a loop over the pairs."""
    return 2 * len(compared.left) > len(compared.y) ** 2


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
