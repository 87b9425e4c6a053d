"""Read a text as the words, numbers and symbols that carry its meaning.

Case, spacing, sentence punctuation and fillers are left out. Any other character is kept.
"""

import functools
import hashlib
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from npsim.nn.arrays import Ints
from npsim.runtime.chunks import chunks
from npsim.text import english
from npsim.text.unicode import CURRENT
from npsim.text.words import split

PAUSE, STOP = " ,", " ."  # These end a clause and a sentence. No token holds a space.
PAUSES = {PAUSE, STOP}

# A run of plain words is most of any text, and taking it in one step is fast.
_PLAIN = r"(?: [a-zA-Z]++ (?: \  | $ | (?= [.,?!] (?:\ |$) ) ) )++"
_CODE = r"""
    (?<! [^\s(<\["'] ) (?! [\s(<\["'] )   # It starts after a space, a bracket or a quote.
    (?= [^\s(]{0,200}? (?:                # Before its end, it holds one of these:
          [/\\_@] [a-zA-Z]                #   var/log, user_id, @ann
        | ://                             #   a link
        | (?<![\d.]) \. [a-z]             #   example.org, .env
    ) )
    [!-~]* [a-zA-Z\d/=]                   # Punctuation at its end belongs to the sentence.
"""
_IDEOGRAPH = r"[\p{Han}\p{Hiragana}\p{Katakana}]"  # Each of these is a word by itself.
_LETTERS = rf"[[\p{{L}}\p{{M}}]--{_IDEOGRAPH}]++"
_NUMBER = r"(?: (?<![\w.]) [.,] )? \d+ (?: [.,:] \d+ )*"  # 12, 1,200.50, 10:30 or .5
# These are the uses of a punctuation mark in which it has a meaning.
_SYMBOL = r"""
      [:;] -? [()] (?!\w)                                  # :) and :(
    | (?<=\d) ['"] (?<! (?<!\S) ['"] [^'"]{0,200} . )      # 5", unless it closes a quotation
    | \( \p{Sc}? \d[\d.,]* \)                              # ($500), a negative amount
    | ! (?==)                                              # a != b
    | (?<![\w!?]) ! (?=[\w(])                              # !done
    | (?<!\p{L}) [-–] (?= \ ? [\d\p{Sc}] | \.\d )          # -5, -$5 and 3-4
    | (?<!\S) — (?=\d)                                     # —5
    | (?<= (?: \b[a-z] | \d ) \ ? ) - (?= \ ? [b-z] \b )   # x - y and 10 - x
    | (?<![\w-]) -+ (?=\w)                                 # -r and --force
    | (?<=\w) - (?![\w-])                                  # A-
"""
_KINDS = {  # The first kind that fits is taken.
    "plain": _PLAIN,
    "code": _CODE,
    "word": rf"{_IDEOGRAPH} | {_LETTERS} (?: ' {_LETTERS} )*",
    "number": _NUMBER,
    "symbol": _SYMBOL,
    "stop": r"\p{Sentence_Terminal} | \n",
    "pause": r"[,;،—] | (?<=\ ) -+ (?=\ )",
    "silent": r"[-–:¿¡\p{Quotation_Mark}]",
    "other": r"[^\s\p{Cc}]",
}
_TOKEN = regex.compile(
    "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()), regex.VERBOSE | regex.V1
)
_CASED_UNIT = regex.compile(r"m[A-ZΩ][A-Za-z]?")
_PATH = regex.compile(r"(?:^|\.\w+)(/.*)")
_BRACKETS = set("()[]")
# A text with an operator is taken for a formula.
_FORMULA = regex.compile(r"[\p{Sm}*^{]|\d ?[-/] ?[(\d]")


class Wording(NamedTuple):
    with_fillers: list[str]
    words: list[str]  # These are without fillers.
    with_pauses: list[str]  # These are the same words, with PAUSE and STOP among them.
    capitalised: dict[str, str]  # This has the spelling of each word that may be a name.


def read(text: str) -> Wording:
    text = CURRENT.normalize(text)
    spelt = _tokens(text)
    lowered = [_lowered(token) for token in spelt]
    has_case = not text.isupper()
    is_english = english.is_english(lowered)
    kept = []
    for at, word in enumerate(lowered):
        if word not in english.FILLERS:
            kept += english.spelt_out(word) if is_english else [word]
        elif word in ("a", "an") and not (is_english and _is_article(spelt, at, has_case)):
            kept.append(word)
    with_pauses = _with_plain_questions(kept)
    capitalised = {
        word.replace("'", ""): token
        for word, token in zip(lowered, spelt, strict=True)
        if token != word
    }
    return Wording(unpaused(lowered), unpaused(with_pauses), with_pauses, capitalised)


