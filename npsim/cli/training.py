"""The commands that make and judge a model."""

import shlex
from typing import Any

import click

import npsim
from npsim.cli import options
from npsim.cli.display import note, say, show_json, show_table
from npsim.cli.sorting import show_categories
from npsim.runtime.files import free_name
from npsim.training.config import DISTILL_SETTINGS, MOST_TEXTS

DEFAULT_MODEL = "model.safetensors"


@click.command()
@click.argument("data", required=False, type=options.PATH)
@click.option(
    "--from",
    "from_model",
    type=options.PATH,
    help="Go on training this model, or start from mean or multilingual.",
)
@options.plot("Draw the learning curves")
@options.training
def train(data: str | None, output: str | None, as_json: bool, **settings: Any) -> None:
    """Train a model on labelled pairs of texts, or on texts with categories.

    DATA is a file, or a benchmark: sick, sts16, pit, stsb or msrp. Without it, a bundled sample
    is used. Rows are two texts and a label (a grade, or yes/no), or just two texts that match.
    A file with a column named `category` or `intent` gives a model for `classify`.
    """
    path = output or str(free_name(DEFAULT_MODEL))
    model = npsim.train(data, output=path, overwrite=bool(output), **settings)
    path = str(model.saved_to)
    if as_json:
        facts: dict[str, Any] = {"model": path, "trained": model.is_trained}
        facts["label_range"] = model.label_range
        if model.categories:
            accuracy = model.provenance.get("held_out_accuracy")
            facts |= {"categories": model.categories.names, "held_out_accuracy": accuracy}
        return show_json(facts | {"thresholds": _thresholds(model), "history": model.history})
    say(f"Saved {path}")
    pair = '"my order has not arrived" "my order has arrived"'
    commands = f"score {pair}", f"explain {pair}", "dedupe YOUR_FILE.csv"
    note("Try next:")
    for command in ["classify YOUR_FILE.csv"] if model.categories else commands:
        note(f"  npsim {command} -m {shlex.quote(path)}")
    if data is None:
        note("  npsim train YOUR_PAIRS.csv    (the sample is only a demonstration)")


@click.command()
@click.argument("texts", type=options.PATH)
@click.option(
    "--teacher",
    type=options.PATH,
    metavar="NAME|FOLDER|VECTORS.npy",
    help="A sentence-transformers model, or a vector for each row. Default: all-MiniLM-L6-v2.",
)
@click.option(
    "--max-texts",
    type=int,
    default=MOST_TEXTS,
    show_default=True,
    help="From more distinct texts than this, take a sample.",
)
@options.together(
    options.output("Default: model.safetensors, or the next free name."),
    options.scheduler,
    options.threads,
    options.as_json,
    options.layout,
    *map(options.setting, DISTILL_SETTINGS),
)
def distill(texts: str, output: str | None, as_json: bool, **settings: Any) -> None:
    """Train a model on texts with no labels, by learning a teacher's similarities."""
    model = npsim.distill(texts, output=output or DEFAULT_MODEL, overwrite=bool(output), **settings)
    if as_json:
        facts = {"model": str(model.saved_to), "agreement": model.provenance["agreement"]}
        return show_json(facts | {"thresholds": _thresholds(model), "history": model.history})
    say(f"Saved {model.saved_to}")


def _thresholds(model: npsim.Model) -> dict[str, float]:
    dedupe, _ = model.thresholds.dedupe(model.thresholds.precision)
    return {"match": model.thresholds.match, "dedupe": dedupe}


@click.command()
@click.argument("data", type=options.PATH)
@click.option("--trials", type=click.IntRange(1), help="How many settings to try. Default: 20.")
@click.option(
    "--seconds", type=click.FloatRange(0, min_open=True), help="Stop searching after this long."
)
@options.scheduler
@options.training
def tune(data: str, output: str | None, as_json: bool, **settings: Any) -> None:
    """Search at random for the settings that do best on dev.

    It saves the best model, and prints the command that trains it. A setting that you give is
    held fixed.
    """
    tuned = npsim.tune(
        data, output=output or free_name(DEFAULT_MODEL), overwrite=bool(output), **settings
    )
    if as_json:
        return show_json(
            {"model": str(tuned.model.saved_to), "command": tuned.command, "trials": tuned.trials}
        )
    say(f"Saved {tuned.model.saved_to}. To train it again:")
    say(tuned.command)


@click.command("eval")
@click.argument("data", type=options.PATH)
@options.model
@click.option(
    "--hardest",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="List the N pairs with the largest errors, or N rows that may be mislabelled.",
)
@click.option(
    "--corpus",
    type=options.PATH,
    help="Also measure search among these texts, and its false answers.",
)
@options.column("--corpus-column", "The corpus's column of text.")
@options.together(options.rank, options.threads, options.as_json, options.labels, options.layout)
def evaluate(data: str, model: str | None, as_json: bool, **more: Any) -> None:
    """Measure a model on labelled pairs, or on texts with categories.

    DATA is a file, or a benchmark's test split, or another split such as sick:dev.
    """
    from npsim.jobs.classify import CategoryEvaluation

    result = npsim.evaluate(model, data, **more)
    if as_json:
        return show_json(result)
    if isinstance(result, CategoryEvaluation):
        return show_categories(result)

    def shown(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.4f}"

    rows = [
        [
            name,
            shown(getattr(result, name)),
            "{:.3f} to {:.3f}".format(*interval) if interval else "",
        ]
        + [shown(values[name]) if name in values else "" for values in result.baselines.values()]
        for name, interval in result.intervals.items()
    ]
    show_table(
        ["", "model" if model else "base", "95% interval", *result.baselines],
        rows,
        f"{result.data}, {result.pairs:,} pairs",
    )
    if "accuracy" in result.intervals or "answered" in result.intervals:
        say(f"A score of {result.threshold:.3f} or more is a yes.")
    if result.categories:
        show_table(
            ["category", "pearson"],
            ([name, shown(value)] for name, value in result.categories.items()),
            " ",
        )
    if result.hardest:
        rows = [
            [f"{pair['label']:.2f}", f"{pair['score']:.2f}", pair["a"], pair["b"]]
            for pair in result.hardest
        ]
        show_table(["label", "score", "first text", "second text"], rows, " ")
    for line in result.notes:
        say(line)
