"""The texts that a general model learns from, and the pairs on which its teacher is corrected.

NPSIM_DATA names a folder that holds `corpus/`.
"""

import gzip
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

# This many texts of each file are drawn at random.
PLAIN = {"wikipedia": 220_000, "forum": 130_000, "questions": 174_000, "dialogue": 70_000}
TATOEBA = 120_000
NEGATED = 60_000

_AUXILIARY = re.compile(
    r"\b(is|are|was|were|can|could|will|would|should|has|have|had|do|does|did) "
)
_NEGATION = re.compile(r"\b(not|no|never|nothing|nobody|cannot)\b|n't", re.IGNORECASE)


class Corpus(NamedTuple):
    texts: list[str]
    pairs: dict[str, np.ndarray]  # Each kind has an array of shape (P, 2), with places in `texts`.


def read_corpus() -> Corpus:
    rng = np.random.default_rng(0)
    texts = []
    for name, count in PLAIN.items():
        texts += _drawn(_lines(f"{name}.txt.gz"), count, rng)
    english = [row[0] for language in ("deu", "fra", "spa") for row in _rows(f"tatoeba/{language}")]
    texts += _drawn(english, TATOEBA, rng)

    pairs = defaultdict(list)
    for premise, hypothesis, label in _rows("nli"):
        if label != "neutral":
            pairs[label].append((premise, hypothesis))
    for a, b, label, source in _rows("paraphrases"):
        pairs[f"{source} {label}"].append((a, b))
    short = [text for text in texts if len(text) < 90 and "?" not in text]
    negatable = [text for text in short if _AUXILIARY.search(text) and not _NEGATION.search(text)]
    pairs["negated"] = [(text, _negated(text, rng)) for text in _drawn(negatable, NEGATED, rng)]

    texts += [text for some in pairs.values() for pair in some for text in pair]
    place = {text: k for k, text in enumerate(dict.fromkeys(texts))}
    numbered = {
        kind: np.array([(place[a], place[b]) for a, b in some]) for kind, some in pairs.items()
    }
    return Corpus(list(place), numbered)


def _negated(text: str, rng: np.random.Generator) -> str:
    auxiliary = _AUXILIARY.search(text)[1]
    contracted = {"can": "can't", "will": "won't"}.get(auxiliary, f"{auxiliary}n't")
    forms = [f"{auxiliary} not", contracted, f"{auxiliary} never"]
    return _AUXILIARY.sub(f"{rng.choice(forms, p=[0.5, 0.4, 0.1])} ", text, count=1)


def _lines(name: str) -> list[str]:
    with gzip.open(Path(os.environ["NPSIM_DATA"], "corpus", name), "rt", encoding="utf-8") as file:
        return file.read().rstrip("\n").split("\n")


def _rows(name: str) -> list[list[str]]:
    return [line.split("\t") for line in _lines(f"{name}.tsv.gz")[1:]]


def _drawn(texts: list[str], count: int, rng: np.random.Generator) -> list[str]:
    distinct = list(dict.fromkeys(texts))
    return [distinct[k] for k in rng.permutation(len(distinct))[:count]]
