"""The dev set: it picks the epoch, says whether training helped, and sets the thresholds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npsim.model.metrics import auc, bootstrap, bounded, pearson
from npsim.model.model import Model
from npsim.nn.arrays import Floats, Ints, Texts
from npsim.nn.inference import Ensemble
from npsim.retrieval.nearest import quick_order
from npsim.retrieval.ranking import rank_answers
from npsim.tables.pairs import Pairs

FEWEST_TO_JUDGE = 20  # with fewer dev pairs, no gain can be told from noise
# `dedupe --borderline` lists only pairs to which the rival gives a high score. Among
# those its score tells little, so even a worse model can beat it, unless the pairs are many. Pairs
# count as picked in this way if nine in ten reach this cosine.
PICKED_COSINE, FEWEST_IF_PICKED = 0.7, 200
CANDIDATES = 2000  # answers from the training pairs that join the dev pairs' own
RANDOM_PAIRS = {False: 100_000, True: 4000}  # by whether the head aligns tokens, which is slow
UNRELATED_COSINE = 0.4


class Outcome(NamedTuple):
    """What a model did on dev."""

    per_pair: Floats  # raw scores, or reciprocal ranks for matching pairs
    raw: Floats  # the raw scores to calibrate on, then their labels
    labels: Floats
    wrong_answers: Ints | None = None  # For matching pairs: each query's highest-scoring one.


class Dev:
    def __init__(self, pairs: Pairs, answers: Sequence[str] = ()) -> None:
        """For matching pairs, some more `answers` compete with the pairs' own."""
        self.pairs, self.labels = pairs, pairs.labels
        self.metric = {"graded": "pearson", "binary": "auc", "matching": "mrr"}[pairs.kind]
        self.chance = 0.5 if self.metric == "auc" else 0.0
        self.more_answers = (
            list(dict.fromkeys(answers))[:CANDIDATES] if self.metric == "mrr" else []
        )
        self.texts = pairs.texts() + self.more_answers

    def sides(self, outcome: Outcome) -> tuple[list[str], list[str]]:
        """The two texts behind each of an outcome's raw scores."""
        if outcome.wrong_answers is None:
            return self.pairs.a, self.pairs.b
        wrong = [self.texts[row] for row in outcome.wrong_answers.tolist()]
        return self.pairs.a * 2, self.pairs.b + wrong

    def run(self, ensemble: Ensemble, texts: Texts, threads: int) -> Outcome:
        """`texts` are `self.texts`, tokenised."""
        count = len(self.pairs)
        if self.pairs.kind != "matching" or count == 0:
            raw = ensemble.compare_pairs(texts.cut(0, 2 * count))
            return Outcome(bounded(raw), raw, self.labels)
        own_answers, more_answers = np.arange(1, 2 * count, 2), np.arange(2 * count, len(texts))
        answers = np.append(own_answers, more_answers)
        _, first, place = np.unique(texts.keys[answers], return_index=True, return_inverse=True)
        queries = ensemble.embed(texts.take(np.arange(0, 2 * count, 2)))
        corpus = ensemble.embed(texts.take(answers[first]))
        order = quick_order(ensemble, queries, corpus, threads)
        ranked = rank_answers(order, place[:count], threads)
        raw = np.concatenate([ranked.right, ranked.best_wrong])
        wrong_answers = answers[first[ranked.best_wrong_row]]
        return Outcome(1 / ranked.rank, raw, np.repeat([1.0, 0.0], count), wrong_answers)

    def unrelated(self, model: Model, plain: Model) -> float:
        """The highest raw score of random dev texts that the `plain` model takes as unrelated.

        Labelled pairs are mostly related, but nearly all the pairs that dedupe meets are not.
        """
        size = len(self.pairs)
        count = min(size**2, RANDOM_PAIRS[model.ensemble.needs_tokens])
        first, second = np.random.default_rng(0).integers(max(size, 1), size=(2, count))
        left, right = first, size + second
        before, after = (each.embed(self.pairs.a + self.pairs.b) for each in (plain, model))

        keys = after.texts.keys  # With ^, the keys of two texts give one for their pair.
        is_labelled = np.isin(keys[left] ^ keys[right], keys[:size] ^ keys[size:])
        cosines = plain.ensemble.compare(before, left, before, right)
        apart = ~is_labelled & (cosines < UNRELATED_COSINE)
        raw = model.ensemble.compare(after, left[apart], after, right[apart])
        return float(raw.max(initial=-np.inf))

    def measure(self, outcome: Outcome, rows: Ints | slice = slice(None)) -> float:
        """NaN where it is undefined."""
        values, labels = outcome.per_pair[rows], self.labels[rows]
        if self.metric == "mrr":
            return float(values.mean()) if len(values) else np.nan
        return {"pearson": pearson, "auc": auc}[self.metric](values, labels)

    def too_few(self, rival: Outcome) -> str:
        """Why these pairs cannot show a gain over the rival, if they cannot."""
        count = len(self.pairs)
        if count < FEWEST_TO_JUDGE:
            return f"{count} dev pairs are too few to tell"
        is_picked = self.metric != "mrr" and np.mean(rival.raw >= PICKED_COSINE) >= 0.9
        if is_picked and count < FEWEST_IF_PICKED:
            return f"{count} dev pairs that all look alike are too few; {FEWEST_IF_PICKED} would do"
        return ""

    def beats(self, outcome: Outcome, rival: Outcome) -> bool:
        """Whether a model is ahead of a rival in at least 95% of resamples of the dev pairs."""
        if self.too_few(rival):
            return False
        ahead = bootstrap(
            lambda rows: self.measure(outcome, rows) > self.measure(rival, rows), len(self.pairs)
        )
        return bool(ahead.mean() >= 0.95)
