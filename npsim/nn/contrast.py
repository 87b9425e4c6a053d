"""The contrast head: a cosine that is lowered where one of two close texts denies the other.

    c = y[left] . y[right]         the cosine
    t = y w                        each text's polarity, along one learned direction
    g = t[left] - t[right]
    clash = 1 - exp(-g⁴)           near 0 for a small gap, which is noise, and else near 1
    raw = c - a c⁶ clash           where a is 0.8

A text and its negation share a topic, and a search should find both, so their vectors stay close.
One `not` between texts that otherwise agree is nearly always a contradiction, but between loose
paraphrases it tells little. The high power of c makes that difference.
"""

from typing import NamedTuple

import numpy as np

from npsim.nn.arrays import Encoded, Floats, Ints, Texts
from npsim.nn.heads import Compared, Cosine, Head
from npsim.nn.layer import Parameter
from npsim.nn.spec import ModelSpec

DEPTH = 0.8  # This is a.
GAIN = 2.5  # Gaps between unit vectors are small, so w would be slow to grow without this.


class ContrastSaved(NamedTuple):
    compared: Compared
    c: Floats
    g: Floats
    clash: Floats


class Contrast(Head):
    metric = "l2"
    candidates_per_hit = 8

    def __init__(self, K: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        self.cosine = Cosine(K, spec, rng)
        self.w = Parameter(rng.normal(0, 0.05, K))  # At w = 0 the slope of g⁴ would be 0.

    def forward(
        self, encoded: Encoded, texts: Texts, left: Ints, right: Ints
    ) -> tuple[Floats, ContrastSaved]:
        c, compared = self.cosine.forward(encoded, texts, left, right)
        t = GAIN * encoded.sentences.dot(self.w.value)
        g = t[left] - t[right]
        clash = 1 - np.exp(-np.square(g * g))
        return c - penalty(c) * clash, ContrastSaved(compared, c, g, clash)

    def backward(self, draw: Floats, saved: ContrastSaved) -> Encoded:
        (y, left, right), c, g, clash = saved
        dclash = -draw * penalty(c)
        dg = dclash * 4 * g * g * g * (1 - clash)
        dt = (np.bincount(left, dg, len(y)) - np.bincount(right, dg, len(y))).astype(y.dtype)
        self.w.grad += GAIN * dt @ y

        dc = draw * (1 - 6 * DEPTH * np.square(c * c) * c * clash)  # The slope of c⁶ is 6 c⁵.
        dy = self.cosine.backward(dc, saved.compared).sentences
        return Encoded(dy + GAIN * np.outer(dt, self.w.value))


def penalty(c: Floats) -> Floats:
    """a c⁶, which is what a full clash takes off the cosine. Products are faster than a power."""
    return DEPTH * np.square(c * c * c)
