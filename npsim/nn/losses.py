"""Losses. Each is summed over a batch, and compares the pairs' raw scores with their targets."""

from typing import NamedTuple

import numpy as np

from npsim.nn.arrays import Floats
from npsim.nn.layer import Layer, Parameter, Saved
from npsim.nn.ops import unit_backward, unit_forward

# The targets of a ranking loss are a matrix, with one of these for each query and candidate.
# `raw` has no score for a pair that is NOT_COMPARED.
RIGHT, WRONG, ALSO_RIGHT, NOT_COMPARED = 1, 0, -1, -2


class Loss(Layer):
    ranking = False
    reads_vectors = False  # If so, there are no pairs, and `raw` holds the sentence vectors.

    def __init__(self, margin: float = 0.0) -> None:
        self.margin = margin

    def forward(self, raw: Floats, targets: Floats) -> tuple[float, Saved]:
        """raw: (P,) has a score for each pair, and `targets` an entry for each example."""
        raise NotImplementedError

    def backward(self, saved: Saved) -> Floats:
        """-> draw: (P,)"""
        raise NotImplementedError


class SquaredError(Loss):
    def forward(self, raw: Floats, targets: Floats) -> tuple[float, Floats]:
        error = raw - targets
        return float(error.dot(error)), error  # (12)

    def backward(self, error: Floats) -> Floats:
        return 2 * error  # (12')


class LogisticSaved(NamedTuple):
    z: Floats
    targets: Floats


class Logistic(Loss):
    """Cross-entropy for yes/no targets. The chance of a yes is σ(z), with z = k (raw - middle)."""

    def __init__(self, margin: float = 0.0) -> None:
        self.log_k = Parameter(np.log(8))
        self.middle = Parameter(0.65)

    def forward(self, raw: Floats, targets: Floats) -> tuple[float, LogisticSaved]:
        z = np.exp(self.log_k.value) * (raw - self.middle.value)
        losses = np.logaddexp(0, z) - targets * z
        return float(losses.sum()), LogisticSaved(z, targets)

    def backward(self, saved: LogisticSaved) -> Floats:
        dz = _sigmoid(saved.z) - saved.targets
        draw = dz * np.exp(self.log_k.value)
        self.log_k.grad += dz.dot(saved.z)
        self.middle.grad -= draw.sum()
        return draw


class Agreement(Loss):
    """Each of B texts should score the others as a teacher does. `raw` holds all B² scores.

    targets[:, 0] has the wanted scores T. A row's loss has two parts, where S are its own scores:

        the squared error of S, weighted by softmax(targets[:, 1] / focus) to stress near texts
        the divergence of softmax(S / temperature) from softmax(T / temperature), for their order
    """

    def __init__(
        self, focus: float = 0.15, temperature: float = 0.1, error_weight: float = 10
    ) -> None:
        self.focus = focus
        self.temperature = temperature
        self.error_weight = error_weight

    def forward(self, raw: Floats, targets: Floats) -> tuple[float, Floats]:
        wanted, emphasis = targets[:, 0], targets[:, 1]
        scores = raw.reshape(wanted.shape)
        weight, _ = _softmax_of_others(emphasis / self.focus)
        error = scores - wanted
        p, log_p = _softmax_of_others(wanted / self.temperature)
        q, log_q = _softmax_of_others(scores / self.temperature)
        total = self.error_weight * np.vdot(weight, error * error) + np.vdot(p, log_p - log_q)
        slope = self.error_weight * 2 * weight * error + (q - p) / self.temperature
        return float(total), slope.astype(raw.dtype, copy=False)

    def backward(self, slope: Floats) -> Floats:
        return slope.ravel()


def _softmax_of_others(z: Floats) -> tuple[Floats, Floats]:
    """Each row's softmax and its logarithm. A text's score with itself gets a share of 0."""
    others = z.copy()
    np.fill_diagonal(others, -1e4)
    others -= others.max(axis=1, keepdims=True)
    exponentials = np.exp(others)
    totals = exponentials.sum(axis=1, keepdims=True)
    return exponentials / totals, others - np.log(totals)


