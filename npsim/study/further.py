"""The experiments that go beyond the study's own model: trees, translation and parsing."""

import functools
import importlib.util
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from npsim.data.downloads import is_at_hand
from npsim.errors import missing_extra
from npsim.runtime.files import write_bytes
from npsim.runtime.progress import quiet
from npsim.runtime.threads import one_blas_thread
from npsim.runtime.workers import workers
from npsim.study import parsing
from npsim.study.cells import digest_of
from npsim.study.trees import experiment as trees
from npsim.study.trees.network import CELLS, HEADS
from npsim.text.vectors import Vectors, paper_kind

# npsim has no address for these data, so they must be in the folder that NPSIM_DATA names.
NEEDS = {"trees": "sick-trees", "parsing": "geoquery", "translation": "corpus/tatoeba"}

type Run = tuple[str, Callable[[], dict[str, Any]]]  # It is what the run is called, and the run.

log = logging.getLogger("npsim")


def check_libraries(chosen: list[str]) -> None:
    needs_it = "translation" in chosen and is_at_hand(NEEDS["translation"])
    if needs_it and importlib.util.find_spec("sacrebleu") is None:
        raise missing_extra("study", "The experiment on translation")


def tree_words() -> list[str]:
    splits = (trees.read_split(name, "dependency") for name in trees.SPLITS)
    return [" ".join(words) for split in splits for words in split.words]


def tree_figures(tables: list[Vectors], seeds: int, folder: Path, threads: int) -> list[Any]:
    rows = [(kind, head, table) for table in tables for kind in CELLS for head in HEADS]
    runs: list[Run] = [
        (
            f"{kind} trees, {head} head, {table.name}, seed {seed}",
            functools.partial(trees.run, kind, head, table, seed),
        )
        for kind, head, table in rows
        for seed in range(seeds)
    ]
    results = _remembered(runs, folder, threads, tables)
    return [
        {
            "trees": kind,
            "head": head,
            "vectors": table.name,
            "is_glove": paper_kind(table) == "GloVe",
        }
        | {
            split: [result[split] for result in results[k * seeds :][:seeds]]
            for split in ("dev", "test")
        }
        for k, (kind, head, table) in enumerate(rows)
    ]


def parsing_figures(seeds: int, folder: Path, threads: int) -> dict[str, Any]:
    runs: list[Run] = [
        (f"parsing, seed {k}", functools.partial(parsing.run, k)) for k in range(seeds)
    ]
    results = _remembered(runs, folder, threads, [])
    return {"test": [result["test"] for result in results], "mistakes": results[0]["mistakes"]}


def translation_figures(folder: Path, threads: int) -> dict[str, Any]:
    """There is one model, and it takes every thread."""
    from npsim.study.translation import experiment

    path = folder / f"{digest_of('translation', [])}.json"
    if not path.exists():
        with one_blas_thread:
            result = experiment.run(path.with_suffix(".safetensors"), threads)
        write_bytes(path, json.dumps(result).encode())
    return json.loads(path.read_bytes())


def _remembered(runs: list[Run], folder: Path, threads: int, tables: list[Vectors]) -> list[Any]:
    """Each run's result, from `folder` if an earlier command finished it."""
    paths = [folder / f"{digest_of(name, tables)}.json" for name, _ in runs]
    waiting = [(path, *run) for path, run in zip(paths, runs, strict=True) if not path.exists()]
    with workers(threads, processes=True) as pool:
        results = pool.map(_quietly, [work for _, _, work in waiting])
        for (path, name, _), result in zip(waiting, results, strict=True):
            write_bytes(path, json.dumps(result).encode())
            log.info(f"{name}: done")
    return [json.loads(path.read_bytes()) for path in paths]


def _quietly(work: Callable[[], Any]) -> Any:
    with quiet(), one_blas_thread:
        return work()
