"""The one reader: any supported file as a `Table`."""

import codecs
import gzip
import io
import itertools
import json
import logging
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npsim.data.delimited import delimited_rows
from npsim.data.headers import find_header
from npsim.data.layout import Layout, Row
from npsim.errors import NpsimError, missing_extra
from npsim.files import PathLike
from npsim.text.inputs import as_text

MAX_BYTES = 4 * 2**30
SAMPLE_ROWS = 1000

log = logging.getLogger("npsim")


@dataclass
class Table:
    name: str
    columns: list[str]
    has_header: bool
    source: Callable[[], Iterator[Row]]  # the rows below the header, afresh on each call
    unit: str = "line"
    positional: bool = False  # a caller counts on its row numbers, so empty rows stay

    def place(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"

    def rows(self) -> Iterator[Row]:
        """Each row, with exactly one cell per column."""
        width = len(self.columns)
        for number, cells in self.source() if self.positional else filled(self.source()):
            if len(cells) != width:
                if any(as_text(cell).strip() for cell in cells[width:]):
                    raise NpsimError(
                        f"{self.place(number)}: {len(cells)} fields, but the table has {width}. "
                        "Put quotes around a text that holds the separator, or pass --separator."
                    )
                cells = [*cells[:width], *[""] * (width - len(cells))]
            yield number, cells

    def sample(self) -> list[list[str]]:
        """The first rows, by column."""
        rows = [cells for _, cells in itertools.islice(self.rows(), SAMPLE_ROWS)]
        return [[as_text(row[k]).strip() for row in rows] for k in range(len(self.columns))]


def filled(rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        for cell in row[1]:
            if as_text(cell).strip():
                yield row
                break


def read_table(source: Any, layout: Layout, texts: int) -> Table:
    """`source` is a path, "-" or a data frame. `texts` is how many columns of text are needed."""
    if hasattr(source, "itertuples"):
        records = source.itertuples
        columns = [str(name) for name in source.columns]
        return Table(
            "the data frame",
            columns,
            True,
            lambda: enumerate(records(index=False, name=None), 1),
            "row",
            positional=True,
        )

    name = "standard input" if source == "-" else os.fspath(source)
    data = _read_bytes(source, name)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if data.startswith(b"PAR1") and data.endswith(b"PAR1") or suffix == ".parquet":
        return _parquet(name, data)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _with_header(name, _sheet_rows(name, data, layout.sheet), layout, "row")

    lines = _decoder(name, data, layout.encoding)
    start = "".join("".join(itertools.islice(lines(), 5)).split())
    if suffix in (".jsonl", ".ndjson", ".json") or (not suffix and start.startswith(('{"', '[{"'))):
        return _json(
            name, lines, start.startswith("[{") or (suffix == ".json" and start[:1] == "[")
        )
    plain = texts == 1 and suffix not in (".csv", ".tsv")
    rows, is_table = delimited_rows(name, lines, layout, texts, plain)
    if start.startswith("```"):
        rows = _unfenced(rows)
    if not is_table:
        return Table(name, ["text"], False, rows)
    return _with_header(name, rows, layout, "line")


def _unfenced(rows: Callable[[], Iterator[Row]]) -> Callable[[], Iterator[Row]]:
    """A table pasted from Markdown stands between two lines of backticks."""
    return lambda: (row for row in rows() if not re.fullmatch(r"```\w*\s*", "".join(row[1])))


def _read_bytes(source: PathLike, name: str) -> bytes:
    try:
        if source == "-":
            data = (
                sys.stdin.buffer.read(MAX_BYTES + 1)
                if not sys.stdin.isatty()
                else sys.stdin.buffer.read()
            )
        elif os.path.getsize(source) > MAX_BYTES:
            raise NpsimError(f"{name} is over the limit of {MAX_BYTES >> 30} GiB for a file.")
        else:
            data = Path(source).read_bytes()
        if data.startswith(b"\x1f\x8b"):
            with gzip.open(io.BytesIO(data)) as file:
                parts = iter(lambda: file.read(1 << 24), b"")
                data = b"".join(itertools.islice(parts, (MAX_BYTES >> 24) + 1))
    except (OSError, EOFError, zlib.error) as error:
        raise NpsimError(f"{name}: {getattr(error, 'strerror', None) or error}.") from error
    if len(data) > MAX_BYTES:
        raise NpsimError(f"{name} is over the limit of {MAX_BYTES >> 30} GiB for a file.")
    return data


def _decoder(name: str, data: bytes, encoding: str | None) -> Callable[[], Iterator[str]]:
    from charset_normalizer import from_bytes

    allowed = (
        [codecs.lookup(encoding).name.removesuffix("-sig")]
        if encoding
        else ["utf-8", "utf-16", "cp1252"]
    )
    found = from_bytes(data, cp_isolation=allowed, threshold=1e9, preemptive_behaviour=False).best()
    if found is None or (found.encoding in ("utf_8", "cp1252") and data[:200].count(0) > 3):
        raise NpsimError(f"{name} is not text in {' or '.join(allowed)}. Name its --encoding.")
    if found.encoding == "cp1252" and not encoding:
        log.info(f"{name} is not UTF-8: read as Windows-1252. If it is not that, pass --encoding.")
    codec = "utf_8_sig" if found.encoding == "utf_8" else found.encoding
    return lambda: io.TextIOWrapper(io.BytesIO(data), codec, newline="")


def _with_header(name: str, rows: Callable[[], Iterator[Row]], layout: Layout, unit: str) -> Table:
    top = [
        (number, [as_text(cell).strip() for cell in cells])
        for number, cells in itertools.islice(filled(rows()), SAMPLE_ROWS)
    ]
    if not top:
        raise NpsimError(f"{name} is empty.")
    at = find_header(name, top, layout)
    used = [max(k for k, cell in enumerate(cells) if cell) + 1 for _, cells in top[at or 0 :]]
    if at is None:
        log.info(f"{name}: found no header, so {unit} {top[0][0]} is data.")
        return Table(name, [f"column{k + 1}" for k in range(max(used))], False, rows, unit)
    if at:
        log.info(
            f"{name}: took {unit} {top[at][0]} as the header, and what is above it as a title."
        )
    number, cells = top[at]
    columns = [cell or f"column{k + 1}" for k, cell in enumerate(cells[: max(used)])]
    return Table(
        name, columns, True, lambda: itertools.dropwhile(lambda row: row[0] <= number, rows()), unit
    )


def _sheet_rows(name: str, data: bytes, sheet: str | None) -> Callable[[], Iterator[Row]]:
    from python_calamine import CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False)
            for title in book.sheet_names
        }
    except Exception as error:  # its own errors share no base with the zip library's
        raise NpsimError(f"{name} cannot be read as a spreadsheet: {error}.") from error
    titles = [title for title in sheets if title == sheet or (not sheet and sheets[title].height)]
    if len(titles) != 1:
        raise NpsimError(f"{name} has the sheets {', '.join(sheets)}. Choose one with --sheet.")

    def rows() -> Iterator[Row]:
        for number, cells in enumerate(sheets[titles[0]].iter_rows(), 1):
            yield number, [int(c) if isinstance(c, float) and c.is_integer() else c for c in cells]

    return rows


