"""Fit a rising table from raw similarities to labels, by local linear regression."""

import numpy as np

from npsim.metrics import pearson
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
    _, curve = min((_smooth(bins, labels, width) for width in bandwidths), key=lambda fit: fit[0])

    ends = [min(low - 0.1 * span, 0)], [max(low + 1.01 * span, 1)]
    x = np.concatenate([ends[0], np.linspace(low, low + span, BINS + 1), ends[1]])
    y = np.concatenate([[0], _rising(curve, bins).clip(0, 1), [1]])
    ramp = (x - x[0]) / (x[-1] - x[0])  # a little slope everywhere, so that no ranking is lost
    return np.array([x, y + 0.02 * (ramp - y)])


def _rising(curve: Floats, bins: Floats) -> Floats:
    """The nearest curve that never falls. A few stray labels must not lift all that lies above."""
    if (np.diff(curve) >= 0).all():
        return curve
    from scipy.optimize import isotonic_regression

    return isotonic_regression(curve, weights=np.bincount(bins, minlength=BINS + 1) + 1e-6).x


def _smooth(bins: Floats, labels: Floats, bandwidth: float) -> tuple[float, Floats]:
    """The leave-one-out error, and the fit at each bin."""
    count, total = np.bincount(bins, minlength=BINS + 1), np.bincount(bins, labels, BINS + 1)
    grid = np.linspace(0, 1, BINS + 1)
    offset = grid - grid[:, None]
    near = np.exp(-0.5 * (offset / bandwidth) ** 2) + 1e-9
    s0, s1, s2 = ((near * offset**power) @ count for power in range(3))
    influence = near * (s2[:, None] - offset * s1[:, None]) / (s0 * s2 - s1**2)[:, None]
    curve = influence @ total
    left_out = (labels - curve[bins]) / np.maximum(1 - influence.diagonal()[bins], 1e-3)
    return float(left_out @ left_out), curve
