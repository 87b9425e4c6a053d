"""`npsim.cluster`: the themes in texts that have no labels."""

import logging
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from npsim.errors import NpsimError, UsageError
from npsim.indexing.corpus import column_means
from npsim.jobs.themes import boilerplate, find_themes, smoothed, telling_words, without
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
    if not len(distinct):
        raise NpsimError(f"{source.table.name} has no text.")
    if len(distinct) < (clusters or 1):
        raise NpsimError(f"{len(distinct):,} distinct texts are too few for {clusters:,} themes.")

    sample, others = np.split(np.random.default_rng(0).permutation(len(distinct)), [SAMPLE])
    finder = _ThemeFinder(records, distinct[sample], model, clusters, threads)
    found = np.empty(len(distinct), np.int64)
    found[sample] = finder.labels
    for places in progress(chunks(others), "Sorting"):
        found[places] = finder.nearest_themes(distinct[places])

    sizes = np.bincount(found[place_of[place_of >= 0]])
    by_size = np.argsort(-sizes, kind="stable")
    numbered = np.argsort(by_size)[found]
    labels = np.where(place_of >= 0, numbered[place_of], NO_THEME).tolist()
    themes = _described(finder.texts, numbered[sample], finder.nearness(), sizes[by_size])
    log.info(f"{sizes.sum():,} texts in {len(themes):,} themes.")

    result = Clusters(labels, themes, _table(source, labels, themes))
    if output:
        result.table.write(output, escape)
    if report:
        name = Path(source.table.name).name
        page = theme_page(name, themes, finder.texts, numbered[sample], finder.spread_points())
        write_bytes(report, page.encode(errors="backslashreplace"))
    return result


class _ThemeFinder:
    """It finds the themes of a sample of rows, and then the nearest of those for any other row."""

    def __init__(
        self, records: Records, sample: Ints, model: Model, wanted: int | None, threads: int
    ) -> None:
        self.records, self.model, self.threads = records, model, threads
        # A short column that many rows share, such as a subject, is no signature.
        self.longest = max(records.columns, key=lambda cells: sum(map(len, cells)))
        self.signatures = boilerplate([self.longest[row] for row in sample])
        own = self._own_words(sample)
        self.texts = own.texts
        self.vectors = column_means(own, model, threads)
        self.points = smoothed(self.vectors, wanted, threads)
        self.labels = find_themes(self.vectors, self.points, wanted).astype(np.int64)
        sums = gather_backward(self.vectors, self.labels, int(self.labels.max()) + 1)
        self.centres, _ = unit_forward(sums)

    def nearest_themes(self, rows: Ints) -> Ints:
        vectors = column_means(self._own_words(rows), self.model, self.threads)
        return (vectors @ self.centres.T).argmax(axis=1)

    def nearness(self) -> Floats:
        """The cosine of each text of the sample with its theme's centre."""
        return (self.vectors * self.centres[self.labels]).sum(axis=1)

    def spread_points(self) -> Floats:
        """On a map, the smoothed points alone would lie on top of each other."""
        return self.points + self.vectors / 2

    def _own_words(self, rows: Ints) -> Records:
        fields = {}
        for name, column in self.records.text_fields.items():
            fields[name] = [column[row] for row in rows]
            if self.signatures and column is self.longest:
                fields[name] = [without(self.signatures, cell) for cell in fields[name]]
        return Records(rows.tolist(), fields, {})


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

    return Results(with_added(source.table.columns, ["cluster", "theme"]), rows, source.table)