class CategoriesSaved(NamedTuple):
    y: Floats
    centres: Floats
    lengths: Floats
    dz: Floats


class Categories(Loss):
    """Each text should lie nearest to its category's centre. Target b is text b's category.

        z = sharpness · [y centresᵀ, none] + [head_starts, 0]     (B, C + 1)
        loss = -Σ log softmax(z)[b, target b]

    The centres are scaled to length 1. A softmax sees only differences, so the fixed cosine of
    `none` gives the others a level. Then a low one means the same in every run.
    """

    reads_vectors = True
    sharpness, none = 16.0, 0.35

    def __init__(self, centres: Floats, head_starts: Floats) -> None:
        self.centres = Parameter(centres)
        self.head_starts = head_starts.astype(np.float32)

    def forward(self, y: Floats, targets: Floats) -> tuple[float, CategoriesSaved]:
        centres, lengths = unit_forward(self.centres.value)
        none = np.full((len(y), 1), self.none, y.dtype)
        z = self.sharpness * np.hstack([y @ centres.T, none])
        z[:, :-1] += self.head_starts
        z -= z.max(axis=1, keepdims=True)
        log_chances = z - np.log(np.exp(z).sum(axis=1, keepdims=True))
        own = np.arange(len(y)), targets
        dz = np.exp(log_chances)  # The slope is the softmax, less 1 at the target.
        dz[own] -= 1
        return -float(log_chances[own].sum()), CategoriesSaved(y, centres, lengths, dz[:, :-1])

    def backward(self, saved: CategoriesSaved) -> Floats:
        """-> dy: (B, K)"""
        y, centres, lengths, dz = saved
        dcosines = self.sharpness * dz
        self.centres.grad += unit_backward(dcosines.T @ y, centres, lengths)
        return dcosines @ centres


class Ranking(Loss):
    """Each query should score its right candidate above the wrong ones.

    The targets have a row for each query, with RIGHT on the diagonal. Each member of the family
    gives its loss and its slope for a matrix of scores.
    """

    ranking = True
    sharpness = 20.0  # Scores span about 0 to 1, which is too flat for a softmax or a sigmoid.

    def forward(self, raw: Floats, targets: Floats) -> tuple[float, Floats]:
        is_compared = targets != NOT_COMPARED
        scores = np.full(targets.shape, -np.inf, raw.dtype)
        scores[is_compared] = raw
        scores[targets == ALSO_RIGHT] = -np.inf  # A second right candidate must not be pushed away.
        gold = (targets == RIGHT).astype(raw.dtype)
        losses, slope = self.loss_and_slope(scores, gold)
        return float(losses.sum()), slope[is_compared]

    def backward(self, slope: Floats) -> Floats:
        return slope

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
        worst, dworst = maximum(scores + self.margin * (1 - gold))
        return worst - scores.diagonal(), dworst - gold


class Ramp(Ranking):
    """max(score + cost) - max(score - cost): a hinge that gives up on hopeless rows."""

    def loss_and_slope(self, scores: Floats, gold: Floats) -> tuple[Floats, Floats]:
        cost = self.margin * (1 - gold)
        with_cost, dwith_cost = maximum(scores + cost)
        less_cost, dless_cost = maximum(scores - cost)
        return with_cost - less_cost, dwith_cost - dless_cost


class Pairwise(Ranking):
    """A logistic loss on each wrong candidate's lead over the gold."""

    def loss_and_slope(self, scores: Floats, gold: Floats) -> tuple[Floats, Floats]:
        lead = self.sharpness * (scores - scores.diagonal()[:, None])
        dlead = self.sharpness * _sigmoid(lead) * (1 - gold)
        return np.logaddexp(0, lead) * (1 - gold), dlead - gold * dlead.sum(axis=1, keepdims=True)


def _sigmoid(z: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(z / 2)


def maximum(scores: Floats) -> tuple[Floats, Floats]:
    """Each row's maximum and its slope, which is 1 at the winner."""
    return scores.max(axis=1), np.eye(scores.shape[1], dtype=scores.dtype)[scores.argmax(axis=1)]
