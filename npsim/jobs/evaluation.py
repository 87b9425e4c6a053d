"""`npsim.evaluate`: how well a model agrees with labels, beside some baselines."""

import dataclasses
import logging
import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from npsim.data.benchmarks import benchmark_name, load_pairs
from npsim.errors import NpsimError, UsageError
from npsim.indexing.corpus import Corpus
from npsim.indexing.hits import Search
from npsim.indexing.index import Index
from npsim.indexing.stored import is_index
from npsim.jobs.classify import CategoryEvaluation, evaluate_categories
from npsim.model import metrics
from npsim.model.builtin import BUILT_IN, as_model, built_in, is_built_in, untrained
from npsim.model.model import Model
from npsim.model.thresholds import choose_thresholds
from npsim.nn.arrays import Floats, Ints
from npsim.retrieval.ranking import DEPTH, rank_answers
from npsim.runtime.files import PathLike, Source
from npsim.runtime.threads import thread_count
from npsim.tables.categories import Categorised, pairs_or_categories
from npsim.tables.layout import Layout
from npsim.tables.pairs import Pairs
from npsim.tables.texts import Records, as_records, second_source
from npsim.text.vectors import coverage
from npsim.text.words import keys_of

RECALL_AT = (1, 5, 10)

Measure = Callable[[Ints], dict[str, float]]  # It gives named figures for some rows.

log = logging.getLogger("npsim")


@dataclass
class Evaluation:
    """A measure is None where it is undefined, or does not apply to the kind of labels."""

    data: str
    pairs: int
    label_range: tuple[float, float]
    threshold: float  # the model's, for yes/no answers
    pearson: float | None = None
    spearman: float | None = None
    mse: float | None = None  # on the scale of 0 to 1
    accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    mrr: float | None = None
    recall_at_1: float | None = None
    recall_at_5: float | None = None
    recall_at_10: float | None = None
    # This is the share of queries whose right answer is the first to meet the threshold.
    answered: float | None = None
    # This is the share that get an answer when their right ones are taken out.
    false_answers: float | None = None
    intervals: dict[str, tuple[float, float] | None] = field(default_factory=dict)  # at 95%
    baselines: dict[str, dict[str, float | None]] = field(default_factory=dict)
    categories: dict[str, float | None] = field(default_factory=dict)  # Pearson in each
    hardest: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def evaluate(
    model: Model | PathLike | None,
    data: Source,
    *,
    corpus: Source = None,
    corpus_column: Any = None,
    rank: str | None = None,
    hardest: int = 0,
    baselines: bool = True,
    label_range: tuple[float, float] | None = None,
    threads: int | None = None,
    **layout: Any,
) -> Evaluation | CategoryEvaluation:
    """Score a file of pairs, rows, or a benchmark's test split; or a file of categories.

    With matching pairs only, or with a `corpus`, also measure search: the first text of each
    matching pair is a query, and its partner competes with the other partners and the corpus.
    They are ranked as `search` would with the same `rank`.
    """
    if hardest < 0:
        raise UsageError(f"hardest must be at least 0, not {hardest}.")
    model, threads = as_model(model), thread_count(threads)
    if not benchmark_name(data):
        usual = model.categories.text_columns if model.categories else ()
        data = pairs_or_categories(data, Layout.of(layout), usual)
    if isinstance(data, Categorised):
        if corpus is not None or rank:
            raise UsageError(
                f"{data.name} holds categories; [[corpus]] and [[rank]] are for pairs."
            )
        return evaluate_categories(model, data, hardest, threads)
    pairs = load_pairs(data, "test", Layout.of(layout), label_range)
    pairs = _on_known_scale(pairs, model.label_range)
    log.info(f"{pairs.name}: {pairs.describe()}.")
    if (known := coverage(model.vectors, pairs.texts())).unknown:
        log.info(f"Vectors: {model.vectors.name}; {known.describe()}.")
    others = None
    if is_index(corpus):
        others = Index.open(corpus, model).records
    elif corpus is not None:
        others = second_source(corpus, corpus_column, "corpus_column").records()
    task = _search_task(pairs, others, Search(DEPTH, rank=rank))
    result = Evaluation(pairs.name, len(pairs), pairs.range, model.thresholds.match)

    scores = model.score(pairs.a, pairs.b, threads)
    for measure, count in _measures(model, scores, pairs, task, threads):
        for name, value in measure(np.arange(count)).items():
            setattr(result, name, _defined(value))
        result.intervals |= _intervals(measure, count)
    if baselines:
        result.baselines = _baselines(model, pairs, task, threads)
    if pairs.kind != "matching" and result.pearson is None:
        result.notes.append(
            "Correlations are undefined: all the "
            f"{'labels' if np.ptp(pairs.values) == 0 else 'scores'} are the same."
        )
    if pairs.kind == "binary" and baselines:
        result.notes.append(
            "The baselines' yes/no thresholds are chosen on these same pairs, which flatters them."
        )
    if pairs.groups is not None:
        result.notes.append("Pearson is the mean over the categories, weighted by their size.")
        for group in np.unique(pairs.groups):
            inside = pairs.groups == group
            result.categories[str(group)] = _defined(
                metrics.pearson(scores[inside], pairs.labels[inside])
            )
    for row in metrics.hardest(scores, pairs.labels, hardest):
        texts = {"a": pairs.a[row], "b": pairs.b[row]}
        result.hardest.append(
            texts | {"label": float(pairs.labels[row]), "score": float(scores[row])}
        )
    return result


