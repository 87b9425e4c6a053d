"""The alignment head: match each token with its likeliest partner, then judge what is left over.

Each side of a pair gets a summary: how well its tokens are matched (`Match`), the cosine of
the two sentence vectors, and the n-grams that it shares. A small network reads both summaries in
both orders, which keeps the result symmetric. Its output starts at zero, so training starts from
a fixed blend of the cosine and the mean match.
"""

from typing import NamedTuple

import numpy as np

from npsim.nn.arrays import Encoded, Floats, Ints, Texts
from npsim.nn.heads import Head, dot_backward, dot_forward
from npsim.nn.layer import Dense, DenseSaved, Layer, Linear, LinearSaved, Parameter
from npsim.nn.matching import best_partners, check_alignable, shared_ngrams
from npsim.nn.ops import (
    Pooling,
    gather_backward,
    gather_forward,
    pool_backward,
    pool_forward,
    unit_backward,
    unit_forward,
)
from npsim.nn.spec import ModelSpec

COMPARED, JUDGED = 16, 32  # the widths of the two hidden layers
TOKEN_NGRAMS, LETTER_NGRAMS = (1, 2, 3), (2, 3, 5, 9)
MATCHED = 1 + COMPARED
SUMMARY = MATCHED + 1 + len(TOKEN_NGRAMS) + len(LETTER_NGRAMS) + 1
CENTRE = 0.6  # a typical similarity, which is subtracted before a tanh layer reads one
# Adam moves every weight at about the same pace, so an input's scale sets how fast it is learned.
FEATURE_GAIN, JUDGE_GAIN = 4.0, 0.5


class MatchSaved(NamedTuple):
    u: Floats
    norm: Floats
    own: Ints  # This and the next hold a row of u for each token of each side.
    partner: Ints
    m: Floats
    c: Floats
    pooling: Pooling
    C: LinearSaved


class Match(Layer):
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

    def forward(self, v: Floats, starts: Ints, sides: Ints) -> tuple[Floats, MatchSaved]:
        """v: (N, K); sides: (2P,) -> (2P, MATCHED)"""
        u, norm = unit_forward(v)
        own, partner, groups = best_partners(u, starts, sides)
        m = dot_forward(u, own, partner)
        w = norm[own] / _side_total(norm[own], groups)
        n = _side_total(np.ones_like(w), groups)
        features = np.column_stack([m - CENTRE, m**4 - CENTRE, np.log(w * n)])
        z, saved_C = self.C.forward(features)
        z += gather_forward(u @ self.A.value, own) - gather_forward(u @ self.B.value, partner)
        c = np.tanh(z)
        pooling = Pooling(np.column_stack([m - CENTRE, c]), np.arange(len(m)), groups, w)
        return pool_forward(*pooling), MatchSaved(u, norm, own, partner, m, c, pooling, saved_C)

    def backward(self, dy: Floats, saved: MatchSaved) -> Floats:
        """dy: (2P, MATCHED) -> dv: (N, K)"""
        u, own, partner, m, c = saved.u, saved.own, saved.partner, saved.m, saved.c
        norm, groups, w = saved.norm, saved.pooling.starts, saved.pooling.w
        dmc, dw = pool_backward(dy, *saved.pooling)
        dz = dmc[:, 1:] * (1 - c * c)
        dfeatures = self.C.backward(dz, saved.C)
        duA = gather_backward(dz, own, len(u))
        duB = -gather_backward(dz, partner, len(u))
        self.A.grad += u.T @ duA
        self.B.grad += u.T @ duB

        # The choice of partner has no slope, so the gradient goes to the one that was chosen.
        dm = dmc[:, 0] + dfeatures[:, 0] + dfeatures[:, 1] * 4 * m**3
        du = dot_backward(dm, u, own, partner) + duA @ self.A.value.T + duB @ self.B.value.T

        # w is the softmax of log |v| over a side: log w = log |v| - log(the side's sum of |v|).
        # So each log |v| moves its own log w by 1, and every log w of its side by -w.
        dlog_w = dw * w + dfeatures[:, 2]
        dlog_norm = dlog_w - w * _side_total(dlog_w, groups)
        # The slope of log |v| in v is u / |v|.
        dlength = gather_backward(dlog_norm[:, None], own, len(u)) / norm[:, None]
        return unit_backward(du, u, norm) + dlength * u


