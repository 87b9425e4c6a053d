"""Changed copies of texts. The corpus has few near-copies, which show what a word is worth."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

# A word counts only if it does nothing but negate. `incorrect` would clash with `wrong`.
_NEGATION = re.compile(
    r"\b(not|no|never|none|nothing|nobody|nowhere|neither|without|cannot)\b|n['’]t\b"
    r"|\b(do|does|did|is|are|was|were|has|have|ca|wo|could|would|should)nt\b"
    r"|\bunable\b|\b(fail|refus)(e|s|es|ed|ing)? to\b|\b(stops|stopped) (?=\w+ing\b)",
    re.IGNORECASE,
)
_AUXILIARIES = "is|are|was|were|could|would|should|must|has|have|had|do|does|did"
# Each pattern has its negations. One that stands twice is drawn twice as often.
_NEGATIONS = {
    rf"\b({_AUXILIARIES}) ": [r"\1 not ", r"\1 not ", r"\1n't ", r"\1n't ", r"\1 never "],
    r"\b(is|are|can|will) ": [r"\1 not ", r"\1 not ", r"\1 no longer "],
    r"\bcan ": ["can't ", "cannot "],
    r"\bwill ": ["won't "],
    r"\bI can ": ["I am unable to ", "I'm unable to "],
    r"\b(can|could) (?!I |you |be )": ["is unable to ", "was unable to ", "failed to "],
    r"\b(is|are|was|were) (?=\w+ing )": ["stopped ", "has stopped "],
    r"\b([Hh]e|[Ss]he|[Ii]t|Tom|which) (\w{3,})s ": [r"\1 fails to \2 ", r"\1 refuses to \2 "],
    r"\b(I|[Ww]e|[Tt]hey|[Yy]ou) (?=(like|want|need|know|think|have|see|use) )": [r"\1 don't "],
    r"\b([Hh]e|[Ss]he|[Ii]t|Tom|that|who) (\w{3,})s ": [r"\1 doesn't \2 ", r"\1 never \2s "],
    r"\b(I|[Hh]e|[Ss]he|[Ww]e|[Tt]hey|Tom) (\w{3,})ed ": [r"\1 didn't \2 ", r"\1 never \2ed "],
    r"\b(is|are|was|has|have|had|\w+ed) (an?|some) ": [r"\1 no "],
    r"\bwith (?=an? )": ["without "],
    r"\b(always|often)\b": ["never"],
    r"^(Some|Every)(one|body)\b|^(He|She)\b": ["Nobody", "No one"],
    r"\b([Ss]ome|[Ee]very)thing\b": ["nothing"],
    r"\b([Aa]ll|[Ss]ome|[Mm]ost|[Bb]oth) of\b": ["none of", "neither of"],
}
_ROLE = re.compile(r"(?<=\b[Tt]he )[a-z]{3,}")
ENDINGS = 200  # For each word, so many of the phrases that follow it are remembered.


def negations_in(text: str) -> int:
    return len(_NEGATION.findall(text))


class Editor:
    """It borrows from other texts what follows a shared word, so that a copy still reads well.

    Each method gives the text itself if it finds nothing to change.
    """

    def __init__(self, texts: list[str], rng: np.random.Generator) -> None:
        self.rng = rng
        self.endings: dict[str, list[list[str]]] = defaultdict(list)
        for words in map(str.split, texts):
            for place, word in enumerate(words[:-1]):
                if len(self.endings[word]) < ENDINGS:
                    self.endings[word].append(words[place + 1 : place + 9])

    def negated(self, text: str) -> str:
        patterns = [pattern for pattern in _NEGATIONS if re.search(pattern, text)]
        if not patterns:
            return text
        pattern = self._any(patterns)
        return re.sub(pattern, self._any(_NEGATIONS[pattern]), text, count=1)

    def swapped(self, text: str) -> str:
        """The first two words that follow `the` change places."""
        roles = _ROLE.findall(text)
        if len(roles) < 2:
            return text
        reverse = iter([roles[1], roles[0]])
        return _ROLE.sub(lambda _: next(reverse), text, count=2)

    def reworded(self, text: str) -> str:
        words = text.split()
        for _ in range(self.rng.integers(1, 3)):
            edit = self._any([self._thinned, self._replaced, self._replaced, self._spliced])
            words = edit(words, self.rng.integers(len(words))) or words
        return " ".join(words)

    def _thinned(self, words: list[str], place: int) -> list[str]:
        return words[:place] + words[place + self.rng.integers(1, 2 + len(words) // 2) :]

    def _replaced(self, words: list[str], place: int) -> list[str]:
        count = self.rng.integers(1, 3)
        return words[: place + 1] + self._ending(words[place])[:count] + words[place + 1 + count :]

    def _spliced(self, words: list[str], place: int) -> list[str]:
        return words[: place + 1] + self._ending(words[place])

    def _ending(self, word: str) -> list[str]:
        return self._any(self.endings.get(word) or [[]])

    def _any(self, choices: list) -> Any:
        return choices[self.rng.integers(len(choices))]
