"""Vectors of co-occurrence counts, as Mitchell and Lapata made theirs.

An entry is P(context | word) / P(context), for the contexts within five words in one sentence.
Words count by their stems. A phrase's own vector, made in the same way, is its target unit.
"""

import gzip
import json
from typing import Any, NamedTuple

import numpy as np
import Stemmer
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from npsim.data.downloads import fetch, is_at_hand
from npsim.nn.arrays import Floats, Ints
from npsim.runtime.chunks import chunks
from npsim.text.tokenizers import WholeWords
from npsim.text.unicode import CURRENT
from npsim.text.vectors import Vectors
from npsim.text.words import WordNumbers

FILES = (
    "wikipedia.txt",
    "forum.txt",
    "dialogue.txt",
    "questions.txt",
    "nli.tsv",
    "paraphrases.tsv",
)
WINDOW = 5
SKIPPED, CONTEXTS = 100, 2000  # The very commonest words tell nothing, so they are no contexts.
COMMON_WORDS = 8000  # So many get a vector, beside the words that are asked for.


class Corpus(NamedTuple):
    stems: Ints  # (N,) each word's stem, by its number: the commonest is 0
    sentence: Ints  # (N,)
    spelt: list[str]  # each stem
    usual: list[str]  # the commonest word with each stem

    @classmethod
    def of(cls, sentences: list[str]) -> Corpus:
        numbers, words, parts, lengths = WordNumbers(), [""], [], []
        for chunk in chunks(sentences):
            new, found, _ = numbers.read(chunk, True, CURRENT)
            words += new.decode().split(" ")[1:]
            parts.append(found.values)
            lengths.append(found.lengths)
        spelt, stem_of = np.unique(np.array(stems_of(words), object), return_inverse=True)
        read = np.concatenate(parts)
        stems = stem_of[read]
        usual = {stem_of[word]: words[word] for word in np.argsort(np.bincount(read))}
        commonest = np.argsort(-np.bincount(stems, minlength=len(spelt)), kind="stable")
        sentence = np.arange(len(sentences)).repeat(np.concatenate(lengths))
        return cls(
            np.argsort(commonest)[stems],
            sentence,
            spelt[commonest].tolist(),
            [usual[k] for k in commonest],
        )

    def numbers(self, words: list[str]) -> Ints:
        """A word that the corpus lacks gets a number that no stem has."""
        number_of = {stem: number for number, stem in enumerate(self.spelt)}
        return np.array([number_of.get(stem, len(self.spelt)) for stem in stems_of(words)])

    def runs(self, length: int, count: int = 50_000) -> Any:
        """Some runs of common words within a sentence, leaving out the very commonest."""
        is_wanted = np.array([word.isalpha() for word in self.usual])
        is_wanted[:SKIPPED] = is_wanted[COMMON_WORDS:] = False
        places = sliding_window_view(np.flatnonzero(is_wanted[self.stems]), length)
        places = places[self.sentence[places[:, 0]] == self.sentence[places[:, -1]]]
        chosen = np.random.default_rng(0).integers(len(places), size=count)
        return np.array(self.usual[:COMMON_WORDS])[self.stems[places[chosen]]]

    def around(self, first: Ints, last: Ints, owners: Ints, count: int) -> Floats:
        """The vectors of `count` owners, each of which has some stretches from first to last."""
        counts = np.zeros((count, CONTEXTS))
        for distance in range(1, WINDOW + 1):
            for places in (first - distance, last + distance):
                inside = places.clip(0, len(self.stems) - 1)
                contexts = self.stems[inside] - SKIPPED
                is_near = (places == inside) & (self.sentence[inside] == self.sentence[first])
                is_near &= (contexts >= 0) & (contexts < CONTEXTS)
                entries = np.ones(is_near.sum()), (owners[is_near], contexts[is_near])
                counts += sparse.coo_array(entries, counts.shape).toarray()
        totals = np.bincount(self.stems, minlength=SKIPPED + CONTEXTS)[SKIPPED:][:CONTEXTS].clip(1)
        given_the_owner = counts / counts.sum(axis=1, keepdims=True).clip(1)
        return (given_the_owner / (totals / totals.sum())).astype(np.float32)

    def word_vectors(self, wanted: list[str]) -> Vectors:
        """Words with one stem share a vector."""
        common = [word for word in self.usual[SKIPPED:COMMON_WORDS] if word.isalpha()]
        words = list(dict.fromkeys(wanted + common))
        stems, row_of_word = np.unique(self.numbers(words), return_inverse=True)
        places = np.flatnonzero(np.isin(self.stems, stems))
        table = self.around(places, places, stems.searchsorted(self.stems[places]), len(stems))
        rows = np.vstack([np.zeros_like(table[:1]), table[row_of_word]])
        return Vectors("counts", WholeWords(json.dumps(words)), rows)

    def phrase_vectors(self, phrases: list[tuple[str, str]], most_between: int) -> Floats:
        """A phrase that never occurs has a zero vector."""
        base = len(self.spelt) + 1
        first_words, second_words = (
            self.numbers(list(side)) for side in zip(*phrases, strict=True)
        )
        keys, row_of_phrase = np.unique(first_words * base + second_words, return_inverse=True)
        starts = np.flatnonzero(np.isin(self.stems[: -1 - most_between], first_words))
        first = np.tile(starts, most_between + 1)
        last = first + np.arange(1, most_between + 2).repeat(len(starts))
        met = self.stems[first] * base + self.stems[last]
        occurs = np.isin(met, keys) & (self.sentence[first] == self.sentence[last])
        owners = keys.searchsorted(met[occurs])
        return self.around(first[occurs], last[occurs], owners, len(keys))[row_of_phrase]


def stems_of(words: list[str]) -> list[str]:
    return Stemmer.Stemmer("english").stemWords(words)


def has_corpus() -> bool:
    return all(is_at_hand(f"corpus/{name}.gz") for name in FILES)


def read_sentences() -> list[str]:
    contents = (gzip.decompress(fetch(f"corpus/{name}.gz").read_bytes()) for name in FILES)
    cells = (
        cell for content in contents for cell in content.decode().replace("\t", "\n").split("\n")
    )
    return list(dict.fromkeys(cells))
