"""Account for every difference between two texts, and name what is left over."""

import itertools
from collections import Counter
from typing import NamedTuple

from npsim.text import english
from npsim.text.wording import PAUSE, PAUSES, STOP, Wording, unpaused

# Only these two kinds of difference may be left to a score.
ORDINARY = ("words", "order")
MOST_VARIANTS = 100  # With more differing words than this, no typos are looked for.
MOVABLE_CLAUSES = 3  # Among more, a clause could come to depend on another one.


class Difference(NamedTuple):
    """What is left of two texts' differences once the harmless ones are gone."""

    a: Wording
    b: Wording
    only_a: list[str]
    only_b: list[str]

    def reason(self) -> str:
        """The gravest kind of difference that is left."""
        a, b, only_a, only_b = self
        if list(filter(_is_number, a.words)) != list(filter(_is_number, b.words)):
            return "numbers"
        if _negations_differ(a.words, b.words, only_a, only_b):
            return "negation"
        kinds = _kinds(a, set(only_a)) | _kinds(b, set(only_b))
        for kind in ("units", "codes"):
            if kind in kinds:
                return kind
        if list(filter(_is_symbol, a.words)) != list(filter(_is_symbol, b.words)):
            return "symbols"
        is_passive = {*only_a, *only_b} - {"is", "was"} == {"by"}
        if is_passive or _have_traded_places(a.words, b.words) or _has_reversal(a.words, b.words):
            return "roles"
        return "words" if only_a or only_b else "order"


def difference(a: Wording, b: Wording) -> Difference | None:
    """None if all that differs is harmless."""
    if a.with_fillers == b.with_fillers or (a.words and a.words == b.words):
        return None
    if not (a.words and b.words):
        return Difference(a, b, a.with_fillers, b.with_fillers)
    if "".join(a.words) == "".join(b.words) and _landmarks(a) == _landmarks(b):
        return None
    a, b = _joined(a, set(b.words)), _joined(b, set(a.words))
    only_a, only_b = left_over(a.words, b.words), left_over(b.words, a.words)
    if variants := _variants(a, b, only_a, only_b):
        a, b = _respelt(a, variants), _respelt(b, variants)
        only_a, only_b = left_over(a.words, b.words), left_over(b.words, a.words)
    if not (only_a or only_b) and _is_in_order(a, b):
        return None
    return Difference(a, b, only_a, only_b)


def left_over(words: list[str], others: list[str]) -> list[str]:
    """The words that `others` lack, or have less often."""
    unmatched: dict[str, int] = {}
    for word in others:
        unmatched[word] = unmatched.get(word, 0) + 1
    left = []
    for word in words:
        if unmatched.get(word):
            unmatched[word] -= 1
        else:
            left.append(word)
    return left


def _landmarks(wording: Wording) -> list[str]:
    """The words that a change of spacing must leave whole: `1 2` is not `12`."""
    return [word for word in wording.words if _is_number(word) or word in english.NEGATIONS]


def _joined(wording: Wording, others: set[str]) -> Wording:
    """Write `log in` as one word if the other text does."""
    if others.isdisjoint(map(str.__add__, wording.words, wording.words[1:], strict=False)):
        return wording
    parts: list[str] = []
    for word in wording.with_pauses:
        whole = parts[-1] + word if parts else ""
        if whole in others and whole.isalpha() and english.NEGATIONS.isdisjoint((whole, parts[-1])):
            parts[-1] = whole
        else:
            parts.append(word)
    return _with_words(wording, parts)


def _respelt(wording: Wording, spellings: dict[str, str]) -> Wording:
    return _with_words(wording, [spellings.get(word, word) for word in wording.with_pauses])


def _with_words(wording: Wording, with_pauses: list[str]) -> Wording:
    if with_pauses == wording.with_pauses:
        return wording
    return wording._replace(words=unpaused(with_pauses), with_pauses=with_pauses)


def _variants(a: Wording, b: Wording, only_a: list[str], only_b: list[str]) -> dict[str, str]:
    """For each word that is an inflection or a typo of a word in the other text, one spelling."""
    if len(only_a) + len(only_b) > MOST_VARIANTS:
        return {}
    variants = {}
    for first, second in itertools.product(only_a, only_b):
        if first[0] == second[0] and _is_variant(first, second, a, b):
            variants[second] = first
    return variants


def _is_variant(first: str, second: str, a: Wording, b: Wording) -> bool:
    if not (first + second).isalpha() or {first, second} & english.NEGATIONS:
        return False
    if english.is_inflection(first, second):
        if _is_noun_in_ing(first, a) or _is_noun_in_ing(second, b):
            return False
    elif not english.is_typo(first, second):
        return False
    others = (word for word in a.words if word != first)
    return not _is_name(first, second, a, b) and english.is_english(others)


def _is_noun_in_ing(word: str, wording: Wording) -> bool:
    pairs = itertools.pairwise(wording.with_fillers if word.endswith("ing") else [])
    return any(after == word and before in english.DETERMINERS for before, after in pairs)


def _is_name(first: str, second: str, a: Wording, b: Wording) -> bool:
    """Whether two spellings may be those of two names, as `Wood` and `Woods` are."""
    if english.is_known_name(first) or english.is_known_name(second):
        return True
    capitalised = [a.capitalised.get(first, ""), b.capitalised.get(second, "")]
    if all(capitalised):
        if not _merely_opens_a_sentence(first, a):
            return True
    elif not any(map(str.istitle, capitalised)):
        return False  # One is in lower case, and the other is too, or is all in capitals.
    # The capital may be an accident of place or style, so only an unusual word counts as a name.
    return not (english.is_everyday(first) or english.is_everyday(second))


