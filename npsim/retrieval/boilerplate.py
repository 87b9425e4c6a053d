"""Find what is a text's own, apart from the footers and form wording that many texts share."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from npsim.nn.arrays import Ints
from npsim.text.words import MARKS, Words, split

FEWEST_TEXTS = 5
# A run of this many words is boilerplate once it stands in FEWEST_TEXTS and in this share of all.
RUNS = {3: 0.2, 4: 0.05, 8: 0.0}
PLEASANTRIES = {*MARKS, *"- -- hi hello hey dear please pls thanks thank you regards".split()}
CHUNK = 20_000


def own_words(texts: Sequence[str]) -> dict[int, str]:
    """By row, each of some distinct texts that holds boilerplate, without it.

    A word goes if it is shared three times as widely as the text's rarest word. So a complaint
    that many people make in the same words stays whole, but loses the footer beneath it.
    """
    hashed = [
        (words, np.array(list(map(zlib.crc32, words.distinct)), np.int64))
        for words in _chunks(texts)
    ]
    common = {}
    for size, share in RUNS.items():
        runs = np.sort(
            np.concatenate([np.zeros(0, np.int64), *(_runs(*chunk, size)[0] for chunk in hashed)])
        )
        fewest = max(FEWEST_TEXTS, int(share * len(texts)))
        values = np.unique(
            runs[fewest - 1 :][runs[fewest - 1 :] == runs[: max(0, len(runs) - fewest + 1)]]
        )
        if len(values):
            common[size] = values, runs.searchsorted(values, "right") - runs.searchsorted(values)

    own = {}
    for number, (words, hashes) in enumerate(hashed if common else []):
        spelt = np.array([word.decode() for word in words.distinct], object)
        polite, mark = (
            np.array([word in kind for word in spelt])[words.of_text.values]
            for kind in (PLEASANTRIES, set(MARKS))
        )
        spread = _spread(words, hashes, common, mark)
        starts, lengths = words.of_text.starts, words.of_text.lengths
        rarest = np.minimum.reduceat(np.where(polite, 2**40, spread), starts[:-1]).repeat(lengths)
        shared = spread >= np.maximum(FEWEST_TEXTS, 3 * rarest)
        for row in np.flatnonzero(np.logical_or.reduceat(shared, starts[:-1])).tolist():
            span = slice(starts[row], starts[row + 1])
            own[number * CHUNK + row] = " ".join(spelt[words.of_text.values[span][~shared[span]]])
    return own


def _spread(words: Words, hashes: Ints, common: dict[int, tuple[Ints, Ints]], mark: Ints) -> Ints:
    """How many texts share each word, as a part of a common run."""
    found = []
    for size, (values, counts) in common.items():
        runs, firsts = _runs(words, hashes, size)
        known = np.isin(runs, values) & ~mark[firsts]  # the full stop before a footer is not of it
        found.append(
            (firsts[known, None] + np.arange(size), counts[values.searchsorted(runs[known])])
        )
    widest, spread = np.ones((2, len(mark)), np.int64)
    for places, counts in found:
        np.maximum.at(widest, places.ravel(), counts.repeat(places.shape[1]))
    for places, counts in found:
        # A last word that several texts happen to share makes a common run with the footer too.
        whole = 1.5 * counts >= widest[places].max(axis=1)
        np.maximum.at(spread, places[whole].ravel(), counts[whole].repeat(places.shape[1]))
    return spread


def _chunks(texts: Sequence[str]) -> Iterator[Words]:
    return (
        split(texts[first : first + CHUNK], lower=True) for first in range(0, len(texts), CHUNK)
    )


def _runs(words: Words, hashes: Ints, size: int) -> tuple[Ints, Ints]:
    """A hash of each run of `size` words within one text, and where each run starts."""
    values, starts = hashes[words.of_text.values], words.of_text.starts
    count = max(0, len(values) - size + 1)
    runs = np.zeros(count, np.int64)
    for offset in range(size):
        runs = runs * 6364136223846793005 + values[offset : offset + count]
    ends = starts[1:].repeat(words.of_text.lengths)[:count]
    firsts = np.flatnonzero(np.arange(count) + size <= ends)
    return runs[firsts], firsts
