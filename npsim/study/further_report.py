"""The report's sections on malstm's parts, composition, trees, translation and parsing."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from npsim.reports.figures import new_figure
from npsim.reports.pages import heading, image, paragraph, table
from npsim.study import published

Figures = dict[str, Any]


def _spread(values: Sequence[float], form: str = ".3f") -> str:
    spread = f" ± {np.std(values, ddof=1):{form}}" if len(values) > 1 else ""
    return f"{np.mean(values):{form}}{spread}"


def _three(values: Iterable[float | None]) -> str:
    return " / ".join("none" if value is None else f"{value:.2f}" for value in values)


def malstm(figures: Figures) -> Iterator[str]:
    found = [cell for cell in figures["cells"] if cell["experiment"] == "malstm"]
    if not found:
        return
    yield heading("The parts of the full MaLSTM")
    yield paragraph(
        f"Pearson on {found[0]['tested_on']} with the vectors {found[0]['vectors']}. "
        "Each row changes the recipe as it says. Mueller and Thyagarajan report 0.882 on "
        "SICK's test split, with word2vec."
    )
    rows = (
        [cell["model"], "not run", cell["not_run"]]
        if "not_run" in cell
        else [cell["model"], _spread(cell["dev"]), _spread(cell["runs"])]
        for cell in found
    )
    yield table(["Recipe", "Dev", "Test"], rows)


def composition(figures: Figures) -> Iterator[str]:
    if not (found := figures.get("composition")):
        return
    units = figures["target_units"]

    def measured(function: str, vectors: str) -> str:
        if function == "target unit":
            return _three(units["spearman"].values()) if vectors == "counts" else ""
        result = found[vectors]
        is_run = not isinstance(result, str) and function in result
        return _three(result[function].values()) if is_run else "not run"

    yield heading("Composing two words")
    yield paragraph(
        "Spearman with individual ratings of adjective-noun / noun-noun / verb-object phrases. "
        "Weights are chosen on one half of the pairs and scored on the other. The published "
        "figures are for other corpora and other learned vectors, so they need not match."
    )
    rows = (
        [name, _three(on_counts), _three(published.ON_LEARNED_VECTORS.get(name, ()))]
        + [measured(name, vectors) for vectors in found]
        for name, on_counts in published.COMPOSITION.items()
    )
    yield table(["Function", "published, counts", "published, learned", *found], rows)
    for name, why in found.items():
        if isinstance(why, str):
            yield paragraph(f"{name} was not run: {why}.", "note")
    if units:
        covered = (f"{seen} of {count} {kind}" for kind, (seen, count) in units["covered"].items())
        yield paragraph(f"The corpus holds {', '.join(covered)} phrases.")
    else:
        yield paragraph("The counts and the autoencoder need `corpus` in NPSIM_DATA.", "note")


def trees(figures: Figures) -> Iterator[str]:
    if not (found := figures.get("trees")):
        return
    yield heading("Tree-LSTMs")
    yield paragraph(
        "Pearson on SICK, with 150 units, frozen vectors, Adam and the epoch that was best on dev. "
        "A published figure "
        "stands only beside Tai's head and GloVe."
    )
    rows = (
        [row["trees"], row["head"], row["vectors"], _spread(row["dev"]), _spread(row["test"])]
        + [published.TREES[row["trees"]] if row["is_glove"] and row["head"] == "Tai's" else ""]
        for row in found
    )
    yield table(["Trees", "Head", "Vectors", "Dev", "Test", "published"], rows)
    for name, why in figures["not_for_trees"].items():
        yield paragraph(f"{name} was not run: {why}.", "note")


def translation(figures: Figures) -> Iterator[str]:
    if not (found := figures.get("translation")):
        return
    took = f", in {found['minutes']:.0f} minutes" if found["minutes"] else ""
    yield heading("Translation")
    yield paragraph(
        "One encoder and decoder, each with two residual layers of 256 units, was trained once on "
        f"{found['examples_seen']:,} examples from Tatoeba{took}. They lead from German and French "
        "into English and back. This is its BLEU from German into English, with a beam of 10. The "
        "test sentences are longer than those of dev, and so harder."
    )
    yield paragraph(
        "The beam's candidates are then reranked by five weighted features, tuned on dev from "
        "three starts. The ramp loss called fear pushes down a bad candidate that scores high, "
        "and hope pulls up a good one. Hope alone is often unstable. The published figures are "
        "for a phrase-based system on news, so only their order compares."
    )
    rows = [["plain beam", f"{found['beam']['dev']:.1f}", f"{found['beam']['test']:.1f}", ""]]
    for name, tuned in found["tuned"].items():
        scores = (_spread(tuned[split], ".1f") for split in ("dev", "test"))
        weights = (f"{weight:.2f}" for weight in tuned["weights"].values())
        rows.append([name, *scores, str(published.TUNING.get(name, "")), *weights])
    columns = ["Tuning", "Dev", "Test", "published", *tuned["weights"]]
    yield table(columns, ([*row, *[""] * (len(columns) - len(row))] for row in rows))
    yield paragraph(
        "The last columns are the mean weights, in units of the forward model's. The similarity is "
        "ten times the score of npsim's multilingual model, which has seen the dev pairs. So the "
        "tuned dev scores are too high. The plot and the examples use the tuning that "
        "was best on dev.",
        "note",
    )
    yield image(_quality_against_score(found["plot"]), "BLEU against model score")
    yield table(["German", "Reference", "Plain beam", "Reranked"], found["examples"])
    yield paragraph(
        "The model saw German and French only beside English. This is its BLEU from German into "
        "French. A model of this size tends to fail at zero-shot: it mixes in English, or writes "
        "French that has little to do with the source. The published figures are for Portuguese "
        "into Spanish, from two far larger models."
    )
    routes = (
        [name, f"{route['bleu']:.1f}", published.ROUTES[name], *route["example"]]
        for name, route in found["routes"].items()
    )
    yield table(["Route", "BLEU", "published", "A source", "Its translation"], routes)


def _quality_against_score(plot: Figures) -> Any:
    """Only the differences among one source's candidates decide, so each list is centred."""

    def centred(values: Any) -> Any:
        return np.array(values) - np.mean(values, axis=1, keepdims=True)

    figure, quality = new_figure(10, 4), 100 * centred(plot["quality"])
    for axes, name in zip(figure.subplots(1, 2, sharey=True), ("before", "after"), strict=True):
        score = centred(plot[name])
        chosen = np.arange(len(score)), score.argmax(axis=1)
        axes.scatter(score, quality, 6, color="#9aa5b1", label="a candidate")
        axes.scatter(score[chosen], quality[chosen], 12, color="#c2410c", label="the chosen one")
        correlation = np.corrcoef(score.ravel(), quality.ravel())[0, 1]
        axes.set_title(f"{name.capitalize()} tuning: r = {correlation:.2f}")
        axes.set_xlabel("model score, less its list's mean")
    figure.axes[0].set_ylabel("BLEU, less its list's mean")
    figure.axes[0].legend(loc="upper left")
    return figure


def parsing(figures: Figures) -> Iterator[str]:
    if not (found := figures.get("parsing")):
        return
    share = _spread([100 * each for each in found["test"]], ".1f")
    yield heading("Semantic parsing")
    yield paragraph(
        "A smaller network of the same kind was trained on GeoQuery. It gives the very Prolog form "
        f"for {share}% of the test questions. It has two aids: the names of places are swapped for "
        "tokens, and the beam prefers a form whose brackets close and whose names are the "
        "question's. A form that means the same in another order counts as wrong. Dong and Lapata "
        "(2016) report 84.6% on shorter forms in another notation. These are some mistakes."
    )
    spaced = ([cell.replace(",", ", ") for cell in row] for row in found["mistakes"])
    yield table(["Question", "Its form", "The model's"], spaced)


def not_run(figures: Figures) -> Iterator[str]:
    for name, path in figures["lacks_data"].items():
        yield paragraph(f"The experiment `{name}` was not run: NPSIM_DATA lacks {path}.", "note")


SECTIONS = (malstm, composition, trees, translation, parsing, not_run)
