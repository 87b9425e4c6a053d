"""`npsim.classify`: a category for each text, and how well a model sorts texts that have one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from npsim.errors import NpsimError, UsageError
from npsim.model.builtin import as_model, built_in
from npsim.model.categories import Categories, Guesses
from npsim.model.model import CHUNK, Model
from npsim.model.thresholds import check_threshold
from npsim.nn.arrays import Floats, Ints
from npsim.retrieval.neighbours import nearest_others
from npsim.runtime.chunks import chunks
from npsim.runtime.files import PathLike, Source
from npsim.runtime.progress import progress
from npsim.runtime.threads import thread_count
from npsim.tables.categories import Categorised, category_key
from npsim.tables.layout import Layout
from npsim.tables.output import Results, rounded, table_format, with_added
from npsim.tables.overwriting import writes
from npsim.tables.texts import TextSource

LISTED = 10
SURE = 0.9  # A row is probably mislabelled if the model is this sure of another category,
NEIGHBOURS, NEIGHBOURS_SHARE = 8, 0.75  # or if this share of its nearest rows have another.


class Verdict(NamedTuple):
    category: str | None
    score: float  # This is the probability of the likeliest category.


def categories_of(model: Model) -> Categories:
    if model.categories is None:
        raise NpsimError(
            "This model has no categories. Train one on a file with columns `text` and `category`."
        )
    return model.categories


def _guesses(model: Model, texts: list[str], threads: int | None) -> Guesses:
    categories = categories_of(model)
    parts = [categories.guesses(model.encode(chunk, threads)) for chunk in chunks(texts)]
    return Guesses(*map(np.concatenate, zip(*parts, strict=True)))


def verdicts(
    model: Model, texts: list[str], threshold: float | None, threads: int | None
) -> list[Verdict]:
    """With a `threshold`, a text gets a category if that is at least so probable."""
    names = categories_of(model).names
    if not texts:
        return []
    best, probability, fits = _guesses(model, texts, threads)
    if threshold is not None:
        fits = (probability >= check_threshold(threshold)) & (probability > 0)
    found = zip(best.tolist(), probability.tolist(), fits.tolist(), strict=True)
    return [Verdict(names[k] if is_kept else None, score) for k, score, is_kept in found]


@writes("output")
def classify(
    texts: Source,
    model: Model | PathLike,
    *,
    threshold: float | None = None,
    output: PathLike | None = None,
    escape: bool = True,
    threads: int | None = None,
    **layout: Any,
) -> Results:
    """The rows of a file, with a `category` and its probability as `score`."""
    if output:
        table_format(output)
    if threshold is not None:
        check_threshold(threshold)
    loaded = as_model(model)
    source = TextSource(texts, Layout.of(layout), usual=categories_of(loaded).text_columns)

    def rows() -> Iterator[list[Any]]:
        for batch in progress(chunks(source.table.rows(), 2 * CHUNK), "Sorting"):
            found = verdicts(loaded, list(map(source.text_of, batch)), threshold, threads)
            for (_, cells), (category, score) in zip(batch, found, strict=True):
                yield [*cells, category, rounded(score)]

    columns = with_added(source.table.columns, ["category", "score"])
    results = Results(columns, rows, source.table)
    if output:
        results.write(output, escape)
    return results


@dataclass
class CategoryEvaluation:
    """The measures are on the rows whose category the model knows."""

    data: str
    texts: int
    accuracy: float  # Every text gets its likeliest category here.
    macro_f1: float
    refused: float  # `classify` gives this share no category,
    accuracy_with_refusals: float  # and here those count as wrong.
    unknown: int  # So many rows have a category that the model lacks,
    unknown_refused: float | None  # and this share of them rightly gets none.
    confusions: list[dict[str, Any]]
    mislabelled: list[dict[str, Any]]


def _by_neighbours(texts: list[str], categories: Ints, threads: int) -> tuple[Ints, Floats]:
    """-> the commonest category among each text's nearest under `base`, and its share of them"""
    if len(texts) <= NEIGHBOURS:
        return categories, np.zeros(len(texts))
    votes = categories[nearest_others(built_in("base").encode(texts, threads), NEIGHBOURS, threads)]
    agreeing = (votes[:, :, None] == votes[:, None, :]).sum(axis=2)
    winner = np.take_along_axis(votes, agreeing.argmax(axis=1)[:, None], 1).ravel()
    # A category of a few rows would always be outvoted, and so would a row that has a fellow near.
    is_fair = (np.bincount(categories + 1)[categories + 1] > NEIGHBOURS) & (
        votes != categories[:, None]
    ).all(axis=1)
    return winner, is_fair * agreeing.max(axis=1) / NEIGHBOURS


def evaluate_categories(
    model: Model, data: Categorised, listed: int, threads: int | None
) -> CategoryEvaluation:
    names = categories_of(model).names
    number_of = {category_key(name): k for k, name in enumerate(names)}
    right = np.array([number_of.get(category_key(name), -1) for name in data.categories])
    if not (is_known := right >= 0).any():
        raise UsageError(f"The model has none of the categories of {data.name}.")
    best, probability, fits = _guesses(model, data.texts, threads)
    is_right, is_wrong = best == right, is_known & (best != right)

    given, found, hits = (
        np.bincount(numbers, minlength=len(names))
        for numbers in (right[is_known], best[is_known], best[is_right])
    )
    occurs = given + found > 0
    confused = Counter(zip(right[is_wrong].tolist(), best[is_wrong].tolist(), strict=True))
    # A model has learned the mistakes in its own training file, but a row's neighbours have not.
    voted, share = _by_neighbours(data.texts, right, thread_count(threads))
    is_outvoted = is_known & (voted >= 0) & (voted != right) & (share >= NEIGHBOURS_SHARE)
    is_sure = is_wrong & (probability >= SURE)
    likelier, score = np.where(is_sure, best, voted), np.where(is_sure, probability, share)
    suspects = np.flatnonzero(is_sure | is_outvoted)
    suspects = suspects[np.argsort(-score[suspects], kind="stable")]
    return CategoryEvaluation(
        data=data.name,
        texts=int(is_known.sum()),
        accuracy=float(is_right[is_known].mean()),
        macro_f1=float(np.mean(2 * hits[occurs] / (given + found)[occurs])),
        refused=float(np.mean(~fits[is_known])),
        accuracy_with_refusals=float((is_right & fits)[is_known].mean()),
        unknown=int(np.sum(~is_known)),
        unknown_refused=None if is_known.all() else float(np.mean(~fits[~is_known])),
        confusions=[
            {"category": names[a], "taken_for": names[b], "count": count}
            for (a, b), count in confused.most_common(LISTED)
        ],
        mislabelled=[
            {
                "place": data.places[row],
                "text": data.texts[row],
                "category": data.categories[row],
                "likelier": names[likelier[row]],
                "score": float(score[row]),
            }
            for row in suspects[: listed or LISTED].tolist()
        ],
    )