class AlignSaved(NamedTuple):
    y: Floats
    sides: Ints
    gap: Floats
    match: MatchSaved
    judge: DenseSaved
    verdict: LinearSaved


class Align(Head):
    needs_tokens = True
    metric = "l2"
    candidates_per_hit = 25

    def __init__(self, K: int, spec: ModelSpec, rng: np.random.Generator) -> None:
        self.comparison = Match(K, rng)
        from_summaries = rng.normal(0, 0.3, (2 * SUMMARY, JUDGED))
        from_gap = np.zeros((K, JUDGED))
        self.judge = Dense(np.vstack([from_summaries, from_gap]))
        blend = np.zeros((SUMMARY + JUDGED, 1))
        blend[0] = 0.2  # Each side adds this much of its mean match,
        blend[MATCHED] = 0.3  # and this much of the cosine.
        self.verdict = Linear(blend, [CENTRE / 2])

    def forward(
        self, encoded: Encoded, texts: Texts, left: Ints, right: Ints
    ) -> tuple[Floats, AlignSaved]:
        """Each of the 2P sides gives half of its pair's score."""
        lengths = texts.tokens.lengths
        check_alignable(lengths[left], lengths[right])
        y = encoded.sentences
        sides = np.column_stack([left, right]).ravel()
        other = _other_side(sides)
        matched, saved_match = self.comparison.forward(encoded.tokens, texts.tokens.starts, sides)
        cosine = dot_forward(y, sides, sides[other])
        shared = FEATURE_GAIN * _shared(texts, sides).astype(y.dtype)
        summary = np.column_stack([matched, cosine - CENTRE, shared])  # (2P, SUMMARY)
        gap = y[sides] - y[sides[other]]

        judge_input = np.hstack([summary, summary[other], FEATURE_GAIN * abs(gap)])
        judged, saved_judge = self.judge.forward(judge_input)
        verdict_input = np.hstack([summary, JUDGE_GAIN * judged])
        halves, saved_verdict = self.verdict.forward(verdict_input)
        raw = halves[0::2, 0] + halves[1::2, 0]
        return raw, AlignSaved(y, sides, gap, saved_match, saved_judge, saved_verdict)

    def backward(self, draw: Floats, saved: AlignSaved) -> Encoded:
        y, sides = saved.y, saved.sides
        other = _other_side(sides)
        dhalves = draw.repeat(2)[:, None]
        dverdict_input = self.verdict.backward(dhalves, saved.verdict)
        dsummary, djudged = np.hsplit(dverdict_input, [SUMMARY])
        djudge_input = self.judge.backward(JUDGE_GAIN * djudged, saved.judge)
        das_own, das_other, dabs = np.hsplit(djudge_input, [SUMMARY, 2 * SUMMARY])

        # A summary was read three times: by the verdict, and by the judge of each side.
        dsummary = dsummary + das_own + das_other[other]
        dmatched = dsummary[:, :MATCHED].copy()
        dcosine = dsummary[:, MATCHED].copy()
        dgap = FEATURE_GAIN * np.sign(saved.gap) * dabs
        dy = gather_backward(dgap - dgap[other], sides, len(y))
        dy += dot_backward(dcosine, y, sides, sides[other])
        return Encoded(dy, self.comparison.backward(dmatched, saved.match))


def _other_side(sides: Ints) -> Ints:
    """1, 0, 3, 2 and so on: the two sides of a pair stand next to each other."""
    return np.arange(len(sides)) ^ 1


def _side_total(values: Floats, groups: Ints) -> Floats:
    """For each token, the sum over its side."""
    return np.add.reduceat(values, groups[:-1]).repeat(np.diff(groups))


def _shared(texts: Texts, sides: Ints) -> Floats:
    """The shares of token and letter n-grams, and the length, all centred on zero."""
    assert texts.letters is not None
    shares = [
        shared_ngrams(runs.values, runs.starts, sides, n)
        for runs, sizes in ((texts.tokens, TOKEN_NGRAMS), (texts.letters, LETTER_NGRAMS))
        for n in sizes
    ]
    lengths = texts.tokens.lengths[sides]
    return np.column_stack([*shares, lengths / (lengths + 12)]) - 0.5
