"""Read the formats that know their own cells: sheets, Parquet and JSON."""

import functools
import json
import logging
import zipfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from npsim.errors import NpsimError, missing_extra
from npsim.tables.contents import MAX_LINE, Contents, check_size
from npsim.tables.table import Row, RowSource, Table, Typed

log = logging.getLogger("npsim")


def sheet_rows(contents: Contents, wanted: str | None) -> RowSource:
    """The rows of the wanted sheet, or of the only visible one that has content."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    try:
        if zipfile.is_zipfile(contents.open()):
            parts = zipfile.ZipFile(contents.open()).infolist()
            check_size(contents.name, sum(part.file_size for part in parts))
        book = CalamineWorkbook.from_filelike(contents.open())
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        titles = [t for t in book.sheet_names if t == wanted or (not wanted and t in shown)]
        # OpenDocument sheets have no merged cells to give, and would refuse to be asked.
        merged = not contents.name.lower().endswith((".ods", ".ods.gz"))
        opened = (book.get_sheet_by_name(title, load_merged_cells=merged) for title in titles)
        sheets = [sheet for sheet in opened if sheet.height]
        if len(sheets) != 1:
            listed = ", ".join(book.sheet_names)
            raise NpsimError(f"{contents.name} has the sheets {listed}. Choose one with [[sheet]].")
        grid: Any = sheets[0].to_python(skip_empty_area=False, preserve_errors=True)
    except NpsimError:
        raise
    except Exception as error:  # Its own errors share no base with the zip library's.
        raise NpsimError(f"{contents.name} cannot be read as a spreadsheet: {error}.") from error

    formats = functools.cache(lambda: _number_formats(contents, sheets[0].name))

    def typed(value: Any, place: tuple[int, int]) -> Any:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if hasattr(value, "value"):  # This is an error, such as #N/A.
            return Typed(value.value, lambda: None)
        return value if isinstance(value, str) else Typed(value, lambda: formats().get(place))

    rows = [[typed(value, (y, x)) for x, value in enumerate(row)] for y, row in enumerate(grid)]
    _fill_merged(rows, sheets[0])
    return lambda: enumerate(rows, 1)


def _fill_merged(rows: list[list[Any]], sheet: Any) -> None:
    """Every cell of a merged range has its value, unless the range is a title by itself."""
    from python_calamine import MergedCellsNotSupported

    try:
        ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        return
    for (top, left), (bottom, right) in ranges:
        first = rows[top] if top < len(rows) else []
        if left < len(first) and (left == right or sum(cell != "" for cell in first) > 1):
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [first[left]] * len(row[left : right + 1])


def _number_formats(contents: Contents, title: str) -> dict[tuple[int, int], str]:
    """How an .xlsx file displays each cell. This is slow, so only a writer of sheets asks."""
    import openpyxl

    try:
        sheet = openpyxl.load_workbook(contents.open(), read_only=True)[title]
    except OSError, KeyError, zipfile.BadZipFile:  # It is a workbook of another kind.
        return {}
    sheet.reset_dimensions()
    cells = (cell for row in sheet.iter_rows() for cell in row if cell.value is not None)
    return {(cell.row - 1, cell.column - 1): cell.number_format for cell in cells}


def parquet_table(contents: Contents) -> Table:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise missing_extra("parquet", f"Reading {contents.name}") from error

    def cells_of(column: Any) -> list[Any]:
        if column.type in (pyarrow.string(), pyarrow.int64(), pyarrow.bool_()):
            return column.to_pylist()
        # Python's own times stop at microseconds, so finer ones are shown as text.
        is_fine = getattr(column.type, "unit", "") == "ns"
        values = (column.cast(pyarrow.string()) if is_fine else column).to_pylist()
        return [Typed(value, arrow=scalar) for value, scalar in zip(values, column, strict=True)]

    def schema_then_rows() -> Iterator[Any]:
        try:
            file = pyarrow.parquet.ParquetFile(contents.open())
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_size(contents.name, sum(group.total_byte_size for group in groups))
            yield file.schema_arrow
            # Batches are small, as a small file may unpack to very long texts.
            for batch in file.iter_batches(32):
                if batch.nbytes > 4 * MAX_LINE:
                    raise ValueError(
                        f"32 of its rows are over the limit of {4 * MAX_LINE:,} bytes."
                    )
                yield from zip(*map(cells_of, batch.columns), strict=True)
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise NpsimError(f"{contents.name} cannot be read as Parquet: {error}") from error

    def rows() -> Iterator[Row]:
        return (row for row in enumerate(schema_then_rows()) if row[0] > 0)

    schema = next(schema_then_rows())
    return Table(contents.name, schema.names, True, rows, "row", schema)


def json_table(name: str, lines: Callable[[], Iterator[str]], whole: bool) -> Table:
    """JSON Lines of objects, lists or strings. If `whole`, it may be one document that has them."""
    items = _listed_items(name, "".join(lines())) if whole else None

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        parsed: Iterable[tuple[int, Any]] = enumerate(items or [], 1)
        if items is None:
            filled = ((number, line) for number, line in enumerate(lines(), 1) if line.strip())
            parsed = ((number, _parse(name, line, number)[0]) for number, line in filled)
        for number, value in parsed:
            if isinstance(value, list):
                value = {f"column{k}": cell for k, cell in enumerate(value, 1)}
            yield number, value if isinstance(value, dict) else {"text": value}

    def rows() -> Iterator[Row]:
        known = set(columns)
        for number, record in records():
            if not record.keys() <= known:  # It has come through a pipe, after the first lines.
                log.info(f"{name}, line {number}: keys that no earlier line had are left out.")
                known.update(record)
            yield number, [record.get(key) for key in columns]

    columns = list({key: None for _, record in records() for key in record})
    if not columns:
        raise NpsimError(f"{name} is empty.")
    return Table(name, columns, True, rows, "line" if items is None else "item")


def _listed_items(name: str, text: str) -> list[Any] | None:
    """The items of a list, which may be wrapped in an object. JSON Lines give None."""
    document, has_more = _parse(name, text, 1, may_go_on=True)
    if has_more or not isinstance(document, list | dict):
        return None
    if isinstance(document, list):
        return document
    if isinstance(document.get("text"), str):
        return [document]
    nested = [key for key, value in document.items() if isinstance(value, list | dict)]
    lists = [document[key] for key in nested if isinstance(document[key], list)]
    if nested and len(lists) != 1:
        raise NpsimError(f"{name} is an object with {', '.join(nested)}, not one list of rows.")
    return lists[0] if lists else [document]


def _parse(name: str, text: str, line: int, may_go_on: bool = False) -> tuple[Any, bool]:
    """A value, and whether more values follow it."""
    try:
        return json.loads(text), False
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        if may_go_on and reason == "Extra data":
            return None, True
        line += getattr(error, "lineno", 1) - 1 if may_go_on else 0
        raise NpsimError(f"{name}, line {line}: not valid JSON ({reason}).") from error
