"""The one rule by which two texts merge. `dedupe` applies it, and dev measures it."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

from npsim.model.builtin import untrained
from npsim.model.model import Model
from npsim.nn.arrays import Floats
from npsim.text.differences import ORDINARY, difference
from npsim.text.wording import PAUSES, Wording, read

SHARED_RUN = 12  # This many words in a row are form wording, even where no clause ends.
CONTEXT = 3  # This many words of such a run stay beside a difference.


class Verdict(NamedTuple):
    """A pair merges if `strength` reaches the threshold. Otherwise `reason()` says why not."""

    strength: float  # This is +inf for a harmless difference, and -inf for a grave one.
    reason: Callable[[], str]  # It takes time to find, and few pairs need it.


class Guard:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.plain = untrained(model.vectors)
        self.related = model.thresholds.related
        self.read = functools.lru_cache(2000)(read)

    def verdict(self, a: str, b: str, score: float, threshold: float) -> Verdict:
        """A pair that scores below `threshold` is only checked for being harmless."""
        found = difference(self.read(a), self.read(b))
        if found is None:
            return Verdict(math.inf, lambda: "")
        if score < threshold:
            return Verdict(score, found.reason)
        if found.reason() not in ORDINARY:
            return Verdict(-math.inf, found.reason)
        if self.model.vectors.tokenizer.unknown_among(found.only_a + found.only_b):
            return Verdict(-math.inf, lambda: "unknown words")
        own = _own_parts(found.a, found.b)
        if self.related and self.plain.score(*(own or (a, b))) < self.related:
            return Verdict(-math.inf, lambda: "other words")
        if own and (own_score := self.model.score(*own)) < score:
            return Verdict(own_score, lambda: "shared text")
        return Verdict(score, found.reason)

    def strengths(
        self, a: Sequence[str], b: Sequence[str], scores: Floats, lowest: float
    ) -> Floats:
        """Each pair's strength, which is exact for any threshold from `lowest` up."""
        pairs = zip(a, b, scores.tolist(), strict=True)
        return np.array([self.verdict(*pair, lowest).strength for pair in pairs])


def _own_parts(a: Wording, b: Wording) -> tuple[str, str] | None:
    """Each text without the clauses and long runs that they share. None if that is no help.

    A long footer would make any two texts score high.
    """
    clauses_a, clauses_b = _clauses(a), _clauses(b)
    shared = set(clauses_a) & set(clauses_b)
    own_a, own_b = _blanked(clauses_a, shared), _blanked(clauses_b, shared)
    for run in Indel.opcodes(a.words, b.words).as_matching_blocks():
        if run.size >= SHARED_RUN:
            starts_both = run.a == run.b == 0
            ends_both = run.a + run.size == len(own_a) and run.b + run.size == len(own_b)
            first = 0 if starts_both else CONTEXT
            last = run.size if ends_both else run.size - CONTEXT
            for at in range(first, last):
                own_a[run.a + at] = own_b[run.b + at] = ""  # A blank marks a shared word.
    nothing_is_shared = all(own_a)
    one_is_all_shared = not any(own_a) or not any(own_b)
    if nothing_is_shared or one_is_all_shared:
        return None
    return " ".join(filter(None, own_a)), " ".join(filter(None, own_b))


def _clauses(wording: Wording) -> list[tuple[str, ...]]:
    groups = itertools.groupby(wording.with_pauses, lambda word: word in PAUSES)
    return [tuple(words) for is_pause, words in groups if not is_pause]


def _blanked(clauses: list[tuple[str, ...]], shared: set[tuple[str, ...]]) -> list[str]:
    """A text's words, with a blank for each word of a shared clause."""
    return ["" if clause in shared else word for clause in clauses for word in clause]
