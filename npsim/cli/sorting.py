"""The commands that sort texts, into known categories or into themes."""

import sys
from typing import TYPE_CHECKING, Any

import click

import npsim
from npsim.cli import options
from npsim.cli.display import say, shortened, show_json, show_results, show_saved, show_table

if TYPE_CHECKING:
    from npsim.jobs.classify import CategoryEvaluation

writing = options.together(
    options.table_output, options.escape, options.threads, options.as_json, options.layout
)


@click.command()
@click.argument("file", type=options.PATH)
@click.option(
    "-m",
    "--model",
    type=options.PATH,
    required=True,
    help="A model that was trained on categories.",
)
@click.option(
    "--threshold",
    type=float,
    help="Give a category from this probability up. Default: unless the text is unlike them all.",
)
@writing
def classify(file: str, output: str | None, as_json: bool, **more: Any) -> None:
    """Give each text a category and its probability, or none where nothing fits."""
    show_results(npsim.classify(file, output=output, **more), output, as_json)


@click.command()
@click.argument("file", type=options.PATH)
@click.option("--clusters", type=int, metavar="N", help="How many themes. Default: what fits best.")
@click.option("--report", type=options.PATH, help="Write an HTML page with a map of the themes.")
@options.model
@writing
def cluster(file: str, output: str | None, as_json: bool, **more: Any) -> None:
    """Find the themes in texts that have no labels.

    It lists the themes. With -o, or into a pipe, it also writes each row with its theme.
    """
    result = npsim.cluster(file, output=output, **more)
    rows = [
        [each.number, each.size, each.name, shortened(each.typical[0], 80)]
        for each in result.themes
    ]
    is_watched = sys.stdout.isatty() and not as_json
    show_table(["cluster", "size", "theme", "a typical text"], rows, err=not is_watched)
    if output and as_json:
        show_json({"output": output, "themes": result.themes})
    elif output or not is_watched:
        show_results(result.table, output, as_json)
    if more["report"]:
        show_saved(more["report"], False)


def show_categories(result: CategoryEvaluation) -> None:
    measures = [
        ["accuracy", result.accuracy],
        ["macro F1", result.macro_f1],
        ["given no category", result.refused],
        ["accuracy if those count as wrong", result.accuracy_with_refusals],
    ]
    rows = ([name, f"{value:.4f}"] for name, value in measures)
    show_table(["", "model"], rows, f"{result.data}, {result.texts:,} texts")
    if result.unknown:
        say(
            f"{result.unknown:,} more texts are in categories that the model lacks, and "
            f"{result.unknown_refused:.0%} of them get none."
        )
    if result.confusions:
        say()
        cells = (each.values() for each in result.confusions)
        show_table(["category", "taken for", "texts"], map(list, cells), "The commonest confusions")
    if result.mislabelled:
        say()
        suspects = (
            [
                each["place"],
                each["category"],
                each["likelier"],
                f"{each['score']:.2f}",
                shortened(each["text"], 200),
            ]
            for each in result.mislabelled
        )
        show_table(["", "category", "likelier", "score", "text"], suspects, "Probably mislabelled")
