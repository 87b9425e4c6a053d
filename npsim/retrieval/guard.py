"""Differences that a similarity score takes too lightly, and that hold back a merge."""

import itertools
import re
from collections import Counter
from typing import NamedTuple

from npsim.text.words import words_of

NUMBER_WORDS = {
    word: str(value)
    for value, word in enumerate(
        "zero - two three four five six seven eight nine ten eleven twelve thirteen fourteen "
        "fifteen sixteen seventeen eighteen nineteen twenty".split()
    )
    if word != "-"  # `one` is too often a pronoun
} | {
    word: word
    for word in "thirty forty fifty sixty seventy eighty ninety hundred thousand "
    "million billion once twice first second third half".split()
}
NEGATION = re.compile(
    r"\b(no|not|never|none|nobody|nothing|nowhere|neither|nor|without|cannot|unable|\w+n't"
    r"|(ca|do|does|did|wo|is|are|was|were|has|have|had|could|would|should)nt"
    r"|nicht|nichts|nie|kein\w*|ohne|pas|jamais|sans|nunca|non|não|niet|geen|не|нет)\b|[不没未无]"
)
# Their neighbours can change places without changing roles.
SYMMETRIC = {"and", "or", "&", "vs", "versus", ",", "/"}
FILLERS = {"a", "an", "the", ".", "?", "!", ";", ":", "(", ")", '"', "please"}
# A trained model is not believed where the cosine of the mean token vectors is below this. People
# label pairs that look alike, so on others a model may be sure and wrong.
RELATED_COSINE = 0.6


class Facts(NamedTuple):
    words: list[str]
    numbers: list[str]
    negations: int
    unknown: list[str]  # words without a vector all look alike to a model


def facts(text: str, words: list[str], unknown: list[str]) -> Facts:
    """`words` are the text's, in lower case."""
    spelt = " ".join(NUMBER_WORDS.get(word, word) for word in words)
    numbers = re.findall(r"(?:(?<!\w)-)?\d+(?:[.,:]\d+)*", spelt) + re.findall(
        r"(?<!\S)\.\d+", text
    )
    if not spelt.isascii():  # Chinese and Japanese have no spaces, so a character is a word
        words = re.findall(r"[\u3040-\u9fff]|[^ \u3040-\u9fff]+", " ".join(words))
    numbers += [word for word in words if NUMBER_WORDS.get(word) == word]
    return Facts(
        words, numbers, len(NEGATION.findall(spelt)), sorted(word.lower() for word in unknown)
    )


def held_back(a: Facts, b: Facts) -> str | None:
    """Why two texts should stay apart however high they score, if they should."""
    if a.numbers != b.numbers:
        return "numbers"
    if a.negations != b.negations:
        return "negation"
    if a.unknown != b.unknown:
        return "unknown words"
    return "roles" if _roles_swapped(a.words, b.words) else None


def guarded(a: list[str], b: list[str]) -> list[bool]:
    """Which of some pairs would be held back."""
    sides = (
        [facts(text, words, []) for text, words in zip(texts, words_of(texts), strict=True)]
        for texts in (a, b)
    )
    return [bool(reason) for reason in map(held_back, *sides)]


def _roles_swapped(a: list[str], b: list[str]) -> bool:
    """Two words trade places, or three shared words come in reverse order: x to y, y to x.

    Moving a whole clause does neither.
    """
    a, b = ([word for word in words if word not in FILLERS] for words in (a, b))
    if len(a) == len(b):
        moved = [k for k in range(len(a)) if a[k] != b[k]]
        if len(moved) == 2 and [a[k] for k in moved] == [b[k] for k in moved[::-1]]:
            between = a[moved[0] + 1 : moved[1]]
            return not (between and SYMMETRIC.issuperset(between))
    in_a, in_b = Counter(a), Counter(b)
    place = {word: k for k, word in enumerate(b) if in_a[word] == in_b[word] == 1}
    order = [place[word] for word in a if word in place and word not in SYMMETRIC]
    highest_before = itertools.accumulate(order, max)
    lowest_after = list(itertools.accumulate(order[::-1], min))[::-1]
    return any(
        high > k > low for high, k, low in zip(highest_before, order, lowest_after, strict=True)
    )


def differing_words(kept: list[str], duplicate: list[str]) -> str:
    """`[only in the kept row] -> [only in this one]`, or nothing if the words are the same."""
    sides = [
        " ".join((Counter(one) - Counter(other)).elements())
        for one, other in ((kept, duplicate), (duplicate, kept))
    ]
    return "[{}] -> [{}]".format(*sides) if any(sides) else ""
