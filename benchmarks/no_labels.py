"""What the built-in models score with no labels: python -m benchmarks.no_labels [JOB ...]"""

import csv
import functools
import gzip
import sys

import numpy as np

import npsim
from benchmarks import corpora
from benchmarks.accuracy import SETS, read_probes, row, splits, translations_found
from benchmarks.distilling import intents, nearest_example_accuracy
from benchmarks.harness import race
from npsim.data.downloads import fetch
from npsim.model.builtin import untrained
from npsim.model.metrics import grouped_pearson, pearson, ranks
from npsim.model.thresholds import choose_thresholds
from npsim.nn.ops import unit_forward
from npsim.reports.figures import new_figure, save_figure
from pretraining.corpus import LANGUAGES
from pretraining.teacher import minilm


class MiniLM:
    """The teacher, with as much of a model's interface as the measures need."""

    def encode(self, texts):
        return unit_forward(minilm(list(texts)))[0]

    def score(self, a, b):
        return (self.encode(a) * self.encode(b)).sum(axis=1)


def table(name, separator=","):
    csv.field_size_limit(2**30)
    opener = gzip.open if name.endswith(".gz") else open
    quoting = csv.QUOTE_MINIMAL if separator == "," else csv.QUOTE_NONE
    with opener(fetch(name), "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=separator, quoting=quoting))


def pair_set(name, model):
    """Pearson, or accuracy with a threshold that is set on dev."""
    _, dev, test = splits(name)
    scores = model.score(test.a, test.b)
    if test.kind != "binary":
        return grouped_pearson(scores, test.labels, test.groups)
    threshold = choose_thresholds(model.score(dev.a, dev.b), dev.same, 1, name).match
    return np.mean((scores >= threshold) == test.same)


def intent_set(name, model):
    (train, categories), (test, answers) = intents(name, "train"), intents(name, "test")
    return nearest_example_accuracy(model.encode(train), categories, model.encode(test), answers)


def found_within(depth, model, queries, corpus, answers):
    """The share of queries that have one of their `answers` among their nearest rows."""
    nearest = np.argsort(-model.encode(queries) @ model.encode(corpus).T, axis=1)[:, :depth]
    return np.mean([bool(set(rows) & right) for rows, right in zip(nearest, answers, strict=True)])


def records(name, model):
    """The second column of each table is the record's name or title."""
    left, right = (
        [list(record.values())[1] for record in table(f"records/{name}/{side}.csv")]
        for side in name.split("-")
    )
    matches = [list(map(int, match.values())) for match in table(f"records/{name}/matches.csv")]
    return found_within(1, model, [left[a] for a, _ in matches], right, [{b} for _, b in matches])


def scifact(model):
    papers, claims = table("scifact/corpus.csv.gz"), table("scifact/claims-test.csv")
    place = {paper["id"]: k for k, paper in enumerate(papers)}
    corpus = [f"{paper['title']} {paper['abstract']}" for paper in papers]
    cited = [{place[id] for id in claim["relevant_ids"].split()} for claim in claims]
    return found_within(10, model, [claim["claim"] for claim in claims], corpus, cited)


def hadoop(model):
    """A report finds itself first, so 11 rows hold its 10 nearest others."""
    reports = table("bugs/hadoop/reports.csv.gz")
    place = {report["Issue id"]: k for k, report in enumerate(reports)}
    texts = [f"{report['Summary']} {report['Description']}" for report in reports]
    links = [
        (place[link["Issue id"]], {place[id] for id in named if id in place})
        for link in table("bugs/hadoop/duplicates.csv")
        if (named := link["Duplicate id"].replace(",", " ").split())
    ]
    return found_within(11, model, [texts[k] for k, _ in links], texts, [ids for _, ids in links])


def spearman(name, columns, model):
    a, b, rating = ([cells[column] for cells in table(name, "\t")] for column in columns)
    return pearson(ranks(model.score(a, b)), ranks(np.array(rating, float)))


def negation(model):
    probes = read_probes()
    paraphrase, copy = (
        model.score(probes["text"], probes[side]) for side in ("paraphrase", "near_copy")
    )
    return np.mean((paraphrase > copy)[probes["kind"] == "negation"])


def scores():
    partial = functools.partial
    measures = {name: partial(pair_set, name) for name in (*SETS, "de", "zh")}
    measures |= {name: partial(intent_set, name) for name in ("banking77", "clinc150")}
    measures |= {name: partial(records, name) for name in ("abt-buy", "dblp-acm", "walmart-amazon")}
    measures |= {
        "scifact": scifact,
        "hadoop": hadoop,
        "simlex": partial(spearman, "simlex999/SimLex-999.txt", ("word1", "word2", "SimLex999")),
        "phrases": partial(
            spearman, "mitchell-lapata-2010/ratings.tsv", ("phrase1", "phrase2", "rating")
        ),
        "negation": negation,
    }
    mean, base, multilingual = map(npsim.load, ("mean", "base", "multilingual"))
    row("", "mean", "base", "base without its LSTM", "multilingual", "MiniLM")
    for name, measure in measures.items():
        models = mean, base, untrained(base.vectors), multilingual, MiniLM()
        row(name, *(f"{measure(model):.3f}" for model in models))


def translations():
    models = npsim.load("mean"), npsim.load("multilingual")
    for language in LANGUAGES:
        pairs = [tuple(cells.values()) for cells in table(f"tatoeba-test/{language}.tsv", "\t")]
        row(language, *(f"{translations_found(model, pairs):.3f}" for model in models))


def chart():
    """Draw docs/images/no-labels.png: accuracy on two sets against the speed of encoding."""
    glosses, teacher = corpora.glosses()[:150_000], MiniLM()
    figure = new_figure(9, 3.4)
    panels = {
        "banking77": "Banking77: 77 kinds of ticket",
        "clinc150": "CLINC: 150 kinds of request",
    }
    for axes, (name, title) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        texts = intents(name, "train")[0]
        models = {"mean": npsim.load("mean"), "base": npsim.load("base")}
        models["distilled"] = npsim.distill(texts, teacher=teacher.encode(texts))
        runs = {
            label: functools.partial(_encode_afresh, model, glosses)
            for label, model in models.items()
        }
        seconds = race(runs | {"MiniLM": lambda: minilm(glosses[:3000])}, 3)
        seconds["MiniLM"] *= len(glosses) / 3000
        for label, model in (models | {"MiniLM": teacher}).items():
            point = len(glosses) / seconds[label], intent_set(name, model)
            row(name, label, f"{point[0]:,.0f} texts/s", f"{point[1]:.3f}")
            axes.plot(*point, "o", markersize=9, color="gray" if label == "MiniLM" else "C0")
            axes.annotate(label, point, xytext=(0, 8), textcoords="offset points", ha="center")
        axes.set(xscale="log", xlim=(1e3, 3e6), ylim=(0.7, 0.86), title=title)
        axes.set_xlabel("Texts encoded in a second, on two cores")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Accuracy of the nearest example")
    save_figure(figure, "docs/images/no-labels.png")


def _encode_afresh(model, texts):
    model.vectors.tokenizer.clear_cache()
    model.encode(texts)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (scores, translations, chart)}
    for name in sys.argv[1:] or jobs:
        jobs[name]()
