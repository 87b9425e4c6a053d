"""The teacher's similarities, corrected on pairs for which the corpus knows better."""

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.nn.losses import Agreement, Loss
from npsim.training.config import TrainConfig
from npsim.training.imitation import COMPANIONS, Imitation
from pretraining.corpus import Corpus

NO_PARTNER = -1
ALIKE, UNLIKE = 0, 1  # A text may have one partner of each kind.
# For an alike pair, the teacher's distance from 1 is multiplied by this. For an unlike pair, its
# cosine is. The teacher gives a text and its negation a cosine of 0.9.
CORRECTIONS = {
    "entailment": (ALIKE, 0.6),
    "coco yes": (ALIKE, 0.6),
    "wiki-auto yes": (ALIKE, 0.6),
    "disfl-qa yes": (ALIKE, 0.6),
    "paws yes": (ALIKE, 0.6),
    "contradiction": (UNLIKE, 0.7),
    "paws no": (UNLIKE, 0.7),
    "cannot no": (UNLIKE, 0.3),
    "negated": (UNLIKE, 0.3),
}
PARTNERED_SHARE = 0.2  # This share of each batch is drawn from the texts that have a partner.


class CorrectedImitation(Imitation):
    def __init__(
        self, corpus: Corpus, teacher: Floats, start: Floats, seed: int, threads: int
    ) -> None:
        super().__init__(corpus.texts, teacher, start, seed, threads)
        self.partner = np.full((self.size, 2), NO_PARTNER)
        self.factor = np.ones((self.size, 2), np.float32)
        for name, pairs in corpus.pairs.items():
            kind, factor = CORRECTIONS[name]
            self.partner[pairs[:, 0], kind] = pairs[:, 1]
            self.factor[pairs[:, 0], kind] = factor
        self.partnered = np.flatnonzero((self.partner != NO_PARTNER).any(axis=1))

    def loss(self, config: TrainConfig) -> Loss:
        return Agreement(focus=0.1, temperature=0.05, error_weight=25)

    def groups(self, chosen: Ints) -> Ints:
        """A text's partners take the places of its first two companions."""
        replaced = int(PARTNERED_SHARE * len(chosen))
        chosen = np.append(self.rng.choice(self.partnered, replaced), chosen[replaced:])
        groups = super().groups(chosen)
        partners = self.partner[chosen]
        groups[:, 1:3] = np.where(partners == NO_PARTNER, groups[:, 1:3], partners)
        return groups

    def targets(self, members: Ints) -> Floats:
        targets = super().targets(members)
        wanted, emphasis = targets[:, 0], targets[:, 1]
        firsts = np.arange(0, len(members), 1 + COMPANIONS)
        for kind in (ALIKE, UNLIKE):
            a = firsts[self.partner[members[firsts], kind] != NO_PARTNER]
            b = a + 1 + kind
            factor, cosine = self.factor[members[a], kind], wanted[a, b]
            corrected = 1 - factor * (1 - cosine) if kind == ALIKE else factor * cosine
            wanted[a, b] = wanted[b, a] = corrected
        # A pair that was lowered keeps its emphasis, or it would hardly be learned.
        np.maximum(emphasis, wanted, out=emphasis)
        return targets
