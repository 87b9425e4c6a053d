"""Tai et al.'s head: a small network gives the chance of each grade, and the score is their mean.

    hidden = tanh([a b, |a - b|] W + b)      for the two roots a and b
    z = hidden V + v                         one entry for each of the five grades

They use σ where this has tanh. That is the same function, with the weights scaled and shifted.
"""

from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax, xlogy

from npsim.nn.arrays import Encoded, Floats, Ints, Texts
from npsim.nn.heads import Head
from npsim.nn.layer import Dense, Linear, Saved
from npsim.nn.losses import Loss
from npsim.nn.ops import gather_backward

GRADES = np.linspace(0, 1, 5, dtype=np.float32)
HIDDEN = 50


class Grades(Head):
    unit = False

    def __init__(self, K: int, spec: Any, rng: np.random.Generator) -> None:
        self.hidden = Dense(rng.normal(0, K**-0.5, (2 * K, HIDDEN)))
        self.output = Linear(rng.normal(0, 0.5 * HIDDEN**-0.5, (HIDDEN, len(GRADES))))

    def forward(
        self, encoded: Encoded, texts: Texts, left: Ints, right: Ints
    ) -> tuple[Floats, Saved]:
        """-> z: (P, 5)"""
        y = encoded.sentences
        a, b = y[left], y[right]
        hidden, saved_hidden = self.hidden.forward(np.hstack([a * b, abs(a - b)]))
        z, saved_output = self.output.forward(hidden)
        return z, (y, left, right, saved_hidden, saved_output)

    def backward(self, draw: Floats, saved: Saved) -> Encoded:
        y, left, right, saved_hidden, saved_output = saved
        a, b = y[left], y[right]
        dhidden = self.output.backward(draw, saved_output)
        dproduct, ddistance = np.hsplit(self.hidden.backward(dhidden, saved_hidden), 2)
        ddifference = ddistance * np.sign(a - b)
        dy = gather_backward(dproduct * b + ddifference, left, len(y))
        dy += gather_backward(dproduct * a - ddifference, right, len(y))
        return Encoded(dy)


def mean_grade(z: Floats) -> Floats:
    return softmax(z, axis=1) @ GRADES


class Divergence(Loss):
    """KL(p ‖ softmax(z)), where p shares a label between the two grades that it lies between."""

    def forward(self, raw: Floats, targets: Floats) -> tuple[float, Floats]:
        steps_away = abs(targets[:, None] - GRADES) * (len(GRADES) - 1)
        p = np.maximum(1 - steps_away, 0).astype(raw.dtype)
        p /= p.sum(axis=1, keepdims=True)  # This undoes the rounding of a label.
        log_q = log_softmax(raw, axis=1)
        return float((xlogy(p, p) - p * log_q).sum()), np.exp(log_q) - p

    def backward(self, slope: Floats) -> Floats:
        return slope