def _intervals(measure: Measure, count: int) -> dict[str, tuple[float, float] | None]:
    resampled = metrics.bootstrap(lambda rows: list(measure(rows).values()), count)
    intervals: dict[str, tuple[float, float] | None] = {}
    for name, values in zip(measure(np.arange(count)), resampled.T, strict=True):
        defined = values[np.isfinite(values)]
        intervals[name] = None
        if len(defined) and count > 3:
            low, high = np.percentile(defined, (2.5, 97.5)).tolist()
            intervals[name] = low, high
    return intervals


def term_frequency_cosine(a: list[str], b: list[str], tokens: Any = None) -> Floats:
    """The cosine of word counts; or of whatever `tokens(text)` gives."""
    tokens = tokens or (
        lambda text: re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.lower())
    )
    scores = np.zeros(len(a))
    for p, (first, second) in enumerate(zip(a, b, strict=True)):
        u, v = Counter(tokens(first)), Counter(tokens(second))
        if u and v:
            scores[p] = (
                sum(n * v[word] for word, n in u.items())
                / math.hypot(*u.values())
                / math.hypot(*v.values())
            )
    return scores


def _on_known_scale(pairs: Pairs, known: tuple[float, float] | None) -> Pairs:
    """A file that happens to lack the lowest or highest grade is still on the model's scale."""
    if known is None or pairs.kind != "graded" or pairs.range_is_known:
        return pairs
    low, high = pairs.range
    lies_within = known[0] <= low and high <= known[1]
    spans_half = 2 * (high - low) >= known[1] - known[0]
    fits = lies_within and (spans_half or low == high)
    return dataclasses.replace(pairs, range=known) if fits else pairs


class _Task(NamedTuple):
    """Queries that should each find one row of a corpus."""

    queries: Records
    corpus: Records  # Its texts are distinct.
    answers: Ints
    wish: Search


def _search_task(pairs: Pairs, others: Records | None, wish: Search) -> _Task | None:
    if pairs.kind != "matching" and others is None:
        return None
    matches = pairs.take(pairs.same)
    if not len(matches):
        raise NpsimError(f"{pairs.name} has no matching pairs to search with.")
    corpus, answers = _with_answers(others or as_records([]), matches.b)
    return _Task(as_records(matches.a), corpus, answers, wish)


