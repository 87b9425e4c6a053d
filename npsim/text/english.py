"""What npsim knows about English: its own word lists, a dictionary and a stemmer."""

import functools
import gzip
import importlib.util
import json
import math
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from string import ascii_lowercase

import regex
import Stemmer
from rapidfuzz.distance import OSA

from npsim.text.vectors import default_vectors

_LISTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))

FILLERS = set(_LISTS["fillers"].split())
STOP_WORDS = FILLERS | set(_LISTS["stop_words"].split())
QUESTION_WORDS = set(_LISTS["question_words"].split())
AUXILIARIES = set(_LISTS["auxiliaries"].split())
LABELS = set(_LISTS["labels"].split())
DETERMINERS = set(_LISTS["determiners"].split())
CLAUSE_OPENERS = set(_LISTS["clause_openers"].split())
SYMMETRIC = set(_LISTS["symmetric"].split())
NEGATIONS = set(_LISTS["negations"].split())
NEGATING_PREFIXES = _LISTS["negating_prefixes"].split()
NUMBER_WORDS = set(_LISTS["number_words"].split())
UNITS = set(_LISTS["units"].split())
CASED_UNITS = set(_LISTS["cased_units"].split())
_SPELLINGS = {word: plain.split() for plain, words in _LISTS["spellings"].items() for word in words}
OPENINGS = {
    tuple(opening.split()): plain.split()
    for plain, openings in _LISTS["openings"].items()
    for opening in openings
}

SHORTEST_MISSPELT = 5  # Among shorter words, a slip too often gives a name or an abbreviation.
_ENDING = regex.compile(r"(?:e?s|ies|ied|ed|ing|e|y)?")


@functools.cache
def dictionary() -> frozenset[str]:
    """pyspellchecker's English words. Its own class would take several times as long to load."""
    package = importlib.util.find_spec("spellchecker")
    assert package is not None and package.origin is not None
    packed = Path(package.origin).with_name("resources") / "en.json.gz"
    return frozenset(json.loads(gzip.decompress(packed.read_bytes())))


def may_be_misspelt(word: str) -> bool:
    return word.isalpha() and SHORTEST_MISSPELT < len(word) < 30 and word not in dictionary()


def slips(word: str) -> Iterator[str]:
    """All that one slip after the first letter makes of a word, the likeliest slips first."""
    cuts = [(word[:at], word[at:]) for at in range(1, len(word) + 1)]
    yield from (start + end[1::-1] + end[2:] for start, end in cuts)
    yield from (start + end[1:] for start, end in cuts)
    for skipped in (0, 1):  # A letter is put in, or put in place of another.
        yield from (start + new + end[skipped:] for start, end in cuts for new in ascii_lowercase)


def spelt_out(word: str) -> list[str]:
    """A word in its plain spelling, which may be several words: `isn't` gives `is` and `not`."""
    if word in _SPELLINGS:
        return _SPELLINGS[word]
    if "'" in word[1:]:
        for ending, plain in _LISTS["contractions"].items():
            if word.endswith(ending) and word != ending:
                first = word.removesuffix(ending)
                return [*_SPELLINGS.get(first, [first]), plain]
    return [word.replace("'", "") or word]


def is_english(words: Iterable[str]) -> bool:
    """Two in five of the words are, which allows for typos. The shortest do not count."""
    spelt = {word for word in words if len(word) > 2 and word.isalpha()}
    return len(dictionary() & spelt) >= 0.4 * len(spelt)


def _rank(spelling: str) -> float:
    """The default tokeniser lists its words by how common they are, and it knows their case."""
    return _vocabulary().get(f"▁{spelling}", math.inf)


@functools.cache
def _vocabulary() -> dict[str, int]:
    return default_vectors().tokenizer.vocabulary()


def is_everyday(word: str) -> bool:
    """It is common, and more so in lower case."""
    return _rank(word) < _rank(word.capitalize())


def is_known_name(word: str) -> bool:
    return _rank(word.capitalize()) < _rank(word)


def is_inflection(a: str, b: str) -> bool:
    """Two forms of one word. `charged` and `charging` are not: they give it opposite roles."""
    if a[:2] != b[:2]:
        return False
    stemmer = Stemmer.Stemmer("english", 0)
    if stemmer.stemWord(a) != stemmer.stemWord(b):
        return False
    if (a.endswith("ed") and b.endswith("ing")) or (a.endswith("ing") and b.endswith("ed")):
        return False
    return bool(_roots(a) & _roots(b)) and a in dictionary() and b in dictionary()


def _roots(word: str) -> set[str]:
    """What may be left of a word without a regular ending, and without a doubled last letter."""
    roots = {word[:k] for k in range(2, len(word) + 1) if _ENDING.fullmatch(word, k)}
    return roots | {root[:-1] for root in roots if root != word and root[-1] == root[-2]}


def is_typo(a: str, b: str) -> bool:
    """One slip, not in the first letter, turns a word into something that is no word."""
    if a[0] != b[0] or max(len(a), len(b)) < SHORTEST_MISSPELT:
        return False
    return OSA.distance(a, b, score_cutoff=1) == 1 and (a in dictionary()) != (b in dictionary())
