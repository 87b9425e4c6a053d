"""Write rows of results, in the format that a file's extension names."""

import csv
import datetime
import gzip
import itertools
import json
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from npsim.errors import NpsimError, UsageError, missing_extra
from npsim.files import PathLike, check_output, replacing
from npsim.text.inputs import as_text, is_missing

FORMATS = (".csv", ".tsv", ".txt", ".jsonl", ".json", ".xlsx", ".parquet")
SHEET_ROWS, CELL_CHARACTERS = 1_048_576, 32_767  # Excel's limits

Rows = Iterable[Sequence[Any]]


class Results(NamedTuple):
    """A table that is computed as it is read."""

    columns: list[str]
    rows: Callable[[], Rows]

    def written(self, output: PathLike | None) -> "Results":
        if output:
            write_table(output, self.columns, self.rows())
        return self


def rounded(score: float) -> float:
    """Scores are repeatable to 1e-5; further digits would only be noise."""
    return round(score, 6)


def with_added(columns: Sequence[str], added: Sequence[str]) -> list[str]:
    """The input's columns, then npsim's own, renamed where they would clash."""
    names = list(columns)
    for name in added:
        while name.lower() in map(str.lower, names):
            name = f"npsim_{name}"
        names.append(name)
    return names


def check_table_output(output: PathLike, *inputs: Any) -> str:
    """Refuse early what `write_table` would refuse late, and give the format."""
    name = check_output(output, *inputs).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in FORMATS or (name.endswith(".gz") and suffix in (".xlsx", ".parquet")):
        raise UsageError(f"{output}: the extension must be one of {', '.join(FORMATS)}.")
    if suffix == ".parquet":
        try:
            import pyarrow  # noqa: F401
        except ImportError as error:
            raise missing_extra("parquet", f"Writing {output}") from error
    return suffix


def write_table(output: PathLike, columns: Sequence[str], rows: Rows) -> None:
    suffix = check_table_output(output)
    with replacing(output) as path:
        if suffix == ".xlsx":
            _write_sheet(path, columns, rows)
        elif suffix == ".parquet":
            _write_parquet(path, columns, rows)
        else:
            opener: Any = gzip.open if str(output).lower().endswith(".gz") else open
            with opener(
                path, "wt", encoding="utf-8", errors="backslashreplace", newline=""
            ) as file:
                write_text(file, suffix, columns, rows)


def write_text(file: IO[str], suffix: str, columns: Sequence[str], rows: Rows) -> None:
    if suffix in (".json", ".jsonl"):
        keys = _distinct(columns)
        records = (dict(zip(keys, map(_json_value, row), strict=True)) for row in rows)
        lines = (json.dumps(record, ensure_ascii=False, default=str) for record in records)
        if suffix == ".jsonl":
            file.writelines(f"{line}\n" for line in lines)
        else:
            file.write("[")
            file.writelines(f"{',' if k else ''}\n{line}" for k, line in enumerate(lines))
            file.write("\n]\n")
    elif suffix == ".txt" and len(columns) == 1:
        file.writelines(" ".join(as_text(row[0]).splitlines()) + "\n" for row in rows)
    else:
        writer = csv.writer(
            file,
            delimiter="," if suffix == ".csv" else "\t",
            lineterminator="\r\n" if suffix == ".csv" else "\n",
        )
        writer.writerow(columns)
        writer.writerows(rows)


def _distinct(columns: Sequence[str]) -> list[str]:
    """A repeated name would lose a column in a format that is keyed by name."""
    names: list[str] = []
    for name in columns:
        while name in names:
            name += "_"
        names.append(name)
    return names


def _json_value(value: Any) -> Any:
    return None if is_missing(value) or (isinstance(value, float) and math.isinf(value)) else value


def _write_sheet(path: Path, columns: Sequence[str], rows: Rows) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "remove_timezone": True}
    with open(path, "wb") as file, xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        styles = {
            datetime.date: book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        for y, row in enumerate(itertools.chain([columns], rows)):
            if y == SHEET_ROWS:
                raise NpsimError(
                    f"A sheet holds {SHEET_ROWS:,} rows at most. Write a .csv instead."
                )
            for x, value in enumerate(row):
                if isinstance(value, int | float) and abs(value) < 1e15:  # Excel keeps 15 digits
                    sheet.write(y, x, value)
                elif type(value) in styles:
                    sheet.write_datetime(y, x, value, styles[type(value)])
                elif len(text := as_text(value)) > CELL_CHARACTERS:
                    raise NpsimError(
                        f"Row {y} has a text of over {CELL_CHARACTERS:,} characters, which a sheet "
                        "would cut. Write a .csv instead."
                    )
                elif text.startswith("<r>") and text.endswith(
                    "</r>"
                ):  # the writer takes it for XML
                    sheet.write_rich_string(y, x, text[:1], text[1:2], text[2:])
                elif text:
                    sheet.write_string(y, x, text)  # never a formula or a link


def _write_parquet(path: Path, columns: Sequence[str], rows: Rows) -> None:
    import pyarrow
    import pyarrow.parquet

    def array(cells: Sequence[Any]) -> Any:
        try:
            return pyarrow.array(cells, from_pandas=True)
        except (pyarrow.ArrowException, OverflowError, UnicodeError):  # a column of mixed types
            return pyarrow.array(
                [as_text(cell).encode(errors="replace").decode() for cell in cells]
            )

    cells = list(zip(*rows, strict=True)) or [()] * len(columns)
    pyarrow.parquet.write_table(pyarrow.table(list(map(array, cells)), _distinct(columns)), path)
