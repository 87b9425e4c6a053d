"""Mitchell and Lapata's ways to compose two word vectors, scored on their phrase ratings."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from npsim.data.downloads import fetch
from npsim.model.metrics import spearman
from npsim.nn.arrays import Floats
from npsim.text.vectors import Vectors

KINDS = {
    "adjectivenouns": "adjective-noun",
    "compoundnouns": "noun-noun",
    "verbobjects": "verb-object",
}

Ratings = dict[
    str, dict[tuple[str, ...], list[float]]
]  # kind -> the four words of a pair -> ratings


class Phrases(NamedTuple):
    u: Floats  # (n, D) the first word: adjective, modifier or verb
    v: Floats  # (n, D) the second
    head: Floats  # the noun of a noun phrase, or the verb
    neighbour: Floats  # of u's 20 nearest words, the one nearest to v


def _dot(u: Floats, v: Floats) -> Floats:
    return (u * v).sum(axis=1, keepdims=True)


def _dilation(p: Phrases, weight: tuple[float, bool]) -> Floats:
    stretch, swap = weight
    u, v = (p.v, p.u) if swap else (p.u, p.v)
    return _dot(u, u) * v + (stretch - 1) * _dot(u, v) * u


# Each function, and the weights that it may choose among.
FUNCTIONS: dict[str, tuple[Callable[[Phrases, Any], Floats], list[Any]]] = {
    "additive": (lambda p, _: p.u + p.v, [None]),
    "Kintsch": (lambda p, _: p.u + p.v + p.neighbour, [None]),
    "multiplicative": (lambda p, _: p.u * p.v, [None]),
    "tensor product": (lambda p, _: (p.u[:, :, None] * p.v[:, None]).reshape(len(p.u), -1), [None]),
    "circular convolution": (
        lambda p, _: np.fft.irfft(np.fft.rfft(p.u) * np.fft.rfft(p.v), p.u.shape[1]),
        [None],
    ),
    "weighted additive": (
        lambda p, alpha: alpha * p.v + (1 - alpha) * p.u,
        np.linspace(0, 1, 21).tolist(),
    ),
    "dilation": (
        _dilation,
        [(stretch, swap) for stretch in (1.5, 2, 3, 4, 6, 8, 12, 16) for swap in (False, True)],
    ),
    "head only": (lambda p, _: p.head, [None]),
}


def load_ratings() -> Ratings:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_path(fetch("mitchell-lapata-2010/jeff.xlsx"))
    ratings: Ratings = {kind: defaultdict(list) for kind in KINDS}
    for sheet in ("Sheet1", "Sheet2", "Sheet3"):
        rows: Any = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python()
        for row in rows:
            pair, rating = (row[10], row[11]) if sheet == "Sheet3" else (row[9], row[6])
            ratings[row[1]][tuple(pair.replace(" & ", "_").split("_"))].append(rating)
    return ratings


def composition_table(vectors: Vectors, ratings: Ratings) -> dict[str, dict[str, float]]:
    """Spearman with individual ratings, by function and kind of phrase.

    The pairs are cut into two halves. Each half is scored with the weights that suit the other,
    and the two correlations are averaged.
    """
    table = vectors.table.astype(np.float32)
    unit = table / (np.linalg.norm(table, axis=1, keepdims=True) + 1e-12)
    results: dict[str, dict[str, float]] = {name: {} for name in FUNCTIONS}
    for kind, rated in ratings.items():
        pairs = sorted(rated)
        pieces = vectors.tokenizer([word for pair in pairs for word in pair]).tokens
        words = np.add.reduceat(table[pieces.values], pieces.starts[:-1])
        u, v = words[0::2], words[1::2]
        near = np.argsort(-u @ unit.T, axis=1)[:, 1:21]  # the nearest of all is u itself
        neighbour = table[
            near[np.arange(len(u)), np.einsum("nkd,nd->nk", unit[near], v).argmax(axis=1)]
        ]
        phrases = Phrases(u, v, u if kind == "verbobjects" else v, neighbour)
        pair_of = np.arange(len(pairs)).repeat([len(rated[pair]) for pair in pairs])
        human = np.concatenate([rated[pair] for pair in pairs])
        halves = [pair_of % 2 == half for half in (0, 1)]
        for name, (compose, weights) in FUNCTIONS.items():
            cosines = [_cosines(compose(phrases, weight))[pair_of] for weight in weights]
            fits = np.array(
                [[spearman(scores[half], human[half]) for half in halves] for scores in cosines]
            )
            chosen = np.nan_to_num(fits, nan=-1).argmax(axis=0)
            results[name][KINDS[kind]] = float(fits[chosen[1], 0] + fits[chosen[0], 1]) / 2
    return results


def _cosines(p: Floats) -> Floats:
    first, second = p[0::2], p[1::2]
    return (
        _dot(first, second) / (np.sqrt(_dot(first, first)) * np.sqrt(_dot(second, second)) + 1e-30)
    )[:, 0]
