"""The teacher's similarities, corrected where the corpus or a rule knows better."""

import numpy as np

from npsim.model.builtin import built_in
from npsim.nn.arrays import Floats, Ints, Texts
from npsim.nn.contrast import penalty
from npsim.nn.losses import Agreement, Loss, SquaredError
from npsim.nn.stepper import Examples
from npsim.training.config import TrainConfig
from npsim.training.imitation import COMPANIONS, Imitation
from npsim.training.objectives import Objective
from pretraining.corpus import Corpus
from pretraining.meanings import Meanings

GROUP = 1 + COMPANIONS
# An alike pair keeps this share of the teacher's distance from 1, and an unlike pair of its cosine.
KEPT = 0.6
PAIRS_OF_A_KIND = 8  # Each batch starts with so many alike pairs, and then as many unlike ones.


class CorrectedImitation(Imitation):
    def __init__(self, corpus: Corpus, meanings: Meanings, seed: int, threads: int) -> None:
        start = built_in("mean").encode(meanings.texts, threads)
        super().__init__(meanings.texts, meanings.vectors, start, seed, threads)
        self.negations = meanings.negations
        place = {text: k for k, text in enumerate(corpus.texts)}
        self.alike = np.array([(place[a], place[b]) for a, b in corpus.alike])
        self.unlike = np.array([(place[a], place[b]) for a, b in corpus.unlike])

    def loss(self, config: TrainConfig) -> Loss:
        return Agreement(focus=0.07, temperature=0.03, error_weight=25)

    def groups(self, chosen: Ints) -> Ints:
        """A pair's second text takes the place of its first text's first companion."""
        kinds = [self.rng.choice(kind, PAIRS_OF_A_KIND) for kind in (self.alike, self.unlike)]
        pairs = np.vstack(kinds)
        groups = super().groups(np.append(pairs[:, 0], chosen))
        groups[: len(pairs), 1] = pairs[:, 1]
        return groups

    def targets(self, members: Ints) -> Floats:
        targets = super().targets(members)
        wanted, emphasis = targets[:, 0], targets[:, 1]
        alike, unlike = GROUP * np.arange(2 * PAIRS_OF_A_KIND).reshape(2, -1)
        raised = 1 - KEPT * (1 - wanted[alike, alike + 1])
        lowered = KEPT * wanted[unlike, unlike + 1]
        wanted[alike, alike + 1] = wanted[alike + 1, alike] = raised
        wanted[unlike, unlike + 1] = wanted[unlike + 1, unlike] = lowered

        # The teacher gives a text and its negation a cosine of 0.9.
        negations = self.negations[members]
        wanted -= penalty(wanted) * (negations[:, None] != negations)
        # A pair that was lowered keeps its emphasis, or it would hardly be learned.
        np.maximum(emphasis, wanted, out=emphasis)
        return targets


class CompanionPairs(Objective):
    """The same targets for a head that is too slow for every pair: each text and its companions."""

    def __init__(self, imitation: CorrectedImitation, size: int) -> None:
        self.imitation = imitation
        self.texts = imitation.texts
        self.size = size

    def loss(self, config: TrainConfig) -> Loss:
        return SquaredError()

    def batch(self, texts: Texts, chosen: Ints) -> Examples:
        anywhere = self.imitation.rng.integers(len(texts), size=len(chosen))
        members = self.imitation.groups(anywhere).ravel()
        wanted = self.imitation.targets(members)[:, 0]
        # The first text of the next group stands for an unrelated text.
        left = np.arange(len(members)) // GROUP * GROUP
        right = (np.arange(len(members)) + 1) % len(members)
        return Examples(texts.take(members), left, right, wanted[left, right])