def _with_answers(corpus: Records, answers: list[str]) -> tuple[Records, Ints]:
    """An answer is the row that has it as its text, or as one of its columns. Others are added.

    -> the distinct rows, and each answer's place among them
    """
    row_of: dict[int, int] = {}
    for texts in (corpus.texts, *corpus.columns):
        for row, key in enumerate(keys_of(texts).tolist()):
            row_of.setdefault(key, row)
    keys = keys_of(answers).tolist()
    missing = {key: text for key, text in zip(keys, answers, strict=True) if key not in row_of}
    row_of |= {key: len(corpus) + k for k, key in enumerate(missing)}
    if missing and len(corpus):
        log.info(f"Answers that the corpus lacks, and that were added to it: {len(missing):,}.")

    longest = max(corpus.columns, key=lambda column: sum(map(len, column)))
    added = list(missing.values())
    columns = [each + (added if each is longest else [""] * len(added)) for each in corpus.columns]
    _, first, place = np.unique(
        keys_of(corpus.texts + added), return_index=True, return_inverse=True
    )
    fields = {str(k): [column[row] for row in first] for k, column in enumerate(columns)}
    return Records(range(len(first)), fields, {}), place[[row_of[key] for key in keys]]


def _measures(
    model: Model,
    scores: Floats,
    pairs: Pairs,
    task: _Task | None,
    threads: int,
    threshold: float | None = None,
) -> list[tuple[Measure, int]]:
    """Functions from some rows to named measures, each with its number of rows."""
    found = []
    if pairs.kind != "matching":
        found.append((_agreement(scores, pairs, threshold or model.thresholds.match), len(pairs)))
    if task:
        found.append((_retrieval(model, task, threads), len(task.queries)))
    return found


def _agreement(scores: Floats, pairs: Pairs, threshold: float) -> Measure:
    labels, same = pairs.labels, pairs.same
    groups = None if pairs.groups is None else np.unique(pairs.groups, return_inverse=True)[1]
    ranked = metrics.ranks(scores), metrics.ranks(labels)  # once: ranking each resample is slow

    def measure(rows: Ints) -> dict[str, float]:
        x, y = scores[rows], labels[rows]
        values = {
            "pearson": metrics.grouped_pearson(x, y, None if groups is None else groups[rows]),
            "spearman": metrics.pearson(ranked[0][rows], ranked[1][rows]),
            "mse": float(np.mean((x - y) ** 2)),
        }
        return values | (
            metrics.yes_no(x >= threshold, same[rows]) if pairs.kind == "binary" else {}
        )

    return measure


def _retrieval(model: Model, task: _Task, threads: int) -> Measure:
    corpus = Corpus.of(task.corpus, model, threads)
    ranked, strict = (
        rank_answers(corpus.order(task.queries, wish, threads), task.answers, threads)
        for wish in (task.wish, dataclasses.replace(task.wish, threshold="auto"))
    )
    per_query = {"mrr": 1 / ranked.rank} | {f"recall_at_{k}": ranked.rank <= k for k in RECALL_AT}
    per_query |= {"answered": strict.rank == 1, "false_answers": strict.best_wrong > -np.inf}
    return lambda rows: {name: float(values[rows].mean()) for name, values in per_query.items()}


def _baselines(
    model: Model, pairs: Pairs, task: _Task | None, threads: int
) -> dict[str, dict[str, float | None]]:
    def own_threshold(scores: Floats) -> float:
        return choose_thresholds(scores, pairs.same, 1, "").match

    def values(measures: list[tuple[Measure, int]]) -> dict[str, float | None]:
        return {
            name: _defined(value)
            for measure, count in measures
            for name, value in measure(np.arange(count)).items()
        }

    found = {}
    for name, rival in _rivals(model).items():
        scores = rival.score(pairs.a, pairs.b, threads)
        found[name] = values(_measures(rival, scores, pairs, task, threads, own_threshold(scores)))
    if pairs.kind != "matching":
        scores = term_frequency_cosine(pairs.a, pairs.b)
        found["term-frequency cosine"] = values(
            [(_agreement(scores, pairs, own_threshold(scores)), len(pairs))]
        )
    return found


def _rivals(model: Model) -> dict[str, Model]:
    if not model.has_weights:
        return {}
    # The mean of a model's own characters, or of a table that training made, is no fair rival.
    is_borrowed = model.vectors.name not in ("default", "char", *BUILT_IN)
    mean = {"untrained mean": untrained(model.vectors) if is_borrowed else built_in("mean")}
    is_base = model.origin == "base" and is_built_in(model)
    return mean if is_base else {"base": built_in("base"), **mean}


def _defined(value: float) -> float | None:
    return None if math.isnan(value) else value
