"""The cells of the study: which models to train on what, and how one is run and remembered."""

import functools
import hashlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from npsim.errors import NpsimError
from npsim.model.metrics import pearson
from npsim.runtime.files import write_bytes
from npsim.runtime.progress import progress, quiet
from npsim.runtime.workers import workers
from npsim.study.published import EXAMPLES
from npsim.tables.pairs import Pairs
from npsim.text.vectors import Vectors
from npsim.training.config import PRESETS
from npsim.training.train import train

# The study does not say whether it scales its vectors, or how it scores its sum: all readings run.
_SUM = {"preset": "paper", "encoder": "sum", "unit_vectors": False}
STUDY: dict[str, dict[str, Any]] = {
    "LSTM": {"preset": "paper"},
    "LSTM, unscaled": {"preset": "paper", "unit_vectors": False},
    "sum": _SUM | {"head": "cosine"},
    "sum, exp(-L1)": _SUM,
}
_COMPARED = {
    "head": "cosine",
    "hidden": 128,
    "bidirectional": False,
    "pooling": "mean",
    "patience": 2,
    "principal_axes": False,
    "calibrate": False,
}
ENCODERS = {
    **{
        name: _COMPARED | {"encoder": name}
        for name in ("mean", "projection", "dan", "rnn", "irnn", "lstm")
    },
    "lstm, no output gate": _COMPARED | {"encoder": "lstm", "output_gate": False},
    "lstm, bidirectional": _COMPARED | {"encoder": "lstm", "bidirectional": True},
    "residual": _COMPARED | {"encoder": "residual", "hidden": 32, "bidirectional": True},
}
ENCODERS["irnn"] |= {"lr": 0.0005}  # at the usual rate its state explodes on long texts
DEPTHS = {
    f"{layers} layers, {'residual' if skip else 'plain'}": _COMPARED
    | {"encoder": "lstm", "hidden": 64, "layers": layers, "skip_connections": skip}
    for layers in (1, 2, 4, 8)
    for skip in (False, True)
}

_BARE = {"preset": "malstm", "pretrain": "none", "augment": 0}
_OWN_WAYS = {"unit_vectors": True, "optimizer": "adam", "lr": 0.005, "decay": 0.95, "dropout": 0.2}
MALSTM_PARTS: dict[str, dict[str, Any]] = {
    "the whole recipe": {"preset": "malstm"},
    "bare: no pre-training, no synonyms": _BARE,
    "bare, with pre-training": {"preset": "malstm", "augment": 0},
    "bare, with synonyms": {"preset": "malstm", "pretrain": "none"},
    "bare, vectors of length 1": _BARE | {"unit_vectors": True},
    "bare, at most 10 epochs": _BARE | {"epochs": 10},
    "bare, 120 epochs": _BARE | {"epochs": 120, "patience": 120},
    "bare, no calibration": _BARE | {"calibrate": False},
    "bare, weights averaged over epochs": _BARE | {"averaging": 0.7},
    "the same, with Adam on vectors of length 1": _BARE | _OWN_WAYS | {"averaging": 0.7},
}

SOURCE = Path(__file__).parent.parent

log = logging.getLogger("npsim")


class Data(NamedTuple):
    name: str
    train: Pairs
    dev: Pairs
    test: Pairs


class Cell(NamedTuple):
    experiment: str
    model: str
    vectors: Vectors
    data: Data
    tests: list[Data]  # the sets that it is scored on
    options: dict[str, Any]
    seed: int

    def key(self) -> str:
        """Changes with anything that could change the result."""
        splits = self.data.train, self.data.dev, *(data.test for data in self.tests)
        data = [(pairs.a, pairs.b, pairs.labels.tolist()) for pairs in splits]
        return digest_of((PRESETS, self.options, self.seed, data), [self.vectors])


def digest_of(facts: Any, tables: list[Vectors]) -> str:
    """A name for a result, which changes with these facts, the vectors and npsim's code."""
    digest = hashlib.sha256(repr((_code_digest(), facts, [each.name for each in tables])).encode())
    for each in tables:
        digest.update(np.ascontiguousarray(each.table[:: len(each.table) // 500 + 1]).data)
    return digest.hexdigest()[:24]


@functools.cache
def _code_digest() -> str:
    """It stands for npsim's source, which may change while its version does not."""
    sources = sorted(SOURCE.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def run_cells(cells: list[Cell], folder: Path, threads: int) -> Iterator[dict[str, Any]]:
    """Each cell's result, from `folder` if an earlier run finished it."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{cell.key()}.json" for cell in cells]
    waiting = {path: cell for path, cell in zip(paths, cells, strict=True) if not path.exists()}
    log.info(f"{len(waiting)} runs to do; {len(set(paths)) - len(waiting)} are finished already.")
    failed = {}
    with workers(threads, processes=True) as pool:
        results = progress(pool.map(_run, waiting.values()), "Running", len(waiting))
        for result, (path, cell) in zip(results, waiting.items(), strict=True):
            if "not_run" in result:  # the cause may be gone next time
                failed[path] = result
            else:
                write_bytes(path, json.dumps(result).encode())
            log.info(
                f"{cell.data.name}: {cell.model} on {cell.vectors.name}, seed {cell.seed}: "
                f"{result.get('not_run', 'done')}"
            )
    return (failed.get(path) or json.loads(path.read_bytes()) for path in paths)


def _run(cell: Cell) -> dict[str, Any]:
    data, options = cell.data, dict(cell.options)
    try:
        with quiet():
            model = train(
                data.train,
                dev=data.dev,
                avoid=[other.test for other in cell.tests],
                vectors=None if cell.vectors.name == "default" else cell.vectors,
                seed=cell.seed,
                threads=1,
                **options,
            )
        return {
            "scores": {
                other.name: model.score(other.test.a, other.test.b, 1).tolist()
                for other in cell.tests
            },
            "dev": pearson(model.score(data.dev.a, data.dev.b, 1), data.dev.labels),
            "examples": [model.score(a, b) for _, a, b, *_ in EXAMPLES],
            "untrained": not model.is_trained,
        }
    except NpsimError as error:
        return {"not_run": str(error)}
