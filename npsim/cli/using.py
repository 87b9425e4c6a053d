"""The commands that put a model to work."""

import sys
from typing import Any

import click

import npsim
from npsim.cli import options
from npsim.cli.display import note, say, show_json, show_results, show_saved, show_table


@click.command()
@click.argument("texts", nargs=-1, metavar="[TEXT TEXT]")
@click.option("--pairs", type=options.PATH, help="A file of pairs, or - for standard input.")
@options.together(
    options.model,
    options.table_output,
    options.escape,
    options.threads,
    options.as_json,
    options.layout,
)
def score(
    texts: tuple[str, ...],
    pairs: str | None,
    model: str | None,
    output: str | None,
    as_json: bool,
    **more: Any,
) -> None:
    """Score two texts from 0 to 1, or every pair in a file."""
    if len(texts) != (0 if pairs else 2) or (output and not pairs):
        raise click.UsageError(
            "Give two texts, each in quotes; or --pairs FILE, with -o if you like."
        )
    if pairs:
        return show_results(npsim.score_pairs(pairs, model, output=output, **more), output, as_json)
    loaded = npsim.load(model)
    value = loaded.score(texts[0], texts[1])
    if unknown := loaded.unknown_words(texts):
        note(f"No vector for: {', '.join(unknown)}. Such words all look alike to this model.")
    if as_json:
        return show_json({"score": value, "match": value >= loaded.thresholds.match})
    say(f"{value:.4f}")


@click.command()
@click.argument("a", metavar="TEXT")
@click.argument("b", metavar="TEXT")
@options.together(options.model, options.output("Also write an HTML page."), options.as_json)
def explain(a: str, b: str, model: str | None, output: str | None, as_json: bool) -> None:
    """Show which words drove a score, and which have a partner."""
    result = npsim.explain(a, b, model, output)
    if as_json:
        return show_json(vars(result) | {"aligned": result.aligned, "unmatched": result.unmatched})
    say(f"score {result.score:.4f}")
    largest = max((word.importance for word in result.a + result.b), default=0) or 1
    for title, (side, other) in zip(("first text", "second text"), result.sides(), strict=True):
        rows = [
            [
                word.text + " (unknown)" * (not word.known),
                f"{word.importance:4.0%} " + "#" * round(12 * word.importance / largest),
                "(none)"
                if word.partner is None
                else f"{other[word.partner].text} ({word.similarity:.2f})",
            ]
            for word in side
        ]
        show_table([title, "importance", "partner"], rows, " ")
    if output:
        show_saved(output, False)


@click.command()
@click.argument("file", type=options.PATH)
@options.together(
    options.model,
    options.output("A .npy file.", required=True),
    options.scheduler,
    options.threads,
    options.as_json,
    options.layout,
)
def embed(file: str, model: str | None, output: str, as_json: bool, **more: Any) -> None:
    """Write a vector for each text in a file (- for standard input)."""
    rows, width = npsim.embed(file, model, output=output, **more)
    show_saved(output, as_json, rows=rows, width=width)


@click.command()
@click.argument("file", type=options.PATH, required=False)
@click.option(
    "--update",
    type=options.PATH,
    metavar="INDEX",
    help="Add FILE's rows to this index. Each replaces any row with its id.",
)
@click.option("--remove", multiple=True, metavar="ID", help="With --update: remove this row.")
@options.together(
    options.model,
    options.output("A new index file."),
    options.threads,
    options.as_json,
    options.id_column,
    options.layout,
)
def index(file: str | None, model: str | None, as_json: bool, **more: Any) -> None:
    """Embed a corpus once, for `search --corpus` and `serve`; or update an index."""
    path = more["output"] or more["update"]
    if not path:
        raise click.UsageError("Give -o INDEX for a new index, or --update INDEX.")
    show_saved(path, as_json, rows=len(npsim.index(file, model, **more)))


def _conditions(ctx: Any, parameter: Any, given: tuple[str, ...]) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for condition in given:
        column, sign, value = condition.partition("=")
        if not sign:
            raise click.BadParameter("write it as COLUMN=VALUE.")
        conditions.setdefault(column.strip(), []).append(value)
    return conditions


