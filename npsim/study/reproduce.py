"""`npsim.reproduce`: run the experiments, and gather their figures."""

import dataclasses
import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from npsim.data.benchmarks import benchmark_name, load_pairs
from npsim.data.downloads import is_at_hand
from npsim.data.splits import hold_out
from npsim.errors import NpsimError, UsageError
from npsim.jobs.evaluation import term_frequency_cosine
from npsim.model.metrics import grouped_pearson, hardest, pearson
from npsim.runtime.files import PathLike, is_path, write_bytes
from npsim.runtime.threads import thread_count
from npsim.study import cells, further, published
from npsim.study.cells import Cell, Data
from npsim.study.composition import Ratings, composition_table, load_ratings, target_units
from npsim.study.counts import Corpus, has_corpus, read_sentences
from npsim.study.organisers import organisers_figures
from npsim.study.report import render
from npsim.tables.layout import Layout
from npsim.tables.overwriting import writes
from npsim.text.vectors import Vectors, coverage, default_vectors, load_vectors, paper_kind
from npsim.text.words import words_of
from npsim.training.inputs import training_pairs

MOST_UNKNOWN = 0.5  # of a set's distinct words; beyond it the vectors do not cover the set
HARDEST = 100

Figures = dict[str, Any]


@writes("output", beside=".json")
def reproduce(
    data: Sequence[PathLike] | PathLike = (),
    *,
    vectors: Sequence[PathLike] | PathLike = (),
    experiment: Sequence[str] | str = (),
    seeds: int = 3,
    output: PathLike = "report.html",
    label_range: tuple[float, float] | None = None,
    threads: int | None = None,
    **layout: Any,
) -> Figures:
    """Write an HTML report and the same figures as JSON, and return the figures."""
    names, sources, chosen = map(_listed, (data, vectors, experiment))
    chosen = list(published.EXPERIMENTS) if "all" in chosen else chosen or ["study"]
    if seeds < 1 or not set(chosen) <= set(published.EXPERIMENTS):
        raise UsageError(
            f"seeds must be at least 1, and experiment among {', '.join(published.EXPERIMENTS)}."
        )
    page = Path(output)
    if page.suffix.lower() != ".html":
        raise UsageError(f"{page}: the extension must be .html.")
    as_json = page.with_suffix(".json")

    if set(chosen) <= further.NEEDS.keys():
        if names or label_range or Layout.of(layout).given_names:
            raise UsageError("These experiments bring their own data, so name no other.")
    else:
        names = names or list(published.DATA)
    sets = [_load(name, Layout.of(layout), label_range) for name in dict.fromkeys(names)]
    if len({one.name for one in sets}) < len(sets):
        raise UsageError("Two data files have the same name; rename one.")
    ratings = load_ratings() if "composition" in chosen else {}
    phrases = [" ".join(pair) for rated in ratings.values() for pair in rated]
    examples = [text for example in published.EXAMPLES for text in example[1:3]]
    texts = [text for one in sets for text in _texts(one)] + phrases + examples
    further.check_libraries(chosen)
    lacks_data = [
        name for name, path in further.NEEDS.items() if name in chosen and not is_at_hand(path)
    ]
    if lacks_data and len(lacks_data) == len(chosen):
        raise NpsimError(
            f"NPSIM_DATA must name a folder that holds {further.NEEDS[lacks_data[0]]}."
        )
    can_run = set(chosen) - set(lacks_data)
    tree_words = further.tree_words() if "trees" in can_run else []
    words = [
        load_vectors(source, texts + tree_words, 30_000 if ratings else 0) for source in sources
    ]
    folder, threads = page.with_suffix(".cells"), thread_count(threads)

    plan = list(_plan(chosen, sets, words, seeds))
    lacking = {
        (id(table), one.name): _lacking(table, _texts(one)) for table in words for one in sets
    }
    reasons = [lacking.get((id(cell.vectors), cell.data.name)) for cell in plan]
    runnable = [cell for cell, why in zip(plan, reasons, strict=True) if not why]
    results = cells.run_cells(runnable, folder, threads)
    runs = [
        (cell, {"not_run": why} if why else next(results))
        for cell, why in zip(plan, reasons, strict=True)
    ]

    figures: Figures = {
        "experiments": chosen,
        "seeds": seeds,
        "data": [_describe(one, words) for one in sets],
    }
    figures["cells"] = [*(_baselines(sets) if "study" in chosen else []), *_summaries(runs)]
    if "study" in chosen:
        figures["missing_vectors"] = sorted(published.UNKNOWN.keys() - set(map(paper_kind, words)))
        figures["hardest"] = [found for one in sets if (found := _hardest(one, runs))]
        if {"pit", "sts16"} <= {one.name for one in sets}:
            figures["organisers"] = organisers_figures()
    if ratings:
        figures |= _composition(words, ratings, phrases)
    if "trees" in can_run:
        lacks = {table.name: why for table in words if (why := _lacking(table, tree_words))}
        tables = [table for table in words if table.name not in lacks]
        figures["not_for_trees"] = lacks
        figures["trees"] = further.tree_figures(
            tables or [default_vectors()], seeds, folder, threads
        )
    if "parsing" in can_run:
        figures["parsing"] = further.parsing_figures(seeds, folder, threads)
    if "translation" in can_run:
        figures["translation"] = further.translation_figures(folder, threads)
    figures["lacks_data"] = {name: further.NEEDS[name] for name in lacks_data}
    figures = json.loads(json.dumps(figures), parse_constant=lambda _: None)  # NaN is not JSON
    write_bytes(as_json, json.dumps(figures, indent=1).encode())
    write_bytes(page, render(figures).encode(errors="replace"))
    return figures


