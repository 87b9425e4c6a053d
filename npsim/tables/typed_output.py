"""Write the two formats whose cells have types: sheets and Parquet."""

import datetime
import decimal
import functools
import itertools
import json
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from npsim.errors import NpsimError
from npsim.tables.table import Typed, plain_value
from npsim.text.inputs import as_text

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_576, 16_384, 32_767  # These are Excel's limits.
SHEET_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
TIME_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # JSON can hold one, but UTF-8 cannot.


def written_text(value: Any) -> str:
    """A value, for a format that has no type for it."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=written_text)
    if isinstance(value, float) and value == value:
        return str(value)
    return as_text(value)


def distinct_names(columns: Sequence[str]) -> list[str]:
    """A repeated name would lose a column in a format that is keyed by name."""
    names: dict[str, None] = {}
    for name in columns:
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def _encodable(value: Any) -> str:
    return _HALF_CHARACTER.sub("\ufffd", written_text(value))


def write_sheet(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    import xlsxwriter

    if len(columns) > SHEET_COLUMNS:
        raise NpsimError(f"A sheet holds {SHEET_COLUMNS:,} columns at most. Write a .csv instead.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        book = xlsxwriter.Workbook(str(Path(scratch, "book.xlsx")), options)
        sheet = book.add_worksheet()
        style = functools.cache(lambda shown: book.add_format({"num_format": shown}))
        for y, row in enumerate(itertools.chain([columns], rows)):
            if y == SHEET_ROWS:
                raise NpsimError(f"A sheet holds {y:,} rows at most. Write a .csv instead.")
            for x, cell in enumerate(row):
                _write_cell(sheet, y, x, cell, style)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from error  # It wraps the OSError, such as a full disk.
        path.write_bytes(Path(book.filename).read_bytes())


def _write_cell(sheet: Any, y: int, x: int, cell: Any, style: Any) -> None:
    value = plain_value(cell)
    from_sheet = isinstance(cell, Typed) and cell.number_format is not None
    shown = (cell.number_format() if from_sheet else None) or TIME_FORMATS.get(type(value))
    if from_sheet and value in SHEET_ERRORS:
        sheet.write_formula(y, x, f"={value}", None, value)
    elif _fits_a_cell(value) or (from_sheet and not isinstance(value, str)):
        sheet.write(y, x, value, style(shown) if shown else None)
    elif len(text := _encodable(value)) > CELL_CHARACTERS:
        raise NpsimError(
            f"Row {y} has a text of over {CELL_CHARACTERS:,} characters, which a sheet would cut. "
            "Write a .csv instead."
        )
    elif text.startswith("<r>") and text.endswith("</r>"):  # The writer would take it for XML.
        sheet.write_rich_string(y, x, text[:1], text[1:2], text[2:])
    elif text:
        sheet.write_string(y, x, text)  # This never makes a formula or a link.


def _fits_a_cell(value: Any) -> bool:
    """A sheet keeps 15 digits of a number, and knows no time zones or days before 1900."""
    if isinstance(value, decimal.Decimal):
        return len(value.as_tuple().digits) <= 15 and value.is_finite()
    if isinstance(value, int | float):
        return abs(value) < (1e15 if isinstance(value, int) else 1e308)
    is_time = isinstance(value, tuple(TIME_FORMATS))
    return is_time and not getattr(value, "tzinfo", None) and getattr(value, "year", 2000) > 1900


def write_parquet(
    path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]], schema: Any
) -> None:
    """`schema` is that of a Parquet input, whose columns come first."""
    import pyarrow
    import pyarrow.parquet

    fields, arrays = list(schema or []), []
    by_column = list(zip(*rows, strict=True)) or [()] * len(columns)
    for k, (name, cells) in enumerate(zip(distinct_names(columns), by_column, strict=True)):
        arrays.append(_arrow_array(cells, fields[k].type if k < len(fields) else None))
        if k == len(fields):
            fields.append(pyarrow.field(_encodable(name), arrays[k].type))
    whole = pyarrow.schema(fields, schema.metadata if schema else None)
    pyarrow.parquet.write_table(pyarrow.Table.from_arrays(arrays, schema=whole), path)


def _arrow_array(cells: Sequence[Any], kind: Any) -> Any:
    import pyarrow

    scalars = [getattr(cell, "arrow", None) for cell in cells]
    if kind is None:
        kind = next((scalar.type for scalar in scalars if scalar is not None), None)
    if kind is not None and pyarrow.types.is_dictionary(kind):
        return _dictionary_array(cells, scalars, kind)
    if kind is not None:
        return pyarrow.array(list(map(_exact, cells)), kind)

    values = list(map(plain_value, cells))
    if any(isinstance(cell, Typed) for cell in cells):  # A sheet's empty cell is "".
        values = [None if value == "" else value for value in values]
    if any(isinstance(value, datetime.datetime) for value in values):
        values = [_with_time(value) for value in values]
    try:
        array = pyarrow.array(values, from_pandas=True)
        if "struct<>" not in str(array.type):  # Parquet has no type for an empty object.
            return array
    except pyarrow.ArrowException, OverflowError, UnicodeError:
        pass  # The column has values of several types.
    return pyarrow.array([None if value is None else _encodable(value) for value in values])


def _exact(cell: Any) -> Any:
    """A Parquet cell's own scalar. pyarrow takes a missing list only as None."""
    scalar = getattr(cell, "arrow", None)
    if scalar is None:
        return cell
    return scalar if scalar.is_valid else None


def _dictionary_array(cells: Sequence[Any], scalars: list[Any], kind: Any) -> Any:
    """The categories keep their order, which has a meaning if the type is ordered."""
    import pyarrow

    values = list(map(plain_value, cells))
    listed: list[Any] = next(
        (scalar.dictionary.to_pylist() for scalar in scalars if scalar is not None), []
    )
    categories = [value for value in dict.fromkeys(listed + values) if value is not None]
    place = {value: k for k, value in enumerate(categories)}
    indices = pyarrow.array(list(map(place.get, values)), kind.index_type)
    dictionary = pyarrow.array(categories, kind.value_type)
    return pyarrow.DictionaryArray.from_arrays(indices, dictionary, ordered=kind.ordered)


def _with_time(value: Any) -> Any:
    """A sheet gives midnight as a bare date, which would make the whole column one of dates."""
    is_date = type(value) is datetime.date
    return datetime.datetime.combine(value, datetime.time()) if is_date else value
