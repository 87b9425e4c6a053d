"""The alignment head: match each token with its likeliest partner, then judge what is left over.

Each side of a pair gets a summary: how well its tokens are matched (`Comparison`), the cosine of
the two sentence vectors, and the n-grams that it shares. A small network reads both summaries in
both orders, which keeps the result symmetric. Its output starts at zero, so training starts from
a fixed blend of the cosine and the mean match.
"""

from typing import Any

import numpy as np

from npsim.nn.arrays import Encoded, Floats, Ints, Texts
from npsim.nn.heads import Head, dot_backward, dot_forward
from npsim.nn.layer import Dense, Layer, Linear, Parameter
from npsim.nn.matching import best_partners, shared_ngrams
from npsim.nn.ops import (
    gather_backward,
    gather_forward,
    pool_backward,
    pool_forward,
    unit_backward,
    unit_forward,
)
from npsim.nn.registry import Architecture

COMPARED, JUDGED = 16, 32  # the widths of the two hidden layers
TOKEN_NGRAMS, LETTER_NGRAMS = (1, 2, 3), (2, 3, 5, 9)
MATCHED = 1 + COMPARED
SUMMARY = MATCHED + 1 + len(TOKEN_NGRAMS) + len(LETTER_NGRAMS) + 1
CENTRE = 0.6  # a typical similarity, which is subtracted before a tanh layer reads one
# Adam moves every weight at about the same pace, so an input's scale sets how fast it is learned.
FEATURE_GAIN, JUDGE_GAIN = 4.0, 0.5


class Comparison(Layer):
    """How well each side's tokens are matched. With v the token vectors and u = v / |v|:

    m = u . u_partner, the best cosine in the other text
    w = |v| / the side's sum of |v|
    c = tanh(u A - u_partner B + [m, m⁴, log(w n)] C), for a side of n tokens
    output = the side's sum of w [m, c]
    """

    def __init__(self, K: int, rng: np.random.Generator) -> None:
        self.A = Parameter(rng.normal(0, 0.1, (K, COMPARED)))
        self.B = Parameter(self.A.value)
        self.C = Linear(rng.normal(0, 1, (3, COMPARED)))

    def forward(self, v: Floats, starts: Ints, sides: Ints) -> tuple[Floats, Any]:
        """v: (N, K); sides: (2P,) -> (2P, MATCHED)"""
        u, norm = unit_forward(v)
        own, partner, groups = best_partners(u, starts, sides)
        m = dot_forward(u, own, partner)
        w = norm[own] / _side_total(norm[own], groups)
        weight = np.log(w * _side_total(np.ones_like(w), groups))
        z, saved_C = self.C.forward(np.column_stack([m - CENTRE, m**4 - CENTRE, weight]))
        z += gather_forward(u @ self.A.value, own) - gather_forward(u @ self.B.value, partner)
        c = np.tanh(z)
        pooled = np.column_stack([m - CENTRE, c]), np.arange(len(m)), groups, w
        return pool_forward(*pooled), (u, norm, own, partner, m, c, pooled, saved_C)

    def backward(self, dy: Floats, saved: Any) -> Floats:
        """dy: (2P, MATCHED) -> dv: (N, K)"""
        u, norm, own, partner, m, c, pooled, saved_C = saved
        _, _, groups, w = pooled
        dmc, dw = pool_backward(dy, *pooled)
        dz = dmc[:, 1:] * (1 - c * c)
        dfeatures = self.C.backward(dz, saved_C)
        dA, dB = gather_backward(dz, own, len(u)), -gather_backward(dz, partner, len(u))
        self.A.grad += u.T @ dA
        self.B.grad += u.T @ dB

        # The choice of partner has no slope, so the gradient goes to the one that was chosen.
        dm = dmc[:, 0] + dfeatures[:, 0] + dfeatures[:, 1] * 4 * m**3
        du = dot_backward(dm, u, own, partner) + dA @ self.A.value.T + dB @ self.B.value.T

        # log w = log |v| - log(the side's sum of |v|), and the slope of log |v| is u / |v|.
        dlog = dw * w + dfeatures[:, 2]
        dlog -= w * _side_total(dlog, groups)
        dlength = gather_backward(dlog[:, None], own, len(u)) / norm[:, None]
        return unit_backward(du, u, norm) + dlength * u


class Align(Head):
    needs_tokens = True

    def __init__(self, K: int, spec: Architecture, rng: np.random.Generator) -> None:
        self.comparison = Comparison(K, rng)
        self.judge = Dense(
            np.vstack([rng.normal(0, 0.3, (2 * SUMMARY, JUDGED)), np.zeros((K, JUDGED))])
        )
        blend = np.zeros((SUMMARY + JUDGED, 1))
        blend[0], blend[MATCHED] = 0.2, 0.3  # of the match and of the cosine, once for each side
        self.verdict = Linear(blend, [CENTRE / 2])

    def forward(
        self, encoded: Encoded, texts: Texts, left: Ints, right: Ints
    ) -> tuple[Floats, Any]:
        y, sides = encoded.sentences, np.column_stack([left, right]).ravel()  # (2P,)
        other = np.arange(len(sides)) ^ 1
        matched, saved_match = self.comparison.forward(encoded.tokens, texts.tokens.starts, sides)
        cosine = dot_forward(y, sides, sides[other])
        shared = FEATURE_GAIN * _shared(texts, sides).astype(y.dtype)
        summary = np.column_stack([matched, cosine - CENTRE, shared])  # (2P, SUMMARY)
        gap = y[sides] - y[sides[other]]
        judged, saved_judge = self.judge.forward(
            np.hstack([summary, summary[other], FEATURE_GAIN * abs(gap)])
        )
        halves, saved_verdict = self.verdict.forward(np.hstack([summary, JUDGE_GAIN * judged]))
        saved = y, sides, other, gap, saved_match, saved_judge, saved_verdict
        return halves[0::2, 0] + halves[1::2, 0], saved

    def backward(self, draw: Floats, saved: Any) -> Encoded:
        y, sides, other, gap, saved_match, saved_judge, saved_verdict = saved
        dsummary, djudged = np.hsplit(
            self.verdict.backward(draw.repeat(2)[:, None], saved_verdict), [SUMMARY]
        )
        down, dother, dabs = np.hsplit(
            self.judge.backward(JUDGE_GAIN * djudged, saved_judge), [SUMMARY, 2 * SUMMARY]
        )
        dsummary = dsummary + down + dother[other]
        dgap = FEATURE_GAIN * np.sign(gap) * dabs
        dy = gather_backward(dgap - dgap[other], sides, len(y))
        dy += dot_backward(dsummary[:, MATCHED].copy(), y, sides, sides[other])
        return Encoded(dy, self.comparison.backward(dsummary[:, :MATCHED].copy(), saved_match))


def _side_total(values: Floats, groups: Ints) -> Floats:
    """For each token, the sum over its side."""
    return np.add.reduceat(values, groups[:-1]).repeat(np.diff(groups))


def _shared(texts: Texts, sides: Ints) -> Floats:
    """Shared token and letter n-grams, and length, about zero. They have no gradient."""
    assert texts.letters is not None
    shares = [
        shared_ngrams(runs.values, runs.starts, sides, n)
        for runs, sizes in ((texts.tokens, TOKEN_NGRAMS), (texts.letters, LETTER_NGRAMS))
        for n in sizes
    ]
    lengths = texts.tokens.lengths[sides]
    return np.column_stack([*shares, lengths / (lengths + 12)]) - 0.5
