"""`npsim.cluster`: the themes in texts that have no labels."""

import logging
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from npsim.errors import NpsimError, UsageError
from npsim.jobs.index import column_means
from npsim.jobs.themes import find_themes, smoothed, telling_words
from npsim.model.builtin import as_model
from npsim.model.model import Model
from npsim.nn.arrays import Floats, Ints
from npsim.nn.ops import gather_backward, unit_forward
from npsim.reports.theme_page import theme_page
from npsim.runtime.chunks import chunks
from npsim.runtime.files import PathLike, Source, write_bytes
from npsim.runtime.progress import progress
from npsim.runtime.threads import thread_count
from npsim.tables.layout import Layout
from npsim.tables.output import Results, table_format, with_added
from npsim.tables.overwriting import writes
from npsim.tables.texts import Records, TextSource
from npsim.text.words import keys_of

SAMPLE = 6000  # Themes are found in so many distinct texts. Any others join the nearest theme.
MOST_CLUSTERS = 1000
TYPICAL_TEXTS = 5
NO_THEME = -1

log = logging.getLogger("npsim")


class Theme(NamedTuple):
    number: int
    name: str  # These are its telling words.
    size: int
    typical: list[str]


@dataclass(repr=False)
class Clusters:
    labels: list[int]  # Each text has its theme's number, or -1 if it is blank.
    themes: list[Theme]  # They are numbered from 0, the largest first.
    table: Results  # This has the input's rows, with npsim's columns added.

    def __repr__(self) -> str:
        return f"Clusters(texts={len(self.labels)}, themes={len(self.themes)})"


@writes("output", "report")
def cluster(
    texts: Source,
    model: Model | PathLike | None = None,
    *,
    clusters: int | None = None,
    report: PathLike | None = None,
    output: PathLike | None = None,
    escape: bool = True,
    threads: int | None = None,
    **layout: Any,
) -> Clusters:
    """Sort texts into `clusters` themes, or into as many as fit them best."""
    if output:
        table_format(output)
    if report and Path(report).suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{report}: the extension must be .html.")
    if clusters is not None and not (
        isinstance(clusters, numbers.Integral) and 1 <= clusters <= MOST_CLUSTERS
    ):
        raise UsageError(f"[[clusters]] must be from 1 to {MOST_CLUSTERS:,}, not {clusters!r}.")
    model, threads = as_model(model), thread_count(threads)
    source = TextSource(texts, Layout.of(layout))
    records = Records([], source.fields_of(list(source.table.rows())), {})
    distinct, place_of = _distinct_rows(records.texts)
    if len(distinct) < (clusters or 1):
        raise NpsimError(
            f"There are {len(distinct):,} distinct texts, too few for that many themes."
        )

    def encoded(places: Any) -> Floats:
        rows = distinct[places].tolist()
        fields = {name: [cells[row] for row in rows] for name, cells in records.text_fields.items()}
        return column_means(Records(rows, fields, {}), model, threads)

    # The themes of a sample, and then the nearest of them for each other text
    sample, others = np.split(np.random.default_rng(0).permutation(len(distinct)), [SAMPLE])
    vectors = encoded(sample)
    points = smoothed(vectors, clusters, threads)
    found = np.empty(len(distinct), np.int64)
    found[sample] = find_themes(vectors, points, clusters)
    centres, _ = unit_forward(gather_backward(vectors, found[sample], found[sample].max() + 1))
    for places in progress(chunks(others), "Sorting"):
        found[places] = (encoded(places) @ centres.T).argmax(axis=1)

    sizes = np.bincount(found[place_of[place_of >= 0]])
    by_size = np.argsort(-sizes, kind="stable")
    numbered = np.argsort(by_size)[found]
    labels = np.where(place_of >= 0, numbered[place_of], NO_THEME).tolist()
    sampled = [records.texts[row] for row in distinct[sample]]
    nearness = (vectors * centres[found[sample]]).sum(axis=1)
    themes = _described(sampled, numbered[sample], nearness, sizes[by_size])
    log.info(f"{sizes.sum():,} texts in {len(themes):,} themes.")

    result = Clusters(labels, themes, _table(source, labels, themes))
    if output:
        result.table.write(output, escape)
    if report:
        spread = points + vectors / 2  # The smoothed points alone would lie on top of each other.
        page = theme_page(Path(source.table.name).name, themes, sampled, numbered[sample], spread)
        write_bytes(report, page.encode(errors="backslashreplace"))
    return result


def _distinct_rows(texts: list[str]) -> tuple[Ints, Ints]:
    """-> the first row of each text, and each row's place among those; -1 for a blank row"""
    keys = keys_of(texts)  # Their order does not depend on that of the rows.
    distinct_keys, first_rows = np.unique(keys[keys != 0], return_index=True)
    return np.flatnonzero(keys)[first_rows], np.where(keys, distinct_keys.searchsorted(keys), -1)


def _described(texts: list[str], labels: Ints, nearness: Floats, sizes: Ints) -> list[Theme]:
    words = telling_words(texts, labels, len(sizes))
    nearest_first = np.argsort(-nearness, kind="stable")

    def theme(number: int) -> Theme:
        rows = nearest_first[labels[nearest_first] == number][:TYPICAL_TEXTS]
        typical = [texts[row] for row in rows]
        return Theme(
            number, ", ".join(words[number]) or typical[0][:40], int(sizes[number]), typical
        )

    return list(map(theme, range(len(sizes))))


def _table(source: TextSource, labels: list[int], themes: list[Theme]) -> Results:
    def rows() -> Iterator[list[Any]]:
        for (_, cells), label in zip(source.table.rows(), labels, strict=True):
            yield [*cells, None, None] if label == NO_THEME else [*cells, label, themes[label].name]

    return Results(
        with_added(source.table.columns, ["cluster", "theme"]), rows, source.table.schema
    )
