"""What each text should mean: a vector from the teacher, and a count of its negations."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from npsim.model.builtin import built_in
from npsim.nn.arrays import Floats, Ints
from npsim.training.teachers import read_by_teacher
from pretraining.corpus import Pair, drawn
from pretraining.edits import negations_in
from pretraining.teacher import minilm

# So much of each wanted cosine is the plain mean's, which is better on rare names and codes.
MEAN_SHARE = 0.1
UNTRANSLATED = 70_000


class Meanings(NamedTuple):
    texts: list[str]
    vectors: Floats  # The teacher's vector and the mean's stand side by side, with length 1.
    negations: Ints

    def extended(self, texts: list[str], vectors: Floats, negations: Ints) -> Meanings:
        all_vectors = np.vstack([self.vectors, vectors])
        return Meanings(self.texts + texts, all_vectors, np.append(self.negations, negations))


def english_meanings(texts: list[str], cache: Path) -> Meanings:
    teacher = read_by_teacher(texts, minilm, cache, chunk=2000)
    teacher *= (1 - MEAN_SHARE) ** 0.5
    vectors = np.hstack([teacher, MEAN_SHARE**0.5 * built_in("mean").encode(texts)])
    return Meanings(texts, vectors, np.array([negations_in(text) for text in texts]))


def other_languages(translations: list[Pair]) -> list[str]:
    return drawn((other for _, other in translations), UNTRANSLATED, np.random.default_rng(0))


def emoji() -> list[str]:
    blocks = [*range(0x2600, 0x27C0), *range(0x1F300, 0x1F700), *range(0x1F900, 0x1FA00)]
    signs = list(map(chr, blocks))
    rng = np.random.default_rng(0)
    return 3 * signs + [" ".join(pair) for pair in rng.choice(signs, (len(signs), 2))]


def with_means(english: Meanings, texts: list[str]) -> Meanings:
    """Texts that the teacher cannot read keep the mean's vector, so that they are not spoilt."""
    means = built_in("mean").encode(texts)
    no_teacher = np.zeros((len(texts), english.vectors.shape[1] - means.shape[1]), np.float32)
    return english.extended(texts, np.hstack([no_teacher, means]), np.zeros(len(texts), int))


def with_translations(english: Meanings, translations: list[Pair], cache: Path) -> Meanings:
    """A translation means what its English text does."""
    known = set(english.texts)
    missing = list(dict.fromkeys(text for text, _ in translations if text not in known))
    english = english.extended(*english_meanings(missing, cache))
    place = {text: k for k, text in enumerate(english.texts)}
    source = {other: place[text] for text, other in translations if other not in place}
    rows = list(source.values())
    return english.extended(list(source), english.vectors[rows], english.negations[rows])
