"""The study's figures as one self-contained page."""

import html
from collections.abc import Iterator
from typing import Any

from npsim.reports.figures import bar_chart
from npsim.reports.pages import heading, image, page, paragraph, table
from npsim.study import further_report, published

Figures = dict[str, Any]

METHOD = """The study's LSTM has 50 units, and the score is exp(-L1) of its two last states.
It is trained with Adam at a rate of 0.01 and a decay of 0.98, in batches of 30, with dropout 0.5,
for at most 10 epochs with a patience of 5. Where the study is silent, these runs use squared error,
a clipping norm of 1, N(0, 0.02) weights, a forget bias of 2.5, one dropout mask per batch on the
input vectors, and input vectors scaled to length 1 (or, in the rows marked unscaled, as they come).
The sum is scored by cosine, and again by exp(-L1). Character vectors are trained; all others are
frozen. The baseline is the cosine of lower-cased word counts. The vectors called default are
WordLlama's 256-d wordpieces. The malstm rows also pre-train on STS 2012-14 and add 10,022 pairs
with WordNet synonyms. No dev or test pair is trained on."""
SOURCES = """Published figures: Espinosa, An Empirical Study on End-to-End Sentence Modelling;
Mueller and Thyagarajan 2016; Mitchell and Lapata 2010; Blacoe and Lapata 2012; Tai et al. 2015;
Gimpel 2012; Johnson et al. 2017. Data: SICK (Marelli et al. 2014), PIT (Xu et al. 2015),
SemEval STS (Agirre et al. 2012 to 2016), Tatoeba and GeoQuery (Zelle and Mooney 1996), each under
its own terms."""


def render(figures: Figures) -> str:
    sections = (
        _main,
        _data,
        _categories,
        _examples,
        _hardest,
        _encoders,
        _depth,
        *further_report.SECTIONS,
        _organisers,
    )
    body = [part for section in sections for part in section(figures)]
    title = "Sentence similarity with a Manhattan LSTM: a reproduction"
    method = [heading("Method"), paragraph(METHOD)] if figures["cells"] else []
    return page(title, "\n".join([f"<h1>{title}</h1>", *body, *method, paragraph(SOURCES, "note")]))


def _number(value: float | None, spec: str = ".3f") -> str:
    return "" if value is None else format(value, spec)


def _cell(cell: Figures | None) -> str:
    if cell is None or "not_run" in cell:
        return "" if cell is None else "not run"
    spread = f" ± {cell['spread']:.3f}" if cell["spread"] else ""
    fallback = " †" if cell["experiment"] == "presets" and cell["untrained"] else ""
    return (_number(cell["pearson"]) or "undefined") + spread + fallback


def _rows(figures: Figures, *experiments: str) -> dict[tuple[str, str], dict[str, Figures]]:
    """Cells by model and vectors, then by the set that they were tested on."""
    rows: dict[tuple[str, str], dict[str, Figures]] = {}
    for cell in figures["cells"]:
        if cell["experiment"] in experiments:
            rows.setdefault((cell["model"], cell["vectors"]), {})[cell["tested_on"]] = cell
    return rows


def _names(figures: Figures) -> list[str]:
    return [data["name"] for data in figures["data"]]


def _main(figures: Figures) -> Iterator[str]:
    if not (found := _rows(figures, "study", "presets")):
        return
    names = _names(figures)
    rows = [
        [
            *key,
            *(
                text
                for name in names
                for text in (_cell(cells.get(name)), _number(cells[name]["published"]))
            ),
        ]
        for key, cells in found.items()
    ]
    for kind in figures.get("missing_vectors", []):
        for model in ("LSTM", "sum"):
            theirs = [_number(published.on(name, published.PEARSON[model, kind])) for name in names]
            rows.append(
                [
                    model,
                    f"{kind} (not given)",
                    *(text for figure in theirs for text in ("not run", figure)),
                ]
            )
    yield heading("Test Pearson")
    yield paragraph(
        f"The mean ± standard deviation over {figures['seeds']} "
        f"seed{'s' * (figures['seeds'] > 1)}. Each model is trained on the set that it is tested "
        "on; the next table says on which part. A published figure stands only beside vectors of "
        "the paper's kind."
    )
    yield table(
        ["Model", "Vectors", *(text for name in names for text in (name, "published"))], rows
    )
    reasons = {
        (cell["vectors"], cell["tested_on"], cell["not_run"])
        for cell in figures["cells"]
        if "not_run" in cell
    }
    for vectors, data, why in sorted(reasons):
        yield paragraph(f"Not run with {vectors} on {data}: {why.rstrip('.')}.", "note")
    if figures.get("missing_vectors"):
        yield paragraph(
            "To fill the rows marked not given, pass those vectors with --vectors, as a file or a "
            "gensim-data name.",
            "note",
        )
    if any(cell["experiment"] == "presets" and cell.get("untrained") for cell in figures["cells"]):
        yield paragraph(
            "† With at least one seed, training did not beat its start on dev, so that was kept.",
            "note",
        )