def _composition(words: list[Vectors], ratings: Ratings, phrases: list[str]) -> Figures:
    """The counts and the autoencoder need a corpus."""
    corpus = Corpus.of(read_sentences()) if has_corpus() else None
    counts = [corpus.word_vectors(sorted(set(" ".join(phrases).split())))] if corpus else []
    tables = {
        table.name: _lacking(table, phrases) or composition_table(table, ratings, corpus)
        for table in (*counts, *words, default_vectors())
    }
    return {"composition": tables, "target_units": corpus and target_units(corpus, ratings)}


def _listed(given: Any) -> list[Any]:
    return [given] if is_path(given) else list(given)


def _load(source: Any, layout: Layout, label_range: Any) -> Data:
    if name := benchmark_name(source):
        return Data(name, *training_pairs(name, None, layout, None)[:2], load_pairs(name, "test"))
    pairs = load_pairs(source, "train", layout, label_range)
    if pairs.kind == "matching" or len(pairs) < 50:
        raise NpsimError(f"{pairs.name}: the study needs at least 50 pairs with labels.")
    rest, test = hold_out(dataclasses.replace(pairs, name=Path(source).name))
    return Data(os.path.basename(source), *hold_out(rest), test)


def _texts(data: Data) -> list[str]:
    return data.train.texts() + data.dev.texts() + data.test.texts()


def _lacking(vectors: Vectors, texts: list[str]) -> str | None:
    share = coverage(vectors, texts).by_type if vectors.tokenizer.kind == "words" else 0
    return f"these vectors lack {share:.0%} of the words" if share > MOST_UNKNOWN else None


def _plan(chosen: list[Any], sets: list[Data], words: list[Vectors], seeds: int) -> Iterator[Cell]:
    pieces = default_vectors()
    for data in sets:
        rows: list[tuple[str, str, Vectors, dict[str, Any]]] = []
        if "study" in chosen:
            tables = [*words, pieces, load_vectors("char", data.train.texts() + data.dev.texts())]
            rows += [
                ("study", name, table, options)
                for name, options in cells.STUDY.items()
                for table in tables
            ]
        if "presets" in chosen:
            rows += [
                ("presets", "malstm", table, {"preset": "malstm"}) for table in (*words, pieces)
            ]
            rows += [("presets", name, pieces, {"preset": name}) for name in ("default", "best")]
        if "malstm" in chosen and data is sets[0]:
            covering = (table for table in words[::-1] if not _lacking(table, _texts(data)))
            table = next(covering, pieces)
            rows += [
                ("malstm", name, table, options) for name, options in cells.MALSTM_PARTS.items()
            ]
        for experiment, models in (("encoders", cells.ENCODERS), ("depth", cells.DEPTHS)):
            if experiment in chosen and data is sets[0]:
                rows += [(experiment, name, pieces, options) for name, options in models.items()]
        for experiment, name, table, options in rows:
            tests = sets if experiment == "encoders" else [data]
            yield from (
                Cell(experiment, name, table, data, tests, options, seed) for seed in range(seeds)
            )


