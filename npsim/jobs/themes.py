"""Group vectors into themes, and name each theme by its telling words."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from npsim.nn.arrays import Floats, Ints
from npsim.nn.ops import gather_backward, unit_forward
from npsim.retrieval.neighbours import nearest_among
from npsim.text.english import STOP_WORDS
from npsim.text.terms import spelt_stems

NEIGHBOURS, SMOOTHINGS = 7, 3
TEXTS_PER_NEIGHBOUR = 15  # A few texts get fewer neighbours, or all of them would blur into one.
COUNTS_TRIED = 24
NEARLY_AS_GOOD = 0.97  # Fewer themes are easier to read, so they win if they fit nearly as well.
NAME_WORDS = 4
FEWEST_REPEATS, REPEATED_SHARE = 10, 0.02

_PARTS = re.compile(r"(?<=[.!?\n])\s+|\n")


def boilerplate(texts: Sequence[str]) -> set[str]:
    """Sentences and lines that many distinct texts have word for word, such as a signature."""
    counts = Counter(part for text in texts for part in set(_PARTS.split(text.strip())))
    fewest = max(FEWEST_REPEATS, REPEATED_SHARE * len(texts))
    return {part for part, count in counts.items() if count >= fewest}


def without(parts: set[str], text: str) -> str:
    """A text that holds nothing else stays as it is."""
    return " ".join(part for part in _PARTS.split(text.strip()) if part not in parts) or text


def smoothed(vectors: Floats, wanted: int | None, threads: int) -> Floats:
    """Draw each text towards its neighbours, so that what they share outweighs how each is put."""
    vectors, _ = unit_forward(vectors - vectors.mean(axis=0))
    count = min(NEIGHBOURS, len(vectors) // max(TEXTS_PER_NEIGHBOUR, 2 * (wanted or 0)))
    neighbours = nearest_among(vectors, vectors, count + 1, threads)
    for _ in range(SMOOTHINGS):
        vectors, _ = unit_forward(vectors[neighbours].sum(axis=1))
    return vectors


def find_themes(vectors: Floats, points: Floats, wanted: int | None) -> Ints:
    """Ward's method joins the `points` into a tree, which is cut at some number of themes."""
    if len(points) < 3:
        return np.arange(len(points)) % (wanted or 1)
    squared = squareform(2 - 2 * points @ points.T, checks=False)
    tree = hierarchy.ward(np.sqrt(squared.clip(0)))

    def cut(count: int) -> Ints:
        # Each join is measured by its turn and not its height, so that ties cannot blur the count.
        return hierarchy.fcluster(tree, count, "maxclust_monocrit", monocrit=turns) - 1

    turns = np.arange(len(tree), dtype=float)
    if wanted:
        return cut(wanted)
    most = min(2 * math.sqrt(len(points)), max(len(points) / 2, 2))
    cuts = [cut(count) for count in np.unique(np.geomspace(2, most, COUNTS_TRIED).astype(int))]
    fits = np.array([silhouette(vectors, labels) for labels in cuts])
    return cuts[np.argmax(fits >= fits.max() - (1 - NEARLY_AS_GOOD) * abs(fits.max()))]


def silhouette(vectors: Floats, labels: Ints) -> float:
    """How much nearer a text is to its own theme than to the next, on average, from -1 to 1.

    Its mean cosine with a theme's texts is its product with their mean, so no pair is compared.
    """
    sizes, own = np.bincount(labels), (np.arange(len(labels)), labels)
    totals = vectors @ gather_backward(vectors, labels.astype(np.int64), len(sizes)).T
    inside = 1 - (totals[own] - 1) / (sizes[labels] - 1).clip(1)
    distances = 1 - totals / sizes
    distances[own] = np.inf
    outside = distances.min(axis=1)
    widths = (outside - inside) / np.maximum(outside, inside).clip(1e-9)
    return float(np.mean(widths * (sizes[labels] > 1)))


def telling_words(texts: Sequence[str], labels: Ints, count: int) -> list[list[str]]:
    """For each theme, the words that many of its texts have and few others do."""
    spellings: dict[str, Counter[str]] = {}
    column_of: dict[str, int] = {}
    entries = []
    for label, words in zip(labels.tolist(), spelt_stems(texts), strict=True):
        for stem, word in words.items():
            if word not in STOP_WORDS and not word.isdigit():
                spellings.setdefault(stem, Counter())[word] += 1
                entries.append((label, column_of.setdefault(stem, len(column_of))))
    themes, columns = np.array(entries, np.int64).reshape(-1, 2).T
    held = sparse.csr_array((np.ones(len(themes)), (themes, columns)), (count, len(column_of)))
    overall, sizes = held.sum(axis=0), np.bincount(labels, minlength=count)
    spelt = [spellings[stem].most_common(1)[0][0] for stem in column_of]

    def words_of(theme: int) -> list[str]:
        own = slice(held.indptr[theme], held.indptr[theme + 1])
        found, times = held.indices[own], held.data[own]
        inside = times / sizes[theme]
        outside = (overall[found] - times + 1) / (len(texts) - sizes[theme] + 2)
        telling = inside * np.log(inside / outside)
        best = np.argsort(-telling, kind="stable")[:NAME_WORDS]
        return [spelt[found[k]] for k in best if k == best[0] or telling[k] > 0]

    return list(map(words_of, range(count)))
