"""The one check that no command writes over its inputs, or over labels that a person filled in."""

import contextlib
import functools
import inspect
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

from npsim.errors import NpsimError, UsageError
from npsim.runtime.files import check_writable, free_name, is_path
from npsim.runtime.progress import quiet
from npsim.tables.frames import is_frame
from npsim.tables.labels import parse_label
from npsim.tables.layout import Layout, squeezed
from npsim.tables.output import FORMATS
from npsim.tables.reader import read_table
from npsim.tables.table import Table
from npsim.text.inputs import as_text

_LABEL = re.compile("labels?|(is)?duplicate|is(match|same|similar|paraphrase)")


def writes[Function: Callable[..., Any]](
    *keywords: str, beside: str = "", adds_labels: bool = False
) -> Callable[[Function], Function]:
    """Mark a public function, whose `keywords` name files to write. Every other path is an input.

    `beside` is the extension of a second file that goes beside the first output. A function that
    `adds_labels` keeps those that its output already holds.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def checked(*positional: Any, **named: Any) -> Any:
            bound = signature.bind(*positional, **named)
            bound.apply_defaults()
            arguments = bound.arguments | named
            given = [arguments.pop(keyword, None) for keyword in keywords]
            outputs = [Path(path) for path in given if path]
            if outputs and arguments.get("overwrite") is False:
                outputs[0] = free_name(outputs[0])
            if beside and outputs and outputs[0].name:
                outputs.append(outputs[0].with_suffix(beside))
            if outputs:
                _check(outputs, list(_sources(list(arguments.values()))), adds_labels)
            return function(*positional, **named)

        return cast(Function, checked)

    return decorate


def _sources(values: list[Any]) -> Iterator[Any]:
    """The paths and data frames among some arguments. A long list holds texts, not paths."""
    for value in values:
        if is_path(value) or is_frame(value):
            yield value
        elif isinstance(value, list | tuple) and len(value) <= 1000:
            yield from filter(is_path, value)


def _check(outputs: list[Path], inputs: list[Any], adds_labels: bool) -> None:
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise UsageError(f"{outputs[0]} is named twice. Give each output a file of its own.")
    for path in outputs:
        check_writable(path)
        if not path.exists():
            continue
        if any(_is_read_from(path, source) for source in filter(is_path, inputs)):
            raise NpsimError(f"{path} is also an input; choose another name for the output.")
        if not adds_labels and _has_own_labels(path, inputs):
            raise NpsimError(
                f"{path} holds labels that would be lost. Choose another name, or delete it first."
            )


def _is_read_from(path: Path, source: Any) -> bool:
    """An input may be the file itself, standard input, or a folder of vectors that holds it."""
    with contextlib.suppress(OSError, ValueError):  # The argument names no file.
        read = os.fstat(0) if source == "-" else os.stat(os.path.expanduser(source))
        return any(os.path.samestat(read, each.stat()) for each in (path, path.resolve().parent))
    return False


def _has_own_labels(path: Path, inputs: list[Any]) -> bool:
    """Labels are a person's own, unless an earlier run carried them over from an input."""
    if Path(path.name.lower().removesuffix(".gz")).suffix not in FORMATS:
        return False
    with quiet():
        tables = list(_tables_in(path))
        if not any(map(_label_columns, tables)):
            # A borderline file that was edited by hand may be unreadable, and still hold labels.
            with open(path, "rb") as file:
                return (
                    re.search(rb"label.{1,3}model_score|left_id.{1,3}right_id", file.read(4096))
                    is not None
                )
        try:
            filled = {label for table in tables for label in _labels(table)}
            for source in inputs if filled else []:
                filled -= {label for table in _tables_in(source) for label in _labels(table)}
        except NpsimError:
            return True
    return bool(filled)


def _label_columns(table: Table) -> list[int]:
    return [k for k, name in enumerate(table.columns) if _LABEL.fullmatch(squeezed(name))]


def _labels(table: Table) -> Iterator[tuple[str, float | str]]:
    """Each label that is filled in, with the first cell of its row."""
    columns = _label_columns(table)
    for _, cells in table.rows() if columns else []:
        for k in columns:
            if label := as_text(cells[k]).strip():
                value = parse_label(label)
                yield as_text(cells[0]).lstrip("'"), label if value is None else value


def _tables_in(source: Any) -> Iterator[Table]:
    """A data frame, a file's table, or each sheet of a workbook. A pipe is left unread."""
    if is_path(source) and not os.path.isfile(source):
        return
    sheets: list[Any] = [None]
    if is_path(source) and Path(source).suffix.lower() == ".xlsx":
        from python_calamine import CalamineError, CalamineWorkbook

        with contextlib.suppress(CalamineError), CalamineWorkbook.from_path(source) as book:
            sheets = book.sheet_names
    for sheet in sheets:
        with contextlib.suppress(NpsimError):
            yield read_table(source, Layout(header=True, sheet=sheet), texts=2)