def _data(figures: Figures) -> Iterator[str]:
    if not figures["data"]:
        return
    yield heading("Data and unknown words")
    yield table(
        ["Set", "Train", "Dev", "Test", "Vocabulary", "published"],
        (
            [
                d["name"],
                d["train"],
                d["dev"],
                d["test"],
                f"{d['vocabulary']:,}",
                _number(d["published_vocabulary"], ","),
            ]
            for d in figures["data"]
        ),
    )
    yield table(
        ["Set", "Vectors", "Unknown, by type", "published", "Unknown, by token"],
        (
            [
                data["name"],
                name,
                *(_number(rates[key], ".1%") for key in ("by_type", "published", "by_token")),
            ]
            for data in figures["data"]
            for name, rates in data["unknown"].items()
        ),
    )


def _categories(figures: Figures) -> Iterator[str]:
    found = {
        f"{model}, {vectors}": cells["sts16"]["categories"]
        for (model, vectors), cells in _rows(figures, "study").items()
        if model in ("LSTM", "sum") and "categories" in cells.get("sts16", {})
    }
    if found:
        groups = list(next(iter(found.values())))
        series = {name: [value or 0 for value in values.values()] for name, values in found.items()}
        yield heading("STS 2016 by category")
        yield image(bar_chart(groups, series, "Pearson"), "Pearson by category and model")


def _examples(figures: Figures) -> Iterator[str]:
    models = {
        key: cells
        for key, cells in _rows(figures, "study", "presets").items()
        if key[0] != "baseline" and "," not in key[0]
    }
    examples: list[Any] = [
        (k, *example)
        for k, example in enumerate(published.EXAMPLES)
        if example[0] in _names(figures)
    ]
    if not (examples and models):
        return
    rows = [
        [*key, *(_number(example[column]) for example in examples)]
        for column, key in enumerate(
            (("label", ""), ("sum", "GloVe, published"), ("LSTM", "GloVe, published")), 4
        )
    ]
    for key, cells in models.items():
        rows.append(
            [
                *key,
                *(
                    _number(cells[name]["examples"][k]) if "examples" in cells[name] else "not run"
                    for k, name, *_ in examples
                ),
            ]
        )
    yield heading("The study's example pairs")
    yield table(
        ["Model", "Vectors", *(f"{name}: {a} / {b}" for _, name, a, b, *_ in examples)], rows
    )


def _hardest(figures: Figures) -> Iterator[str]:
    if not (found := figures.get("hardest")):
        return
    yield heading("The hardest pairs")
    yield paragraph(
        "The test pairs on which the LSTM, with its first seed, is furthest from the label. In a "
        "near-copy, each text has at most two words that the other lacks. The study found about "
        "60% to be near-copies or to hold an unknown word."
    )
    tests = (
        lambda p: True,
        lambda p: p["near_copy"],
        lambda p: p["unknown"],
        lambda p: p["near_copy"] or p["unknown"],
    )
    yield table(
        ["Set", "Vectors", "Pairs", "Near-copies", "With an unknown word", "Either"],
        (
            [
                one["data"],
                one["vectors"],
                *(len(list(filter(test, one["pairs"]))) for test in tests),
            ]
            for one in found
        ),
    )
    for one in found:
        rows = (
            [
                p["a"],
                p["b"],
                f"{p['label']:.2f}",
                f"{p['score']:.2f}",
                "yes" * p["near_copy"],
                " ".join(p["unknown"]),
            ]
            for p in one["pairs"]
        )
        listing = table(
            ["First text", "Second text", "Label", "Score", "Near-copy", "Unknown"], rows
        )
        summary = f"<summary>The pairs of {html.escape(one['data'])}</summary>"
        yield f"<details>{summary}{listing}</details>"


def _encoders(figures: Figures) -> Iterator[str]:
    if found := _rows(figures, "encoders"):
        home, *away = names = _names(figures)
        yield heading("Encoders in and out of their training domain")
        yield paragraph(
            f"Each is trained on {home} with the default preset's schedule and vectors, and scored "
            "by cosine. The recurrent ones have 128 units and take the mean of their states; "
            "residual is the default encoder. The iRNN needs a lower rate, 0.0005."
        )
        yield table(
            ["Encoder", f"{home} (in domain)", *away],
            ([key[0], *(_cell(cells[name]) for name in names)] for key, cells in found.items()),
        )


def _depth(figures: Figures) -> Iterator[str]:
    if found := [cell for cell in figures["cells"] if cell["experiment"] == "depth"]:
        yield heading("Depth")
        yield paragraph(
            f"Stacked LSTMs of 64 units on {found[0]['tested_on']}. A residual stack adds each "
            "upper layer's input to its output."
        )
        yield table(
            ["Layers", "Plain", "Residual"],
            (
                [plain["model"].split()[0], _cell(plain), _cell(skip)]
                for plain, skip in zip(found[::2], found[1::2], strict=True)
            ),
        )


def _organisers(figures: Figures) -> Iterator[str]:
    if found := figures.get("organisers"):
        yield heading("A check of the evaluation code")
        yield table(
            ["Baseline", "Measured", "Organisers"],
            ([name, f"{value:.5f}", published.ORGANISERS[name]] for name, value in found.items()),
        )