def _merely_opens_a_sentence(word: str, wording: Wording) -> bool:
    """`Orders` does in `Orders are late`. `Wood` does not in `Mr. Wood` or in `Wood Street`."""
    padded = [STOP, STOP, *wording.with_pauses, STOP]
    at = padded.index(word)
    opens_sentence = padded[at - 1] == STOP
    stands_alone = padded[at + 1] == STOP
    beside_a_capital = (
        padded[at - 2] in wording.capitalised or padded[at + 1] in wording.capitalised
    )
    return opens_sentence and not stands_alone and not beside_a_capital


def _is_in_order(a: Wording, b: Wording) -> bool:
    """A few clauses may come in any order. Among more, one stretch of them may have moved."""
    if a.words == b.words:
        return True
    if _have_traded_places(a.words, b.words):
        return False
    clauses_a, clauses_b = _clauses(a), _clauses(b)
    if sorted(clauses_a) != sorted(clauses_b):
        return False
    moved = [at for at, clause in enumerate(clauses_a) if clause != clauses_b[at]]
    if len(clauses_a) <= MOVABLE_CLAUSES or not moved:
        return True
    stretch_a = "\n".join(["", *clauses_a[moved[0] : moved[-1] + 1]])
    stretch_b = "\n".join(["", *clauses_b[moved[0] : moved[-1] + 1]])
    return stretch_b in stretch_a + stretch_a  # This holds if one is the other, rotated.


def _clauses(wording: Wording) -> list[str]:
    """A lone word, a name or a number is no clause, so it stays with its neighbour."""
    pieces: list[list[str]] = [[]]
    for word in wording.with_pauses:
        if word in PAUSES or word in english.CLAUSE_OPENERS:
            pieces.append([])
        if word not in (PAUSE, STOP, "and"):
            pieces[-1].append(word)
    clauses: list[list[str]] = [[]]
    has_started = False
    for piece in pieces:
        stands_alone = _can_stand_alone(wording, piece)
        if stands_alone and has_started:
            clauses.append([])
        clauses[-1] += piece
        has_started |= stands_alone
    return [" ".join(clause) for clause in clauses]


def _can_stand_alone(wording: Wording, words: list[str]) -> bool:
    spelt = [word for word in words if word[0].isalpha() and word not in english.CLAUSE_OPENERS]
    return len(spelt) > 1 and any(word not in wording.capitalised for word in spelt)


def _is_number(word: str) -> bool:
    return word[-1].isnumeric() or word in english.NUMBER_WORDS


def _is_symbol(word: str) -> bool:
    return not word[-1].isalnum() and not word[0].isalnum()


def _kinds(wording: Wording, words: set[str]) -> set[str]:
    pairs = itertools.pairwise([STOP, *wording.words])
    kinds = {_kind(word, before, wording) for before, word in pairs if word in words}
    has_unit = any({word, word.removesuffix("s")} & english.UNITS for word in words)
    if has_unit and any(word == "one" or _is_number(word) for word in wording.words):
        kinds.add("units")
    return kinds


def _kind(word: str, before: str, wording: Wording) -> str:
    if _is_symbol(word):
        return "symbols"
    if _is_number(before) and word not in english.dictionary():
        return "units"
    is_letter = len(word) == 1 and "a" <= word <= "z" and word != "i"
    is_capitals = len(word) > 1 and wording.capitalised.get(word, "").isupper()
    if is_letter or (word.isascii() and not word.isalnum()):
        return "codes"
    return (
        "codes" if is_capitals and (len(word) < 5 or word not in english.dictionary()) else "words"
    )


def _negations_differ(a: list[str], b: list[str], only_a: list[str], only_b: list[str]) -> bool:
    negated_a, negated_b = _negated(a), _negated(b)
    if len(negated_a) != len(negated_b):
        return True
    shared = set(a) & set(b)
    if any(x != y and {*x, *y} <= shared for x, y in zip(negated_a, negated_b, strict=True)):
        return True  # The negation has moved to another word.
    return _has_opposite(set(only_a), only_b) or _has_opposite(set(only_b), only_a)


def _negated(words: list[str]) -> list[list[str]]:
    """The two words that follow each negation."""
    return [words[at + 1 : at + 3] for at, word in enumerate(words) if word in english.NEGATIONS]


def _has_opposite(words: set[str], others: list[str]) -> bool:
    """One of the others is one of the words with a prefix such as `un`."""
    return any(
        other.removesuffix(word) in english.NEGATING_PREFIXES
        for other in others
        for word in words.intersection((other[1:], other[2:], other[3:], other[4:]))
        if len(word) > 3
    )


def _have_traded_places(a: list[str], b: list[str]) -> bool:
    """Two words have, with more than `and` between them, and nothing else has changed."""
    moved = [at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y]
    if len(a) != len(b) or len(moved) != 2:
        return False
    first, second = moved
    between = a[first + 1 : second]
    is_list = bool(between) and english.SYMMETRIC.issuperset(between)
    return (a[first], a[second]) == (b[second], b[first]) and not is_list


def _has_reversal(a: list[str], b: list[str]) -> bool:
    """Three shared words come in reverse order, as in `x to y` and `y to x`."""
    in_a, in_b = Counter(a), Counter(b)
    place = {word: at for at, word in enumerate(b) if in_a[word] == in_b[word] == 1}
    order = [place[word] for word in a if word in place and word not in english.SYMMETRIC]
    highest_before = itertools.accumulate(order, max)
    lowest_after = reversed(list(itertools.accumulate(reversed(order), min)))
    triples = zip(highest_before, order, lowest_after, strict=True)
    return any(high > middle > low for high, middle, low in triples)
