"""Fit a rising table from raw similarities to labels, by local linear regression."""

import numpy as np

from npsim.model.metrics import pearson
from npsim.nn.arrays import Floats

IDENTITY = np.array([[0.0, 1.0], [0.0, 1.0]])
BINS = 100
BANDWIDTHS = (10.0, 0.4, 0.25, 0.15, 0.1, 0.06)  # as shares of the raw range; 10 is a straight line
WEAKEST = 0.1  # with a lower correlation, the fit would make all scores alike
FEWEST_FOR_A_LINE, FEWEST_FOR_A_CURVE = 30, 300


def fit_calibration(raw: Floats, labels: Floats) -> Floats:
    """-> (2, K): raw values and their scores, both strictly rising, the scores from 0 to 1."""
    finite = np.isfinite(raw)
    raw, labels = raw[finite].astype(float), labels[finite].astype(float)
    if len(raw) < FEWEST_FOR_A_LINE or np.ptp(raw) < 1e-6 or not pearson(raw, labels) > WEAKEST:
        return IDENTITY
    low, span = raw.min(), np.ptp(raw)
    bins = np.rint((raw - low) / span * BINS).astype(int)
    bandwidths = BANDWIDTHS if len(raw) >= FEWEST_FOR_A_CURVE else BANDWIDTHS[:1]
    fits = [_smooth(bins, labels, width) for width in bandwidths]
    _, curve = min(fits, key=lambda fit: fit[0])

    # The table goes on to a score of 0 below the raw values that were seen, and to 1 above them.
    lowest, highest = min(low - 0.1 * span, 0), max(low + 1.01 * span, 1)
    x = np.concatenate([[lowest], np.linspace(low, low + span, BINS + 1), [highest]])
    y = np.concatenate([[0], _rising(curve, bins).clip(0, 1), [1]])
    # A little of a straight line gives it a slope everywhere, so that no ranking is lost.
    line = (x - lowest) / (highest - lowest)
    return np.array([x, y + 0.02 * (line - y)])


def _rising(curve: Floats, bins: Floats) -> Floats:
    """The nearest curve that never falls. A few stray labels must not lift all that lies above."""
    if (np.diff(curve) >= 0).all():
        return curve
    from scipy.optimize import isotonic_regression

    return isotonic_regression(curve, weights=np.bincount(bins, minlength=BINS + 1) + 1e-6).x


def _smooth(bins: Floats, labels: Floats, bandwidth: float) -> tuple[float, Floats]:
    """Fit a line around each bin, weighting the labels by nearness.  -> its error, and the fit"""
    count = np.bincount(bins, minlength=BINS + 1)
    total = np.bincount(bins, labels, BINS + 1)
    grid = np.linspace(0, 1, BINS + 1)
    offset = grid - grid[:, None]  # offset[a, b] leads from bin a to bin b.
    near = np.exp(-0.5 * (offset / bandwidth) ** 2) + 1e-9

    # Weighted least squares gives the line's height at bin a as a weighted sum of the labels. A
    # label in bin b has the weight influence[a, b], where s_k is the weighted sum of offset^k.
    s0, s1, s2 = (((near * offset**k) @ count)[:, None] for k in range(3))
    influence = near * (s2 - offset * s1) / (s0 * s2 - s1**2)
    curve = influence @ total

    # Divided by 1 less its own influence, a label's error is what it would be if it were left out.
    own_influence = influence.diagonal()[bins]
    left_out = (labels - curve[bins]) / np.maximum(1 - own_influence, 1e-3)
    return float(left_out @ left_out), curve
