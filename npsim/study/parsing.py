"""Semantic parsing as translation: from GeoQuery's questions to their Prolog forms.

600 questions cannot teach the model every place. So a name is swapped for a token such as <state0>
in both the question and the form, and is put back afterwards (Dong and Lapata 2016).
"""

import functools
import re
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from npsim.data.downloads import fetch
from npsim.study.translation.beam import beam_search
from npsim.study.translation.fitting import Recipe, fit
from npsim.study.translation.translator import as_pairs

RECIPE = Recipe(width=96, layers=2, epochs=80, batch_size=16, lr=0.006, table_lr=0.02, dropout=0.45)
BEAM = 5
_TOKEN = re.compile(r"'[^']*'|\w+\(?|\\\+|\S")
_CONSTANT = re.compile(r"(\w+)id\('?([\w .]+)")


class Question(NamedTuple):
    text: str
    form: str

    @property
    def tokens(self) -> list[str]:
        return _TOKEN.findall(self.form)


def read(split: str) -> list[Question]:
    lines = fetch(f"geoquery/{split}.txt").read_text("utf-8")
    found = re.findall(r"parse\(\[(.*?)\], *(.*)\)\.", lines)
    return [
        Question(" ".join(words.split(",")[:-1]).replace("'", ""), form) for words, form in found
    ]


class Names:
    """The places that the training questions name, each with its commonest kind."""

    def __init__(self, train: list[Question]) -> None:
        kinds: dict[str, Counter[str]] = defaultdict(Counter)
        for question in train:
            for kind, name in _CONSTANT.findall(question.form):
                if kind != "country":
                    kinds[name][kind] += 1
        self.kind_of = {name: counts.most_common(1)[0][0] for name, counts in kinds.items()}
        self.known = re.compile(rf"\b({'|'.join(sorted(kinds, key=len, reverse=True))})\b")

    def hidden(self, text: str) -> tuple[list[str], dict[str, str]]:
        """-> the question's words, and the token that stands for each of its names"""
        tokens: dict[str, str] = {}

        def hide(found: re.Match[str]) -> str:
            constant = f"'{found[0]}'" if " " in found[0] else found[0]
            return tokens.setdefault(constant, f"<{self.kind_of[found[0]]}{len(tokens)}>")

        return self.known.sub(hide, text).split(), tokens


def _is_sound(tokens: list[str], names: set[str]) -> bool:
    """Its brackets close, and it has the question's names and no others."""
    form = "".join(tokens)
    has_names = names == {token for token in tokens if token.startswith("<")}
    return has_names and form.count("(") == form.count(")")


def exact_match(train: list[Question], test: list[Question], seed: int) -> dict[str, Any]:
    names, numbers = Names(train), {"<end>": 0, "<unknown>": 1}
    sources, targets = [], []
    for question in train:
        words, hidden = names.hidden(question.text)
        form = [hidden.get(token, token) for token in question.tokens]
        sources.append([numbers.setdefault(word, len(numbers)) for word in words])
        targets.append([numbers.setdefault(token, len(numbers)) for token in form])
    model = fit(as_pairs(sources, targets), len(numbers), RECIPE, seed, threads=1)

    asked, spelt = [names.hidden(question.text) for question in test], list(numbers)
    sources = [[numbers.get(word, numbers["<unknown>"]) for word in words] for words, _ in asked]
    forms = []
    for (_, hidden), found in zip(asked, beam_search(model, sources, BEAM, 1), strict=True):
        shown = {token: name for name, token in hidden.items()}
        written = [[spelt[number] for number in candidate.tokens] for candidate in found]
        best = max(written, key=functools.partial(_is_sound, names=set(shown)))
        forms.append("".join(shown.get(token, token) for token in best))
    rows = [[each.text, "".join(each.tokens), form] for each, form in zip(test, forms, strict=True)]
    mistakes = [row for row in rows if row[1] != row[2]]
    return {"test": 1 - len(mistakes) / len(test), "mistakes": mistakes[:6]}


def run(seed: int) -> dict[str, Any]:
    test = read("test")
    asked = {question.text for question in test}
    return exact_match([each for each in read("train") if each.text not in asked], test, seed)
