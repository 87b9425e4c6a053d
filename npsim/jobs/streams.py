"""`npsim.embed` and `npsim.score_pairs`: a model over a whole file, a batch at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from npsim.data.benchmarks import benchmark_name, load_pairs
from npsim.errors import UsageError
from npsim.model.builtin import as_model
from npsim.model.model import CHUNK, Model
from npsim.nn.arrays import Floats
from npsim.runtime.chunks import chunks
from npsim.runtime.files import PathLike, Source, replacing
from npsim.runtime.progress import progress
from npsim.runtime.threads import thread_count
from npsim.runtime.workers import workers
from npsim.tables.layout import Layout
from npsim.tables.output import Results, rounded, table_format, with_added
from npsim.tables.overwriting import writes
from npsim.tables.pairs import pair_table
from npsim.tables.texts import TextSource, cell_text


@writes("output")
def embed(
    texts: Source,
    model: Model | PathLike | None = None,
    *,
    output: PathLike,
    scheduler: str | None = None,
    threads: int | None = None,
    **layout: Any,
) -> tuple[int, int]:
    """Write one float32 row per text to a .npy file, and return the array's shape."""
    if Path(output).suffix.lower() != ".npy":
        raise UsageError(f"{Path(output)}: the extension must be .npy.")
    model, source = as_model(model), TextSource(texts, Layout.of(layout))
    count, width = 0, model.encode([]).shape[1]

    def write_header(file: Any) -> None:  # NumPy leaves room in it for the row count to grow
        file.seek(0)
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (count, width)}
        )

    with (
        workers(thread_count(threads), scheduler) as pool,
        replacing(output) as path,
        open(path, "wb") as file,
    ):
        write_header(file)
        for vectors in progress(
            pool.map(_encode, chunks(source.texts(), CHUNK), model), "Embedding"
        ):
            file.write(vectors.astype("<f4", copy=False).data)
            count += len(vectors)
        write_header(file)
    return count, width


def _encode(texts: list[str], model: Model) -> Floats:
    return model.encode(texts, threads=1)


@writes("output")
def score_pairs(
    pairs: Source,
    model: Model | PathLike | None = None,
    *,
    output: PathLike | None = None,
    escape: bool = True,
    threads: int | None = None,
    **layout: Any,
) -> Results:
    """The rows of a file of pairs, with a `score` column added. Labels are not needed."""
    if output:
        table_format(output)
    if benchmark_name(pairs):
        loaded = load_pairs(pairs, "test")
        pairs = list(zip(loaded.a, loaded.b, loaded.values.tolist(), strict=True))
    model = as_model(model)
    table, *sides, _ = pair_table(pairs, Layout.of(layout), labelled=False)

    def rows() -> Iterator[list[Any]]:
        for batch in progress(chunks(table.rows(), 2 * CHUNK), "Scoring"):
            a, b = (
                [cell_text(table, number, cells[side]) for number, cells in batch] for side in sides
            )
            for (_, cells), score in zip(batch, model.score(a, b, threads).tolist(), strict=True):
                yield [*cells, rounded(score)]

    results = Results(with_added(table.columns, ["score"]), rows, table)
    if output:
        results.write(output, escape)
    return results
