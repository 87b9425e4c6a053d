"""Real texts, none repeated. WordNet comes from NPSIM_WORDNET or Debian's wordnet-base."""

import functools
import os
from pathlib import Path

import numpy as np

from npsim.data.benchmarks import BENCHMARKS, SPLITS, load_pairs
from npsim.data.downloads import fetch
from npsim.tables.layout import Layout
from npsim.tables.pairs import read_pairs
from npsim.text.lexicons import DEBIAN_WORDNET


def shuffled(texts):
    texts = list(dict.fromkeys(text for text in map(str.strip, texts) if text))
    return [texts[k] for k in np.random.default_rng(0).permutation(len(texts))]


@functools.cache
def glosses():
    """About 180,000 definitions and example sentences."""
    folder = Path(os.environ.get("NPSIM_WORDNET", DEBIAN_WORDNET))
    lines = [
        line for path in sorted(folder.glob("data.*")) for line in path.read_text().split("\n")
    ]
    return shuffled(
        part.strip(' "') for line in lines for part in line.partition(" | ")[2].split(";")
    )


def benchmark_sentences():
    """Every English sentence of the benchmarks, many of them near-copies."""
    return texts_of([load_pairs(name, split) for name in BENCHMARKS for split in SPLITS] + quora())


def sentences():
    return shuffled(glosses() + benchmark_sentences())


def long_texts(words=150):
    """The glosses run together, to about 200 tokens a text."""
    run = " ".join(glosses()).split()
    return [" ".join(run[k : k + words]) for k in range(0, len(run) - words, words)]


def many_texts(count):
    """More distinct short texts than WordNet has: one gloss's start with another's end."""
    words, rng, texts = [text.split() for text in glosses()], np.random.default_rng(0), {}
    while len(texts) < count:
        for a, b in rng.integers(len(words), size=(count - len(texts), 2)).tolist():
            texts[" ".join(words[a][:6] + words[b][-6:])] = None
    return list(texts)


def translated(language):
    """STS-B in German (de) or Chinese (zh). -> train, dev, test"""
    return [
        read_pairs(fetch(f"stsb-multi-mt/stsb-{language}-{split}.csv"), Layout())
        for split in ("train", "dev", "test")
    ]


def quora():
    """-> train, dev, test"""
    pairs = read_pairs(fetch("quora/mini_quora_duplicate_questions.tsv"), Layout())
    return [pairs.take(part) for part in (slice(7000), slice(7000, 8000), slice(8000, None))]


def texts_of(splits):
    return shuffled(text for pairs in splits for text in pairs.texts())
