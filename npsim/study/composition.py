"""Mitchell and Lapata's ways to compose two word vectors, scored on their phrase ratings."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from npsim.data.downloads import fetch
from npsim.model.metrics import spearman
from npsim.nn.arrays import Floats
from npsim.nn.ops import unit_forward
from npsim.study import autoencoder
from npsim.study.counts import Corpus
from npsim.text.vectors import Vectors

KINDS = {
    "adjectivenouns": "adjective-noun",
    "compoundnouns": "noun-noun",
    "verbobjects": "verb-object",
}

Ratings = dict[
    str, dict[tuple[str, ...], list[float]]
]  # kind -> the four words of a pair -> ratings
Table = dict[str, dict[str, float]]  # function -> kind -> Spearman


class Phrases(NamedTuple):
    u: Floats  # (n, D) the first word: adjective, modifier or verb
    v: Floats  # (n, D) the second
    head: Floats  # the noun of a noun phrase, or the verb
    neighbour: Floats  # of u's 20 nearest words, the one nearest to v


def _dot(u: Floats, v: Floats) -> Floats:
    return (u * v).sum(axis=1, keepdims=True)


def _tensor_product(p: Phrases, _: None) -> Floats:
    """u vᵀ, on only as many axes as there are phrases. That changes no cosine."""
    u, v = (np.linalg.qr(words.T)[1].T for words in (p.u, p.v))
    return (u[:, :, None] * v[:, None]).reshape(len(u), -1)


def _dilation(p: Phrases, weight: tuple[float, bool]) -> Floats:
    stretch, swap = weight
    u, v = (p.v, p.u) if swap else (p.u, p.v)
    return _dot(u, u) * v + (stretch - 1) * _dot(u, v) * u


# Each function, and the weights that it may choose among.
FUNCTIONS: dict[str, tuple[Callable[[Phrases, Any], Floats], list[Any]]] = {
    "additive": (lambda p, _: p.u + p.v, [None]),
    "Kintsch": (lambda p, _: p.u + p.v + p.neighbour, [None]),
    "multiplicative": (lambda p, _: p.u * p.v, [None]),
    "tensor product": (_tensor_product, [None]),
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


def composition_table(vectors: Vectors, ratings: Ratings, corpus: Corpus | None = None) -> Table:
    """With a `corpus` to learn from, the autoencoder is among the functions."""
    table = vectors.table.astype(np.float32)
    unit = table / (np.linalg.norm(table, axis=1, keepdims=True) + 1e-12)
    functions = FUNCTIONS | (
        {"autoencoder": (_autoencoder(vectors, corpus), [None])} if corpus else {}
    )
    results: Table = {name: {} for name in functions}
    for kind, rated in ratings.items():
        words = vectors.of_words([word for pair in sorted(rated) for word in pair])
        u, v = words[0::2], words[1::2]
        near = np.argsort(-u @ unit.T, axis=1)[:, 1:21]  # the nearest of all is u itself
        neighbour = table[
            near[np.arange(len(u)), np.einsum("nkd,nd->nk", unit[near], v).argmax(axis=1)]
        ]
        phrases = Phrases(u, v, u if kind == "verbobjects" else v, neighbour)
        for name, (compose, weights) in functions.items():
            results[name][KINDS[kind]] = _spearman([compose(phrases, w) for w in weights], rated)
    return results


def target_units(corpus: Corpus, ratings: Ratings) -> dict[str, Any]:
    """Each phrase by its own counts. A pair in which one never occurs has a cosine of 0."""
    found: dict[str, Any] = {"spearman": {}, "covered": {}}
    for kind, rated in ratings.items():
        phrases = [(pair[k], pair[k + 1]) for pair in sorted(rated) for k in (0, 2)]
        vectors = corpus.phrase_vectors(phrases, most_between=2 if kind == "verbobjects" else 0)
        occurs = dict(zip(phrases, vectors.any(axis=1).tolist(), strict=True))
        found["spearman"][KINDS[kind]] = _spearman([vectors], rated)
        found["covered"][KINDS[kind]] = [sum(occurs.values()), len(occurs)]
    return found


def _spearman(choices: list[Floats], rated: dict[tuple[str, ...], list[float]]) -> float:
    """The correlation with individual ratings. `choices` has the phrases for each weight.

    The pairs are cut into two halves. Each half is scored with the weight that suits the other,
    and the two correlations are averaged.
    """
    pairs = sorted(rated)
    pair_of = np.arange(len(pairs)).repeat([len(rated[pair]) for pair in pairs])
    human = np.concatenate([rated[pair] for pair in pairs])
    halves = [pair_of % 2 == half for half in (0, 1)]
    cosines = [_cosines(phrases)[pair_of] for phrases in choices]
    fits = np.array([[spearman(each[half], human[half]) for half in halves] for each in cosines])
    chosen = np.nan_to_num(fits, nan=-1).argmax(axis=0)
    return float(fits[chosen[1], 0] + fits[chosen[0], 1]) / 2


def _autoencoder(vectors: Vectors, corpus: Corpus) -> Callable[[Phrases, Any], Floats]:
    """It works on the vectors' first principal axes, and learns from runs of content words."""
    runs = corpus.runs(autoencoder.RUN)
    words, places = np.unique(runs, return_inverse=True)
    table = unit_forward(vectors.of_words(words.tolist()))[0]
    axes = PCA(min(autoencoder.WIDTH, *table.shape), random_state=0).fit(table)

    def narrowed(rows: Floats) -> Floats:
        return unit_forward(np.ascontiguousarray(axes.transform(unit_forward(rows.copy())[0])))[0]

    network = autoencoder.trained(narrowed(table)[places])
    return lambda phrases, _: network.compose(narrowed(phrases.u), narrowed(phrases.v))


def _cosines(p: Floats) -> Floats:
    first, second = p[0::2], p[1::2]
    return (
        _dot(first, second) / (np.sqrt(_dot(first, first)) * np.sqrt(_dot(second, second)) + 1e-30)
    )[:, 0]