def _parquet(name: str, data: bytes) -> Table:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise missing_extra("parquet", f"Reading {name}") from error

    def rows() -> Iterator[Sequence[Any]]:
        try:
            file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
            yield file.schema_arrow.names
            for batch in file.iter_batches():
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise NpsimError(f"{name} cannot be read as Parquet: {error}") from error

    return Table(
        name, list(next(rows())), True, lambda: itertools.islice(enumerate(rows()), 1, None), "row"
    )


def _json(name: str, lines: Callable[[], Iterator[str]], whole: bool) -> Table:
    """JSON Lines of objects, lists or strings; or, if `whole`, one JSON array of them."""

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        number = 0
        try:
            for number, item in enumerate(json.loads("".join(lines())) if whole else lines(), 1):
                if whole or item.strip():
                    value = item if whole else json.loads(item)
                    if isinstance(value, list):
                        value = {f"column{k}": cell for k, cell in enumerate(value, 1)}
                    yield number, value if isinstance(value, dict) else {"text": value}
        except (ValueError, RecursionError) as error:
            line = number or getattr(error, "lineno", 1)
            raise NpsimError(
                f"{name}, line {line}: not valid JSON ({getattr(error, 'msg', error)})."
            ) from error

    columns = list({key: None for _, record in records() for key in record})
    if not columns:
        raise NpsimError(f"{name} is empty.")
    return Table(
        name,
        columns,
        True,
        lambda: ((number, [record.get(key) for key in columns]) for number, record in records()),
        "item" if whole else "line",
    )
