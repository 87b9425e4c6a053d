"""What there is to learn. An objective makes batches of examples, and names the loss for them."""

import numpy as np

from npsim.errors import UsageError
from npsim.nn.arrays import Floats, Ints, Ragged, Texts
from npsim.nn.losses import ALSO_RIGHT, NOT_COMPARED, RIGHT, WRONG, Categories, Loss
from npsim.nn.stepper import Examples
from npsim.tables.pairs import Pairs
from npsim.training.config import TrainConfig

LONGEST = 2000  # Of a single text only so many characters are learned from, to bound a batch.
DROPPED_TOKENS = 0.12
ALIGNED_RIVALS = 7  # Of a batch's other answers, a head that aligns sees only so many.


class Objective:
    """The base of every objective. The training loop needs nothing but this."""

    name = "the objective"
    unit = "examples"
    texts: list[str]  # These are all the texts that any example uses.
    size: int  # the number of examples

    def loss(self, config: TrainConfig) -> Loss:
        raise NotImplementedError

    def batch(self, texts: Texts, chosen: Ints) -> Examples:
        """`texts` are `self.texts` as tokens, and `chosen` are the numbers of some examples."""
        raise NotImplementedError


class LabelledPairs(Objective):
    """Each pair's score should be its label."""

    unit = "pairs"

    def __init__(self, pairs: Pairs) -> None:
        self.name = pairs.name
        self.texts = pairs.texts()
        self.size = len(pairs)
        self.labels = pairs.labels
        self.usual_loss = "logistic" if pairs.kind == "binary" else "mse"
        self.texts_of_pair = np.arange(2 * len(pairs)).reshape(-1, 2)

    def loss(self, config: TrainConfig) -> Loss:
        loss = config.make_loss(self.usual_loss)
        if loss.ranking:
            raise UsageError(
                f"The {config.loss} loss needs matching pairs only, and {self.name} has labels."
            )
        return loss

    def batch(self, texts: Texts, chosen: Ints) -> Examples:
        both = texts.take(self.texts_of_pair[chosen].ravel())
        left = np.arange(0, len(both), 2)
        return Examples(both, left, left + 1, self.labels[chosen])


class Matches(LabelledPairs):
    """Each query should score its own answer above the other answers in its batch."""

    def loss(self, config: TrainConfig) -> Loss:
        loss = config.make_loss("log")
        if not loss.ranking:
            raise UsageError(
                f"{self.name} holds matching pairs only, so it needs a ranking loss such as "
                "[[loss=log]]."
            )
        return loss

    def batch(self, texts: Texts, chosen: Ints) -> Examples:
        both, queries, answers, _ = super().batch(texts, chosen)
        targets = _ranking_targets(both.keys[queries], both.keys[answers])
        if both.letters:  # Texts have their letters only for a head that aligns.
            places = np.arange(len(chosen))
            targets[(places - places[:, None]) % len(chosen) > ALIGNED_RIVALS] = NOT_COMPARED
        query, answer = np.nonzero(targets != NOT_COMPARED)
        return Examples(both, queries[query], answers[answer], targets)


def _ranking_targets(queries: Ints, answers: Ints) -> Floats:
    """From the keys of P queries and their answers.  -> (P, P)

    Another pair's answer is right too if the batch pairs it with an equal query, or if it is the
    query itself.
    """
    same_query = (queries[:, None] == queries).astype(np.float32)
    same_answer = (answers[:, None] == answers).astype(np.float32)
    is_paired = same_query @ same_answer > 0
    is_the_query = queries[:, None] == answers
    targets = np.where(is_paired | is_the_query, ALSO_RIGHT, WRONG)
    np.fill_diagonal(targets, RIGHT)
    return targets


class Sorting(Objective):
    """Each text belongs to one category. It loses a few tokens each time, so that none decides."""

    name = "the categories"
    unit = "texts"

    def __init__(self, texts: list[str], categories: Ints, centres: Floats, seed: int) -> None:
        self.texts = texts
        self.size = len(texts)
        self.categories = categories
        self.centres = centres
        self.rng = np.random.default_rng(seed)

    def loss(self, config: TrainConfig) -> Loss:
        """A rare category starts behind, so that its centre must come nearer to its texts."""

        sizes = np.bincount(self.categories, minlength=len(self.centres)).clip(1)
        return Categories(self.centres, np.log(sizes / sizes.mean()))

    def batch(self, texts: Texts, chosen: Ints) -> Examples:
        taken, no_pairs = texts.take(chosen), chosen[:0]
        values, starts = taken.tokens.values, taken.tokens.starts
        is_kept = self.rng.random(len(values)) >= DROPPED_TOKENS
        is_kept[starts[:-1]] |= ~np.logical_or.reduceat(is_kept, starts[:-1])  # One must stay.
        thinned = Ragged(values[is_kept], np.append(0, is_kept.cumsum())[starts])
        return Examples(Texts(thinned, taken.keys), no_pairs, no_pairs, self.categories[chosen])


def objective_for(pairs: Pairs) -> Objective:
    return Matches(pairs) if pairs.kind == "matching" else LabelledPairs(pairs)
