"""Options that several commands share. Each becomes the keyword of the same name."""

import dataclasses
from collections.abc import Callable
from typing import Any

import click

from npsim.training.config import PRESETS, TrainConfig

Decorator = Callable[[Any], Any]

PATH = click.Path(readable=False)  # npsim's own messages say what is wrong with a path


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def output(help: str, **more: Any) -> Decorator:
    return click.option("-o", "--output", type=PATH, help=help, **more)


def plot(help: str) -> Decorator:
    return click.option("--plot", type=PATH, help=f"{help} (.png, .svg or .pdf).")


def column(name: str, help: str) -> Decorator:
    return click.option(name, multiple=True, metavar="NAME", help=help)


def setting(name: str) -> Decorator:
    field = next(field for field in dataclasses.fields(TrainConfig) if field.name == name)
    flag, help = name.replace("_", "-"), field.metadata["help"]
    if isinstance(field.default, bool):
        return click.option(f"--{flag}/--no-{flag}", default=None, help=help)
    if choices := field.metadata.get("choices"):
        # Not click.Choice: a program may register an encoder after this module is imported.
        def complete(ctx: Any, parameter: Any, typed: str) -> list[str]:
            return [choice for choice in choices if choice.startswith(typed)]

        return click.option(
            f"--{flag}",
            metavar="NAME",
            help=f"{help} One of: {', '.join(choices)}.",
            shell_complete=complete,
        )
    return click.option(f"--{flag}", type=type(field.default), help=help)


model = click.option(
    "-m",
    "--model",
    type=PATH,
    help="A saved model; base (the default), mean or multilingual; or hf://owner/name.",
)
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON document."
)
threads = click.option("--threads", type=click.IntRange(1), help="Default: every core.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler.")
exact = click.option("--exact", is_flag=True, help="Score every pair, however large the job.")
rank = click.option(
    "--rank",
    type=click.Choice(["both", "meaning", "words"]),
    help="What orders the rows. Default: both, or meaning for an index of format 1.",
)
escape = click.option(
    "--escape/--no-escape",
    default=True,
    help="In a .csv or .tsv file, put an apostrophe before a cell that would run as a formula.",
)
preset = click.option(
    "--preset",
    type=click.Choice(list(PRESETS)),
    help="A named set of settings. An option overrides it.",
)
id_column = click.option("--id-column", metavar="NAME", help="The column of ids, or `none`.")

table_output = output(
    "A .csv, .tsv, .jsonl, .json, .xlsx or .parquet file. Default: standard output."
)

file_layout = together(
    click.option("--separator", metavar="CHAR", help="What separates columns: ; `tab` or `none`."),
    click.option("--header/--no-header", default=None, help="Whether a row names the columns."),
    click.option("--encoding", help="The file's encoding, such as cp1251. Default: detected."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
)
layout = together(
    column("--text-column", "A column of text, by name or number. Give it twice for pairs."),
    file_layout,
)
labels = together(
    click.option(
        "--label-column", metavar="NAME", help="The column of labels; `none` if all pairs match."
    ),
    click.option("--category-column", metavar="NAME", help="The column of categories."),
    click.option(
        "--label-range", type=(float, float), metavar="LOW HIGH", help="The labels' scale."
    ),
)
training = together(
    click.option("--dev", type=PATH, help="Pairs that choose the epoch. Default: a held-out part."),
    preset,
    click.option(
        "--vectors",
        type=PATH,
        help="A word-vector file, gensim-data name, model2vec folder, hf://owner/name or `char`.",
    ),
    click.option(
        "--max-words",
        type=click.IntRange(0),
        help="Rows of a vector file to keep, besides the data's words. Default: 100,000.",
    ),
    output("Default: model.safetensors, or the next free name."),
    threads,
    as_json,
    labels,
    layout,
    *(setting(field.name) for field in dataclasses.fields(TrainConfig)),
)