@click.command()
@click.argument("query", required=False)
@click.option(
    "--corpus", type=options.PATH, required=True, help="A file of texts, or a saved index."
)
@click.option("--queries", type=options.PATH, help="A file of queries, or - for standard input.")
@click.option(
    "-k", type=click.IntRange(1), default=10, show_default=True, help="Results per query."
)
@click.option(
    "--threshold",
    metavar="X|auto",
    help="Below this score is no match. auto: the model's yes/no threshold.",
)
@click.option(
    "--skip-self",
    is_flag=True,
    help="A query does not find its own row. With no queries, each row of the corpus is one.",
)
@click.option(
    "--where",
    multiple=True,
    metavar="COLUMN=VALUE",
    callback=_conditions,
    help="Only rows with this value. Give a column twice to allow either value.",
)
@options.column("--query-column", "The queries' column of text.")
@options.together(
    options.rank,
    options.model,
    options.table_output,
    options.escape,
    options.exact,
    options.threads,
    options.as_json,
    options.id_column,
    options.layout,
)
def search(
    query: str | None, queries: str | None, output: str | None, as_json: bool, **more: Any
) -> None:
    """Find the texts in a corpus that are most like a query."""
    given = [asked for asked in (queries, query) if asked is not None]
    if len(given) != 1 and (given or not more["skip_self"]):
        raise click.UsageError("Give one QUERY in quotes, or --queries FILE, or --skip-self.")
    if queries == "-" and hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(line_buffering=True)  # The asker may be waiting for each answer.
    results = npsim.search_file(queries if query is None else [query], output=output, **more)
    if query is None or output:
        return show_results(results, output, as_json)
    from npsim.tables.output import with_added

    others = [name.removeprefix("match_") for name in results.columns[4:-1]]
    names = with_added(others, ["id", "text", "score"])
    hits = [row for row in results.rows() if row[1]]
    if as_json:
        return show_json(
            [dict(zip(names, (*row[4:-1], *row[2:4], row[-1]), strict=True)) for row in hits]
        )
    if not hits:
        return say("no match")
    show_table(["score", "id", "text", *others], ([f"{row[-1]:.4f}", *row[2:-1]] for row in hits))


@click.command()
@click.argument("file", type=options.PATH)
@click.option(
    "--threshold",
    type=float,
    help="Also merge rows that differ in ordinary words, from this score up.",
)
@click.option(
    "--precision", type=float, help="The same, with the threshold that had this precision on dev."
)
@click.option(
    "--against", type=options.PATH, help="Look for duplicates of this file's rows instead."
)
@options.column("--against-column", "That file's column of text.")
@click.option("--kept-only", is_flag=True, help="Write only the kept rows, with no added columns.")
@click.option(
    "--borderline", type=options.PATH, help="Write the doubtful pairs here, to label and train on."
)
@click.option(
    "--guard/--no-guard",
    default=True,
    help="Account for every difference between two rows, or go by the score alone.",
)
@options.together(
    options.model,
    options.table_output,
    options.escape,
    options.exact,
    options.threads,
    options.as_json,
    options.id_column,
    options.layout,
)
def dedupe(file: str, output: str | None, as_json: bool, **more: Any) -> None:
    """Mark the rows of a file that repeat an earlier one.

    By default, rows merge only if all that differs is harmless, such as case, spacing,
    punctuation, articles, inflection or a typo.
    """
    show_results(npsim.dedupe(file, output=output, **more).table, output, as_json)


@click.command()
@click.option("--index", type=options.PATH, help="A saved index, for /search.")
@click.option("--writable", is_flag=True, help="Let requests add and remove the index's rows.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs an API key.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 takes a free one.",
)
@click.option(
    "--api-key",
    envvar="NPSIM_API_KEY",
    show_envvar=True,
    help="Requests must carry it as a bearer token.",
)
@options.together(options.model, options.exact, options.threads)
def serve(model: str | None, **more: Any) -> None:
    """Answer requests over HTTP, in OpenAI's and Cohere's forms too."""
    npsim.serve(model, **more)


@click.command()
@options.together(options.model, options.output("A .onnx file.", required=True), options.as_json)
def export(model: str | None, output: str, as_json: bool) -> None:
    """Write a model's encoder as ONNX, with its tokeniser beside it."""
    graph, tokenizer = npsim.export(model, output)
    if as_json:
        return show_json({"output": str(graph), "tokenizer": str(tokenizer)})
    show_saved(f"{graph} and {tokenizer}", False)
