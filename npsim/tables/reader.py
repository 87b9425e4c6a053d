"""The one reader: any supported file as a `Table`. docs/files.md states its rules."""

import functools
import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from npsim.errors import NpsimError
from npsim.runtime.files import is_path
from npsim.tables import formats
from npsim.tables.contents import Contents
from npsim.tables.delimited import Lines, delimited_rows
from npsim.tables.frames import frame_table, is_frame
from npsim.tables.headers import find_start
from npsim.tables.layout import Layout
from npsim.tables.table import Row, RowSource, Table, is_filled, sample

MAX_DOCUMENT_LINE = 2**26  # A JSON document is often all on one line.

log = logging.getLogger("npsim")


def is_table(source: Any) -> bool:
    """Whether `read_table` takes it. Anything else is texts or rows in memory."""
    return is_path(source) or is_frame(source) or isinstance(source, Table | Contents)


def read_table(source: Any, layout: Layout, texts: int) -> Table:
    """`source` is a path, "-" or a data frame. `texts` is how many columns of text are needed."""
    if isinstance(source, Table):
        return source
    if is_frame(source):
        return frame_table(source)

    contents = source if isinstance(source, Contents) else Contents(source)
    name, start = contents.name, contents.open().read(200)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if start.startswith(b"PAR1\x15") or suffix == ".parquet":
        return formats.parquet_table(contents)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _below_title(name, "row", formats.sheet_rows(contents, layout.sheet), layout)

    encoding = layout.encoding or contents.encoding()
    starts_as_json = not suffix and re.match(rb'\s*(\[\s*)?\{\s*"', start)
    if suffix == ".json" or starts_as_json:
        long_lines = functools.partial(contents.lines, encoding, MAX_DOCUMENT_LINE)
        return formats.json_table(name, long_lines, contents.is_whole)
    lines = _unfenced(lambda: contents.lines(encoding))
    if suffix in (".jsonl", ".ndjson"):
        return formats.json_table(name, lines, re.match(rb"\s*\[\s*\{", start) is not None)

    has_columns = (
        suffix in (".csv", ".tsv") or layout.header or layout.text_column or layout.id_column
    )
    if rows := delimited_rows(name, lines, layout, texts, plain=texts == 1 and not has_columns):
        return _below_title(name, "line", rows, layout)

    def each_line() -> Iterator[Row]:
        return ((number, [line.rstrip("\r\n")]) for number, line in enumerate(lines(), 1) if line)

    return Table(name, ["text"], False, each_line)


def _unfenced(lines: Lines) -> Lines:
    """A table pasted from Markdown stands between two lines of backticks, which become ""."""
    if not re.fullmatch(r"```\w*\s*", next(lines(), "")):
        return lines
    fences = [k for k, line in enumerate(lines()) if line.startswith("```")]
    if len(fences) != 2:
        return lines
    return lambda: ("" if k in fences else line for k, line in enumerate(lines()))


def _below_title(name: str, unit: str, rows: RowSource, layout: Layout) -> Table:
    top = sample(rows())
    if not top:
        raise NpsimError(f"{name} is empty.")
    at, has_header = find_start(name, unit, top, layout)
    first = top[at][0]
    if at:
        log.info(f"{name}: the table starts at {unit} {first}, and what is above it is a title.")
    if has_header:
        columns = [str(cell) for cell in next(cells for n, cells in rows() if n == first)]
    else:
        log.info(f"{name}: found no header, so {unit} {first} is data.")
        columns = [f"column{k + 1}" for k in range(max(len(cells) for _, cells in top[at:]))]
    above = first if has_header else first - 1 if at else 0

    def body() -> Iterator[Row]:
        """Empty rows keep their place, but not at the end. A line without even a separator is
        only a gap, unless the table has one column.
        """
        empty: list[Row] = []
        for row in itertools.dropwhile(lambda row: row[0] <= above, rows()):
            if is_filled(row):
                yield from empty
                yield row
                empty.clear()
            elif len(row[1]) > 1 or len(columns) == 1:
                empty.append(row)

    return Table(name, columns, has_header, body, unit)
