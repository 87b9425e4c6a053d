"""The commands that match records."""

import sys
from typing import Any

import click

import npsim
from npsim.cli import options
from npsim.cli.display import note, say, shortened, show_results, show_table

ANSWERS = {"y": True, "n": False, "s": None}
KEYS = "[y]es  [n]o  [s]kip  [u]ndo  [q]uit"
LONGEST_CELL = 400

tables = options.together(
    click.argument("left", type=options.PATH),
    click.argument("right", type=options.PATH, required=False),
    click.option("--many", is_flag=True, help="Let several left rows share one right row."),
    click.option(
        "--column",
        multiple=True,
        metavar="LEFT=RIGHT",
        help="Compare only these columns. Give it once for each; one name will do for both.",
    ),
    options.model,
)
reading = options.together(
    options.threads,
    click.option("--id-column", metavar="NAME", help="The column of ids, LEFT=RIGHT, or `none`."),
    options.file_layout,
)


@click.command()
@tables
@click.option(
    "--labels", type=options.PATH, multiple=True, help="A file from `label` or --borderline."
)
@click.option("--threshold", type=float, help="The lowest score of a match. Default: found.")
@click.option(
    "--borderline", type=options.PATH, help="Write the pairs that are worth a label here."
)
@click.option(
    "--save", type=options.PATH, help="Keep the weights and threshold, as a model for -m."
)
@options.together(options.table_output, options.escape, options.as_json, reading)
def match(output: str | None, as_json: bool, **more: Any) -> None:
    """Link the records of two tables, or group those of one.

    It finds the same thing described differently, by the evidence of every column. It needs no
    labels, and gains from a few hundred.
    """
    show_results(npsim.match(output=output, **more).table, output, as_json)


@click.command()
@tables
@options.output("A .csv or .tsv file. If it exists, labelling goes on from it.", required=True)
@reading
def label(output: str, **more: Any) -> None:
    """Label the pairs of records that would teach `match` the most.

    Each answer is saved at once, so stop when you like.
    """
    labelling = npsim.label(output=output, **more)
    while question := labelling.question():
        rows = [
            [name, *(shortened(cell, LONGEST_CELL) for cell in cells)]
            for name, *cells in question.cells
        ]
        show_table(["", "left", "right"], rows, " ")
        say(f"Are they the same?  {KEYS}    ({_count(labelling.labels)} so far)")
        key = _key()
        if key == "q":
            break
        if key != "u":
            labelling.answer(question, ANSWERS[key])
        elif not labelling.undo():
            note("There is no answer of this sitting to undo.")
    else:
        note("No pair is left to ask about.")
    if labelling.labels:
        note(f"{output} has {_count(labelling.labels)}. Pass it to `npsim match` as --labels.")


def _key() -> str:
    """A terminal needs no Enter. Other input has an answer on each line, and its end is `q`."""
    while True:
        try:
            typed = click.getchar() if sys.stdin.isatty() else sys.stdin.readline() or "q"
        except EOFError:
            return "q"
        word = typed.strip().lower()
        if word and any(whole.startswith(word) for whole in "yes no skip undo quit".split()):
            return word[0]
        if word:
            note(f"Answer {KEYS}.")


def _count(labels: dict[Any, bool]) -> str:
    yes = sum(labels.values())
    return f"{yes:,} yes and {len(labels) - yes:,} no"
