"""Write rows of results, in the format that a file's extension names."""

import csv
import gzip
import json
import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from npsim.errors import NpsimError, UsageError, missing_extra
from npsim.runtime.files import PathLike, replacing
from npsim.tables.frames import as_frame
from npsim.tables.table import Table, plain_value
from npsim.tables.typed_output import distinct_names, write_parquet, write_sheet, written_text
from npsim.text.inputs import is_missing

FORMATS = (".csv", ".tsv", ".txt", ".jsonl", ".json", ".xlsx", ".parquet")

Rows = Iterable[Sequence[Any]]

log = logging.getLogger("npsim")


@dataclass
class Results:
    """A table that is computed as it is read."""

    columns: list[str]
    cells: Callable[[], Rows]  # These rows may hold `Typed` cells.
    origin: Table | None = None  # The first columns are this table's.

    def rows(self) -> Iterator[list[Any]]:
        return (list(map(plain_value, row)) for row in self.cells())

    def to_frame(self, kind: str | None = None) -> Any:
        """A data frame of the input's kind, or else a list of dicts.

        `kind` asks for another: "pandas", "polars", "pyarrow" or "dicts".
        """
        return as_frame(self.columns, list(self.rows()), self.origin and self.origin.frame, kind)

    def __reduce__(self) -> tuple[Any, ...]:
        return Results, (self.columns, list(self.rows()).copy)

    def write(self, output: PathLike, escape: bool = True) -> None:
        suffix = table_format(output)
        with replacing(output) as path:
            if suffix == ".xlsx":
                write_sheet(path, self.columns, self.cells())
            elif suffix == ".parquet":
                write_parquet(path, self.columns, self.cells(), self.origin and self.origin.schema)
            else:
                opener: Any = gzip.open if str(output).lower().endswith(".gz") else open
                options = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
                with opener(path, "wt", **options) as file:
                    escaped = write_text(file, suffix, self.columns, self.rows(), escape)
                if escaped:
                    log.info(
                        f"{output}: cells that a spreadsheet would run as formulas: {escaped:,}. "
                        "Each got a leading apostrophe; --no-escape leaves them as they are."
                    )


def rounded(score: float) -> float:
    """Scores are repeatable to 1e-5; further digits would only be noise."""
    return round(score, 6)


def with_added(columns: Sequence[str], added: Sequence[str]) -> list[str]:
    """The input's columns, then npsim's own, renamed where they would clash."""
    names = list(columns)
    for name in added:
        while name.lower() in (taken.strip().lower() for taken in names):
            name = f"npsim_{name}"
        names.append(name)
    return names


def table_format(output: PathLike) -> str:
    """The extension that names the format. Call it early, to refuse before any work is done."""
    name = Path(output).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in FORMATS or (name.endswith(".gz") and suffix in (".xlsx", ".parquet")):
        raise UsageError(f"{output}: the extension must be one of {', '.join(FORMATS)}.")
    if suffix == ".parquet":
        try:
            import pyarrow  # noqa: F401
        except ImportError as error:
            raise missing_extra("parquet", f"Writing {output}") from error
    return suffix


def write_text(
    file: IO[str], suffix: str, columns: Sequence[str], rows: Rows, escape: bool = False
) -> int:
    """Write one of the text formats, and return the number of cells that were escaped."""
    if suffix in (".json", ".jsonl"):
        _write_json(file, columns, rows, one_document=suffix == ".json")
        return 0
    if suffix == ".txt" and len(columns) == 1:
        _write_lines(file, rows)
        return 0

    # The writer quotes a cell for a line break only if its own line ending holds that character.
    ending = "\r\n" if suffix == ".csv" else "\n"
    lines = SimpleNamespace(write=lambda line: file.write(line.removesuffix("\r\n") + ending))
    writer = csv.writer(lines, delimiter="," if suffix == ".csv" else "\t")
    escape, escaped = escape and suffix != ".txt", 0

    def written(cell: Any) -> str:
        nonlocal escaped
        if type(cell) is not str:
            return written_text(cell)
        if escape and _FORMULA_START.match(cell) and is_formula(cell):
            escaped += 1
            return f"'{cell}"
        return cell

    writer.writerow(map(written, columns))
    writer.writerows(map(written, row) for row in rows)
    return escaped


_FORMULA_START = re.compile(r"\s*[=+\-@＝＋－＠]")
_NAME = r"[^\W\d] [\w.]{0,40}"
_CALL_OR_LINK = re.compile(
    rf"""
      {_NAME} \( (?! s\) )               # +SUM(A1), but not "- item(s)"
    | ^ . {_NAME} \ + \( [^ )]* \) $     # +sum (1,2)
    | \| [^!]{{0,999}} !                 # @cmd|'/c calc'!A1, which starts another program
    | \S ! [$A-Za-z]{{1,4}} \$? \d       # +Sheet2!A1
    """,
    re.VERBOSE,
)
_PHONE_OR_NUMBER = re.compile(
    r"\+\(?\d[\d ()./-]{5,}([/,;] ?\+[\d ()./-]+|(x|ext)\.? ?\d+)?"
    r"|[+-]\s*[\d.,]+([eE][+-]?\d+)?%?|- \w+"
)
# Arithmetic is a chain of operators and operands, such as -2+A1.
_OPERAND = r'[\d.]+(?:[eE]\d+)?%?|\$?[A-Za-z]{1,3}\$?\d+|"[^"]*"'
_ARITHMETIC = re.compile(rf"([-+*/^&=<>:()\s]++({_OPERAND}))++[)\s]*")


def is_formula(cell: str) -> bool:
    """A spreadsheet runs any cell that starts with `=`. After `+`, `-` or `@` it must find a call,
    a link to another program, or arithmetic.
    """
    text = cell.strip()
    if text.startswith(("=", "＝")) or _CALL_OR_LINK.search(text):
        return True
    return not _PHONE_OR_NUMBER.fullmatch(text) and bool(_ARITHMETIC.fullmatch(text))


def _write_lines(file: IO[str], rows: Rows) -> None:
    for number, (cell,) in enumerate(rows, 1):
        text = written_text(cell)
        if "\n" in text or "\r" in text:
            raise NpsimError(f"Row {number} has a line break, so write a .csv and not a .txt.")
        file.write(f"{text}\n")


def _write_json(file: IO[str], columns: Sequence[str], rows: Rows, one_document: bool) -> None:
    keys = distinct_names(columns)
    records = (dict(zip(keys, map(json_value, row), strict=True)) for row in rows)
    lines = (json.dumps(record, ensure_ascii=False, default=written_text) for record in records)
    if one_document:
        file.write("[")
        file.writelines(f"{',' if k else ''}\n{line}" for k, line in enumerate(lines))
        file.write("\n]\n")
    else:
        file.writelines(f"{line}\n" for line in lines)


def json_value(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, list):
        return list(map(json_value, value))
    if isinstance(value, dict):
        return {key: json_value(item) for key, item in value.items()}
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    return None if is_missing(value) else value
