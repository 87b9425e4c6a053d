"""The texts that the built-in models learn from. NPSIM_DATA names a folder that holds `corpus/`."""

import functools
import gzip
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pretraining.edits import Editor

# This many texts of each file are drawn at random.
PLAIN = {"wikipedia": 260_000, "forum": 130_000, "questions": 174_000, "dialogue": 70_000}
TATOEBA = 120_000
REWORDED, NEGATED, SWAPPED = 200_000, 80_000, 8_000
LONGEST_EDITED = 120  # In a longer text, a changed word hardly moves the teacher's vector.
LANGUAGES = ("deu", "fra", "spa", "ita", "por", "nld", "pol", "rus", "tur", "cmn", "jpn")
DEV_TRANSLATIONS = 1000  # So many English texts of each language's file are never trained on.

Pair = tuple[str, str]


class Corpus(NamedTuple):
    texts: list[str]  # These are English, and distinct.
    alike: list[Pair]  # People took these pairs to agree,
    unlike: list[Pair]  # and these to differ in meaning.


def english_corpus() -> Corpus:
    rng = np.random.default_rng(0)
    texts = []
    for name, count in PLAIN.items():
        texts += drawn(_lines(f"{name}.txt.gz"), count, rng)
    texts += drawn((english for english, _ in translations()), TATOEBA, rng)

    pairs = defaultdict(list)
    for premise, hypothesis, label in _rows("nli"):
        pairs[label].append((premise, hypothesis))
    for a, b, label, source in _rows("paraphrases"):
        if source == "cannot":  # Its negations are learned by rule, and its other pairs are noisy.
            texts += [a, b]
        else:
            pairs[label].append((a, b))
    alike, unlike = pairs["entailment"] + pairs["yes"], pairs["contradiction"] + pairs["no"]
    texts += itertools.chain(*alike, *unlike)

    short = drawn((text for text in texts if len(text) <= LONGEST_EDITED), len(texts), rng)
    editor = Editor(short[:400_000], rng)
    unlike += _copies(short, editor.swapped, SWAPPED)
    copies = _copies(short, editor.reworded, REWORDED)
    copies += _copies(short[::-1], editor.negated, NEGATED)
    texts += itertools.chain(*unlike, *copies)
    return Corpus(list(dict.fromkeys(texts)), alike, unlike)


def _copies(texts: list[str], edit: Callable[[str], str], count: int) -> list[Pair]:
    changed = ((text, copy) for text in texts if (copy := edit(text)) != text)
    return list(itertools.islice(changed, count))


def translations() -> list[Pair]:
    """English texts with their translations, in all languages, and without the dev texts."""
    held = {english for language in LANGUAGES for english, _ in dev_translations(language)}
    rows = (row for language in LANGUAGES for row in _rows(f"tatoeba/{language}"))
    return [(english, other) for english, other in rows if english not in held]


@functools.cache
def dev_translations(language: str) -> list[Pair]:
    translated = dict(_rows(f"tatoeba/{language}"))
    held = drawn(translated, DEV_TRANSLATIONS, np.random.default_rng(0))
    return [(english, translated[english]) for english in held]


def drawn(texts: Iterable[str], count: int, rng: np.random.Generator) -> list[str]:
    distinct = list(dict.fromkeys(texts))
    return [distinct[k] for k in rng.permutation(len(distinct))[:count]]


def _lines(name: str) -> list[str]:
    with gzip.open(Path(os.environ["NPSIM_DATA"], "corpus", name), "rt", encoding="utf-8") as file:
        return file.read().rstrip("\n").split("\n")


def _rows(name: str) -> list[list[str]]:
    return [line.split("\t") for line in _lines(f"{name}.tsv.gz")[1:]]
