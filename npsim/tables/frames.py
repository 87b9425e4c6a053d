"""Data frames of any library, and lists of dicts: as tables, and back again."""

from collections.abc import Mapping, Sequence
from typing import Any

from npsim.errors import UsageError
from npsim.tables.table import Table
from npsim.tables.typed_output import distinct_names, written_text


def is_frame(source: Any) -> bool:
    if isinstance(source, list | tuple):
        return bool(source) and isinstance(source[0], Mapping)
    return hasattr(type(source), "columns") and not isinstance(source, Table)


def frame_table(source: Any) -> Table:
    if isinstance(source, list | tuple):
        return _table_of_dicts(source)
    import narwhals

    names = None
    if narwhals.dependencies.is_pandas_like_dataframe(source):
        # pandas allows names that repeat or are numbers, and narwhals does not.
        names = [str(name) for name in source.columns]
        source = source.set_axis(distinct_names(names), axis="columns")
    try:
        frame = narwhals.from_native(source)
    except (TypeError, ValueError) as error:
        raise UsageError(f"Cannot read this {type(source).__name__}: {error}") from error
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    cells = [series.to_list() for series in frame.iter_columns()]  # It is faster than by row.
    columns = names or frame.columns
    return Table(
        "the data frame",
        columns,
        True,
        lambda: enumerate(zip(*cells, strict=True), 1),
        "row",
        frame=frame,
    )


def _table_of_dicts(rows: Sequence[Any]) -> Table:
    for place, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise UsageError(f"Item {place} is {type(row).__name__}, but the first is a dict.")
    keys = list({key: None for row in rows for key in row})
    cells = [list(map(row.get, keys)) for row in rows]
    return Table("the rows", list(map(str, keys)), True, lambda: enumerate(cells, 1), "row")


def as_frame(columns: Sequence[str], rows: list[list[Any]], like: Any, kind: str | None) -> Any:
    """`like` is the narwhals frame that the rows were made from, if there was one."""
    names = distinct_names(columns)
    if kind == "dicts" or (kind is None and like is None):
        return [dict(zip(names, row, strict=True)) for row in rows]
    if kind not in (None, "pandas", "polars", "pyarrow"):
        raise UsageError(f"kind must be pandas, polars, pyarrow or dicts, not {kind!r}.")
    import narwhals

    backend: Any = kind or like.implementation
    keeps_rows = kind is None and len(like) == len(rows)
    first = len(like.columns) if keeps_rows else 0
    series = [
        _series(names[k], [row[k] for row in rows], backend) for k in range(first, len(names))
    ]
    if keeps_rows:  # The input's own columns keep their types, and pandas keeps its index.
        return like.with_columns(*series).to_native()
    return narwhals.from_dict({each.name: each for each in series}, backend=backend).to_native()


def _series(name: str, cells: list[Any], backend: Any) -> Any:
    import narwhals

    values: Any = _of_one_type(cells)
    library = narwhals.Implementation.from_backend(backend)
    if library.is_pandas_like() and set(map(type, values)) == {int, type(None)}:
        values = library.to_native_namespace().array(values)  # Or it would round them to floats.
    return narwhals.new_series(name, values, backend=backend)


def _of_one_type(cells: list[Any]) -> list[Any]:
    types = set(map(type, cells)) - {type(None)}
    if types == {int, float}:
        return [None if cell is None else float(cell) for cell in cells]
    if len(types) > 1:
        return [None if cell is None else written_text(cell) or None for cell in cells]
    return cells
