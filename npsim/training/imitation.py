"""Learn a teacher's similarities. Learning its vectors would throw away what the table knows."""

import functools

import numpy as np

from npsim.nn.arrays import Floats, Ints, Texts
from npsim.nn.inference import Ensemble
from npsim.nn.losses import Agreement, Loss
from npsim.nn.ops import unit_forward
from npsim.nn.stepper import Examples
from npsim.retrieval.neighbours import nearest_among, nearest_others
from npsim.training.config import TrainConfig
from npsim.training.dev import Outcome
from npsim.training.objectives import Objective

# A text's companions in a batch are drawn from its nearest under the teacher, which it must learn
# to find, and from its nearest under the starting model, some of which it must learn to reject.
BY_TEACHER, BY_START = 6, 4
COMPANIONS = 3
JUDGED_NEIGHBOURS = 10


class Imitation(Objective):
    """An example is a text with a few companions. Every two texts of a batch are compared."""

    name = "the teacher's similarities"

    def __init__(
        self, texts: list[str], teacher: Floats, start: Floats, seed: int, threads: int
    ) -> None:
        """`teacher` and `start` have a vector of length 1 for each text."""
        self.texts = texts
        self.size = len(texts)
        self.teacher = teacher
        self.rng = np.random.default_rng(seed)
        by_teacher = nearest_others(teacher, BY_TEACHER, threads)
        self.neighbours = np.hstack([by_teacher, nearest_others(start, BY_START, threads)])
        # Some teachers give even unrelated texts a cosine of 0.8. So the distances below 1 are
        # stretched, until two random texts are as far apart as they are for the starting model.
        self.stretch = (1 - _mean_cosine(start)) / max(1 - _mean_cosine(teacher), 1e-6)

    def loss(self, config: TrainConfig) -> Loss:
        return Agreement()

    def batch(self, texts: Texts, chosen: Ints) -> Examples:
        members = self.groups(chosen).ravel()
        left, right = _every_pair(len(members))
        return Examples(texts.take(members), left, right, self.targets(members))

    def groups(self, chosen: Ints) -> Ints:
        """Each chosen text, and then its companions.  -> (len(chosen), 1 + COMPANIONS)"""
        shuffled = self.rng.permuted(self.neighbours[chosen], axis=1)
        return np.column_stack([chosen, shuffled[:, :COMPANIONS]])

    def targets(self, members: Ints) -> Floats:
        """-> (B, 2, B), as `Agreement` reads them"""
        vectors = self.teacher[members]
        wanted = 1 - np.float32(self.stretch) * (1 - vectors @ vectors.T)
        emphasis = wanted  # Near texts matter most. A subclass may stress others too.
        return np.stack([wanted, emphasis], axis=1)


def _mean_cosine(vectors: Floats) -> float:
    """The mean over all pairs of rows is the squared length of the mean row."""
    mean = vectors.mean(axis=0)
    return float(mean @ mean)


@functools.cache
def _every_pair(count: int) -> tuple[Ints, Ints]:
    return np.arange(count).repeat(count), np.tile(np.arange(count), count)


class HeldOut:
    """It judges a model by how many of the teacher's neighbours it finds for unseen texts."""

    metric = "agreement"

    def __init__(self, queries: list[str], corpus: list[str], teacher: Floats) -> None:
        """`teacher` has a row for each query, and then for each text of the corpus."""
        self.texts = queries + corpus
        self.count = len(queries)
        self.chance = JUDGED_NEIGHBOURS / len(corpus)
        self.wanted = self._neighbours(teacher, 1)

    def run(self, ensemble: Ensemble, texts: Texts, threads: int) -> Outcome:
        vectors, _ = unit_forward(np.hstack(ensemble.embed(texts).vectors))
        found = self._neighbours(vectors, threads)
        is_wanted = (found[:, :, None] == self.wanted[:, None, :]).any(axis=2)
        shares = is_wanted.mean(axis=1)
        return Outcome(shares, shares[:0], shares[:0])  # There are no labels to calibrate on.

    def measure(self, outcome: Outcome) -> float:
        return float(outcome.per_pair.mean())

    def _neighbours(self, vectors: Floats, threads: int) -> Ints:
        queries, corpus = vectors[: self.count], vectors[self.count :]
        return nearest_among(queries, corpus, JUDGED_NEIGHBOURS, threads)
