"""Fit the few weights of a linear score: to the likelihood, or by MERT to the measure itself."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from npsim.nn.arrays import Floats

MERT_PASSES = 3
FOLDS, REPEATS = 5, 3


def folds(count: int) -> Iterator[tuple[Floats, Floats]]:
    """Masks of the examples to fit on and to test on. Each example is tested REPEATS times."""
    rng = np.random.default_rng(0)
    for _ in range(REPEATS):
        fold_of = rng.permutation(count) % FOLDS
        yield from ((fold_of != fold, fold_of == fold) for fold in range(FOLDS))


class Prior(NamedTuple):
    """What is believed of each weight before any label is seen."""

    mean: Floats
    deviation: Floats
    lowest: Floats


def logistic_loss(w: Floats, x: Floats, y: Floats, prior: Prior) -> tuple[float, Floats]:
    """Σ log(1 + exp(z)) - y z + ½ |(w - mean) / deviation|², where z = x w.

    w: (E,), x: (N, E), y: (N,) -> the loss, and its gradient (E,)
    """
    z = x @ w
    strain = (w - prior.mean) / prior.deviation
    loss = np.logaddexp(0, z).sum() - y @ z + strain @ strain / 2
    dz = expit(z) - y
    return float(loss), dz @ x + strain / prior.deviation


def fit_logistic(x: Floats, y: Floats, prior: Prior) -> Floats:
    from scipy.optimize import Bounds, minimize

    given = x.astype(float), y.astype(float), prior
    bounds = Bounds(prior.lowest)
    return minimize(logistic_loss, prior.mean, given, method="L-BFGS-B", jac=True, bounds=bounds).x


class Line(NamedTuple):
    """A measure at w + step · direction. It is constant between one edge and the next."""

    edges: Floats  # (N,) the steps at which some decision changes, rising
    values: Floats  # (N + 1,) the measure before the first edge, and after each

    def best_step(self, lowest: float) -> float:
        """The middle of the nearest stretch with the best value; 0 if that is where we stand."""
        if not len(self.edges):
            return 0
        starts = np.append(self.edges[0] - 1, self.edges).clip(lowest)
        ends = np.append(self.edges, self.edges[-1] + 1)
        values = np.where(starts < ends, self.values, -np.inf)
        if values.max() <= self.values[self.edges.searchsorted(0)] + 1e-12:
            return 0
        middles = ((starts + ends) / 2)[values >= values.max() - 1e-12]
        return float(middles[np.argmin(abs(middles))])


def mert(w: Floats, lowest: Floats, line: Callable[[Floats, int], Line]) -> Floats:
    """Och's minimum error rate training: move one weight at a time to its exact optimum.

    `line(w, k)` gives the measure along weight k.
    """
    w = w.astype(float)
    for _ in range(MERT_PASSES):
        before = w.copy()
        for k in range(len(w)):
            w[k] += line(w, k).best_step(lowest[k] - w[k])
        if (w == before).all():
            break
    return w


def f1_line(z: Floats, slope: Floats, y: Floats) -> Line:
    """An example is accepted where z + step · slope > 0, and should be where y is true."""
    moves = np.flatnonzero(slope)
    edges = -z[moves] / slope[moves]
    order = np.argsort(edges)
    change = np.sign(slope[moves][order])  # At its edge an example comes in, or goes out.
    at_first = (slope < 0) | ((slope == 0) & (z > 0))
    accepted = np.append(at_first.sum(), change).cumsum()
    hits = np.append((at_first & y).sum(), change * y[moves][order]).cumsum()
    return Line(edges[order], 2 * hits / (accepted + y.sum()).clip(1))


def mrr_line(lead: Floats, slope: Floats) -> Line:
    """Wrong answer j outranks query q's right one where lead[q, j] + step · slope[q, j] < 0."""
    with np.errstate(all="ignore"):
        edges = np.where(slope != 0, -lead / slope, np.inf)
    edges[np.isnan(edges) | np.isinf(edges)] = np.inf
    moves = edges < np.inf
    first_ranks = 1 + np.where(moves, slope > 0, lead < 0).sum(axis=1, keepdims=True)

    # Follow each query's rank across its own edges, and then merge the changes of all queries.
    order = np.argsort(edges, axis=1)
    edges, changes = (
        np.take_along_axis(each, order, 1) for each in (edges, -np.sign(slope) * moves)
    )
    reciprocals = 1 / np.hstack([first_ranks, changes]).cumsum(axis=1)
    gains, edges = np.diff(reciprocals)[edges < np.inf], edges[edges < np.inf]
    order = np.argsort(edges, kind="stable")
    return Line(edges[order], np.append(reciprocals[:, 0].sum(), gains[order]).cumsum() / len(lead))
