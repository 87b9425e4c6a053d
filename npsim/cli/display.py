"""Results on standard output. A user's text stays text: never markup, never an escape sequence."""

import dataclasses
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from npsim.tables.output import Results

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shortened(text: str, longest: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= longest else f"{text[:longest]}…"


def say(text: str = "") -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def show_json(result: Any) -> None:
    click.echo(json.dumps(_plain(result), indent=2, default=str))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) or hasattr(value, "_asdict"):
        value = value._asdict() if hasattr(value, "_asdict") else vars(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show_table(
    columns: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "", err: bool = False
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in columns:
        table.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable("" if cell is None else str(cell))) for cell in row))
    if title:
        say(title)
    console = Console(width=None if (sys.stderr if err else sys.stdout).isatty() else 10_000)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()), err=err)


def show_results(results: Results, output: str | None, as_json: bool) -> None:
    """Say where a table went, or print it: tab-separated, or as JSON."""
    from npsim.tables.output import write_text

    if output:
        return show_saved(output, as_json)
    columns, rows = results.columns, results.rows()
    if sys.stdout.isatty():
        columns = list(map(printable, columns))
        rows = (
            [printable(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )
    write_text(sys.stdout, ".json" if as_json else ".tsv", columns, rows)


def show_saved(output: Any, as_json: bool, **facts: Any) -> None:
    if as_json:
        show_json({"output": str(output), **facts})
    else:
        note(
            f"Saved {output}"
            + "".join(f", {name} {value:,}" for name, value in facts.items())
            + "."
        )