def _tokens(text: str) -> list[str]:
    tokens = []
    for found in _TOKEN.finditer(text):
        kind = found.lastgroup
        if kind == "plain":
            tokens += found[0].split()
        elif kind == "stop":
            tokens.append(STOP)
        elif kind == "pause":
            if _is_lone_negation(tokens):
                tokens.append(",")
            tokens.append(PAUSE)
        elif kind != "silent":
            tokens.append(found[0])
    if _BRACKETS.isdisjoint(tokens) or _FORMULA.search(text):
        return tokens  # In a formula, brackets have a meaning.
    return [token for token in tokens if token not in _BRACKETS]


def _is_lone_negation(tokens: list[str]) -> bool:
    """The comma of `No, refund it` or `Don't, stop` turns the meaning round."""
    opens_clause = len(tokens) == 1 or (len(tokens) > 1 and tokens[-2] in PAUSES)
    return opens_clause and english.spelt_out(tokens[-1].lower())[-1] in english.NEGATIONS


@functools.lru_cache(50_000)
def _lowered(token: str) -> str:
    """Letter case counts only in a path, and in a few units."""
    if path := _PATH.search(token):
        return token[: path.start(1)].lower() + path[1]
    is_unit = token in english.CASED_UNITS or _CASED_UNIT.fullmatch(token)
    return token if is_unit else CURRENT.lower(token)


def unpaused(words: list[str]) -> list[str]:
    return [word for word in words if word not in PAUSES]


def _is_article(spelt: list[str], at: int, has_case: bool) -> bool:
    """`a` is no mere article in `12a`, `plan a`, `take A to B` or `a few`."""
    before = spelt[at - 1] if at else STOP
    after = spelt[at + 1] if at + 1 < len(spelt) else STOP
    is_capital = has_case and spelt[at].isupper() and before != STOP
    follows_a_word = before in (PAUSE, STOP, ",") or before[0].isalpha()
    is_label = before.lower() in english.LABELS or not follows_a_word
    has_noun = after[0].isalpha() and after.lower() not in ("few", "little")
    return has_noun and not (is_capital or is_label)


def _with_plain_questions(words: list[str]) -> list[str]:
    """`How can I` becomes `how to`, and `why is it late` becomes `why it late`."""
    if english.QUESTION_WORDS.isdisjoint(words):
        return words
    plain: list[str] = []
    for is_pause, group in itertools.groupby(words, PAUSES.__contains__):
        sentence = list(group)
        if not is_pause and sentence[0] in english.QUESTION_WORDS:
            sentence = _with_plain_opening(sentence)
            for auxiliary in english.AUXILIARIES.intersection(sentence[:-1]):
                sentence.remove(auxiliary)
        plain += sentence
    return plain


def _with_plain_opening(sentence: list[str]) -> list[str]:
    for length in (4, 3, 2, 1):
        if opening := english.OPENINGS.get(tuple(sentence[:length])):
            return opening + sentence[length:]
    return sentence


# Harmless changes add, remove or replace these words, so a sketch leaves them out.
_LOOSE = english.FILLERS.union(english.AUXILIARIES, *english.OPENINGS, *english.OPENINGS.values())
_SKETCHED = regex.compile(r"\d+|[\p{L}']+")


def sketches(texts: Sequence[str]) -> Ints:
    """Four numbers for each text, which ignore the order of its words.  -> (N, 4)

    They stand for its letters, for its words' first two letters, for how its words end, and for
    their initials. Spacing keeps the first, inflection the second, and a typo the second or the
    third. Any mix of typos and inflection keeps the last, but so do many unrelated texts.
    """
    parts = [np.zeros((0, 4), np.int64)]
    for chunk in chunks(texts, 100_000):  # Each chunk sketches its words anew, so they are large.
        distinct, of_text, _ = split(chunk, lower=True)
        by_word = np.array([_sketch(word.decode()) for word in distinct], np.int64)
        parts.append(np.add.reduceat(by_word[of_text.values], of_text.starts[:-1]))
    return np.concatenate(parts)


def _sketch(word: str) -> tuple[int, int, int, int]:
    numbers = letters = beginnings = ends = initials = 0
    for found in _SKETCHED.findall(word):
        for part in english.spelt_out(found):
            if part.isdigit():
                numbers += _hashed(part)
            elif part not in _LOOSE:
                letters += sum(map(_hashed, part))
                beginnings += _hashed(f"<{part[:2]}")
                ends += _hashed(f"{part[:1]}{part[-2:]}>")
                initials += _hashed(part[:1])
    return numbers + letters, numbers + beginnings, numbers + ends, numbers + initials


@functools.lru_cache(50_000)
def _hashed(part: str) -> int:
    return int.from_bytes(hashlib.blake2b(part.encode(), digest_size=5).digest())
