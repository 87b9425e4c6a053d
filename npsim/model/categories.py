"""What a model needs to sort texts: a centre for each category, and how far to trust a cosine."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from npsim.nn.arrays import Floats, Ints

SHARPNESSES = np.geomspace(4, 64, 49)
USUAL_SHARPNESS = 16.0
# A text fits no category if its best cosine is below the mean of this lowest share of the right
# answers. Of normal values, that mean lies so many deviations below the mean of all.
LOWEST_SHARE, LOWEST_DEVIATIONS = 0.015, 2.52
FEWEST_TO_CALIBRATE = 10


class Guesses(NamedTuple):
    best: Ints
    probability: Floats
    fits: Floats  # This is false where the text is far from every category.


class Categories(NamedTuple):
    """The chances are softmax(sharpness · cosines), where "none" has the cosine `nearest_miss`."""

    names: list[str]
    centres: Floats  # (C, K), of length 1
    text_columns: list[str]  # These held the texts in training.
    sharpness: float = USUAL_SHARPNESS
    nearest_miss: float = 0.4

    def log_chances(self, cosines: Floats) -> Floats:
        """(N, C) -> (N, C + 1)"""
        none = np.full(len(cosines), self.nearest_miss, cosines.dtype)
        return log_softmax(self.sharpness * np.column_stack([cosines, none]), axis=1)

    def guesses(self, vectors: Floats) -> Guesses:
        cosines = vectors @ self.centres.T
        probability = np.exp(self.log_chances(cosines)[:, :-1].max(axis=1))
        is_filled = vectors.any(axis=1)
        fits = is_filled & (cosines.max(axis=1) >= self.nearest_miss)
        return Guesses(cosines.argmax(axis=1), probability * is_filled, fits)

    def calibrated(self, cosines: Floats, right: Ints) -> Categories:
        """The cosines are those of texts that training had not seen."""
        hits = cosines.max(axis=1)[cosines.argmax(axis=1) == right]
        if len(hits) < FEWEST_TO_CALIBRATE:
            return self
        lowest = np.sort(hits)[: math.ceil(LOWEST_SHARE * len(hits))]
        rare = min(lowest.mean(), hits.mean() - LOWEST_DEVIATIONS * hits.std())

        def loss(candidate: Categories) -> float:
            log_chances = candidate.log_chances(cosines)[np.arange(len(right)), right]
            # A few texts that are all right must not make the model sure of everything.
            return np.log(candidate.sharpness / USUAL_SHARPNESS) ** 2 - log_chances.sum()

        candidates = (
            self._replace(sharpness=s, nearest_miss=float(rare)) for s in SHARPNESSES.tolist()
        )
        return min(candidates, key=loss)