def _describe(data: Data, words: list[Vectors]) -> Figures:
    texts, unknown = _texts(data), {}
    for table in (*words, default_vectors()):
        known = coverage(table, texts)
        theirs = published.on(data.name, published.UNKNOWN.get(paper_kind(table), ()))
        unknown[table.name] = {
            "by_type": known.by_type,
            "by_token": known.by_token,
            "published": theirs,
        }
    return {
        "name": data.name,
        **{
            split: f"{pairs.name}, {len(pairs):,} pairs"
            for split, pairs in zip(Data._fields[1:], data[1:], strict=True)
        },
        "vocabulary": len({word for text in words_of(texts, lower=False) for word in text}),
        "published_vocabulary": published.on(data.name, published.VOCABULARY),
        "unknown": unknown,
    }


def _measured(data: Data, runs: list[Any]) -> Figures:
    """The mean and spread of Pearson over some runs' scores."""
    test, scores = data.test, np.array(runs)
    each = [grouped_pearson(row, test.labels, test.groups) for row in scores]
    groups = [] if test.groups is None else np.unique(test.groups).tolist()
    categories = {
        group: float(
            np.mean(
                [
                    pearson(row[test.groups == group], test.labels[test.groups == group])
                    for row in scores
                ]
            )
        )
        for group in groups
    }
    spread = float(np.std(each, ddof=1)) if len(each) > 1 else math.nan
    return {
        "pearson": float(np.mean(each)),
        "spread": spread,
        "runs": each,
        "categories": categories,
    }


def _baselines(sets: list[Data]) -> Iterator[Figures]:
    for data in sets:
        facts = {
            "experiment": "study",
            "model": "baseline",
            "vectors": "word counts",
            "trained_on": None,
            "tested_on": data.name,
        }
        theirs = published.on(data.name, published.PEARSON["baseline", ""])
        yield (
            facts
            | {"published": theirs}
            | _measured(data, [term_frequency_cosine(data.test.a, data.test.b)])
        )


def _summaries(runs: list[tuple[Cell, Figures]]) -> Iterator[Figures]:
    by_cell = defaultdict(list)
    for cell, result in runs:
        by_cell[cell.experiment, cell.model, cell.vectors.name, cell.data.name].append(
            (cell, result)
        )
    for (experiment, model, vectors, trained_on), seeds in by_cell.items():
        cell, results = seeds[0][0], [result for _, result in seeds]
        for data in cell.tests:
            theirs = published.PEARSON.get((model.partition(",")[0], paper_kind(cell.vectors)), ())
            facts = {
                "experiment": experiment,
                "model": model,
                "vectors": vectors,
                "trained_on": trained_on,
                "tested_on": data.name,
            }
            if failed := next((result for result in results if "not_run" in result), None):
                yield facts | {"published": published.on(data.name, theirs)} | failed
                continue
            yield (
                facts
                | _measured(data, [result["scores"][data.name] for result in results])
                | {
                    "published": published.on(data.name, theirs),
                    "examples": np.mean(
                        [result["examples"] for result in results], axis=0
                    ).tolist(),
                    "dev": [result["dev"] for result in results],
                    "untrained": sum(result["untrained"] for result in results),
                }
            )


def _hardest(data: Data, runs: list[tuple[Cell, Figures]]) -> Figures | None:
    """The largest errors of the first LSTM that ran on a set."""
    for cell, result in runs:
        if cell.model == "LSTM" and cell.data is data and "scores" in result:
            break
    else:
        return None
    test, scores, pairs = data.test, np.array(result["scores"][data.name]), []
    for row in hardest(scores, test.labels, HARDEST):
        texts = [test.a[row], test.b[row]]
        a, b = map(Counter, words_of(texts))
        pairs.append(
            {
                "a": texts[0],
                "b": texts[1],
                "label": float(test.labels[row]),
                "score": float(scores[row]),
            }
            | {
                "near_copy": max((a - b).total(), (b - a).total()) <= 2,
                "unknown": coverage(cell.vectors, texts).unknown,
            }
        )
    return {"data": data.name, "vectors": cell.vectors.name, "pairs": pairs}
