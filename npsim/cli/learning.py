"""The commands for those who study the model."""

import statistics
from typing import Any

import click

import npsim
from npsim.cli import options
from npsim.cli.display import say, show_json, show_saved, show_table
from npsim.study.published import EXPERIMENTS


@click.command()
@options.preset
@options.together(
    *map(
        options.setting,
        (
            "encoder",
            "head",
            "loss",
            "layers",
            "bidirectional",
            "skip_connections",
            "output_gate",
            "seed",
        ),
    )
)
@options.together(options.plot("Draw error against step size"), options.as_json)
def gradcheck(as_json: bool, **more: Any) -> None:
    """Check the hand-written gradients against finite differences.

    Without options it checks every piece, and whole training steps.
    """
    reports = npsim.gradcheck(**more)
    found = [(piece, finding) for piece, report in reports.items() for finding in report.findings]
    ok = all(reports.values())
    if as_json:
        show_json(
            {"ok": ok, "findings": [{"piece": piece, **vars(finding)} for piece, finding in found]}
        )
    else:
        rows = (
            [piece, f.name, f.entries, f.kinks, f"{f.error:.1e}", f.verdict] for piece, f in found
        )
        show_table(["piece", "array", "entries", "kinks", "error", "verdict"], rows)
        for piece, finding in found:
            if finding.verdict != "ok":
                say(f"{piece}: {finding}")
        if ok:
            say(f"All {len(found)} gradients are within 1e-6 of finite differences.")
    if not ok:
        raise SystemExit(1)


@click.command()
@click.argument("a", metavar="TEXT")
@click.argument("b", metavar="TEXT")
@click.option(
    "-m", "--model", type=options.PATH, help="Default: the paper's model before any training."
)
@click.option(
    "--encoder", type=click.Choice(["lstm", "rnn", "irnn"]), help="Without -m: the cell to trace."
)
@options.together(options.plot("Draw every unit as a heat map"), options.as_json)
def trace(as_json: bool, **more: Any) -> None:
    """Follow one pair through the kernel, forward and backward.

    For each token: the mean of the gates i, f and o, and the length of every other vector.
    """
    from npsim.inspection.tracing import size

    result = npsim.trace(**more)
    if as_json:
        return show_json(result)
    say(f"{result.encoder}, raw score {result.raw:.4f}")

    def cell(name: str, units: list[float]) -> str:
        return (
            f"{statistics.mean(units):.2f}"
            if name in "ifo"
            else format(size(units), ".1e" if name[0] == "d" else ".2f")
        )

    names = [name if name in "ifo" else f"|{name}|" for name in result.a[0].units]
    for tokens in (result.a, result.b):
        rows = (
            [token.token, *(cell(*item) for item in token.units.items()), f"{token.dx:.1e}"]
            for token in tokens
        )
        show_table(["token", *names, "|dx|"], rows, " ")


@click.command()
@click.argument("data", nargs=-1, type=options.PATH)
@click.option(
    "--vectors",
    multiple=True,
    type=options.PATH,
    help="Word vectors to compare, such as GloVe and word2vec. Repeat it for each.",
)
@click.option(
    "--experiment",
    multiple=True,
    type=click.Choice([*EXPERIMENTS, "all"]),
    help="Repeat it for several. Default: study.",
)
@click.option(
    "--seeds", type=click.IntRange(1), default=3, show_default=True, help="Runs per cell."
)
@options.output(
    "The report. Its figures go beside it as JSON.", default="report.html", show_default=True
)
@options.together(options.threads, options.as_json, options.labels, options.layout)
def reproduce(as_json: bool, **more: Any) -> None:
    """Rerun the published comparison, and write a report.

    DATA are benchmarks or files of your own. Default: sick, pit and sts16. Run it again after an
    interruption, and it goes on from the finished cells.
    """
    figures = npsim.reproduce(**more)
    if as_json:
        return show_json(figures)
    show_saved(more["output"], False)
