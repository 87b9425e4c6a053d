"""Every accuracy figure: python -m benchmarks.accuracy [JOB ...]"""

import csv
import functools
import re
import sys
from pathlib import Path

import numpy as np

import npsim
from benchmarks import corpora
from npsim.data.benchmarks import load_pairs
from npsim.data.downloads import fetch
from npsim.jobs.evaluation import term_frequency_cosine
from npsim.model.guard import Guard
from npsim.model.metrics import grouped_pearson
from npsim.model.thresholds import choose_thresholds
from npsim.study.published import EXAMPLES
from npsim.text.vectors import load_vectors

SEEDS = range(3)
SETS = ("sick", "stsb", "sts16", "pit", "msrp", "quora")


@functools.cache
def splits(name):
    if name in ("de", "zh"):
        return corpora.translated(name)
    return (
        corpora.quora()
        if name == "quora"
        else [load_pairs(name, split) for split in ("train", "dev", "test")]
    )


def trained(name, seed, **options):
    train, dev, test = splits(name)
    return npsim.train(train, dev=dev, avoid=[test], seed=seed, **options)


def measure(model, pairs):
    result = npsim.evaluate(model, pairs, baselines=False)
    return result.accuracy if pairs.kind == "binary" else result.pearson


def spread(values):
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def presets():
    """Test Pearson, or accuracy for yes/no labels."""
    for name in (*SETS, "de", "zh"):
        test = splits(name)[2]
        scores = [
            spread([measure(trained(name, seed, preset=preset), test) for seed in SEEDS])
            for preset in ("default", "best")
        ]
        row(name, *scores)


def papers():
    glove, test = fetch("vectors/glove.840B.300d.sick.txt"), splits("sick")[2]
    row(
        "paper, GloVe",
        spread(
            [
                measure(trained("sick", seed, preset="paper", vectors=glove), test)
                for seed in range(5)
            ]
        ),
    )
    unscaled = (
        trained("sick", seed, preset="paper", vectors=glove, unit_vectors=False)
        for seed in range(5)
    )
    row("paper, GloVe unscaled", spread([measure(model, test) for model in unscaled]))
    for name, vectors in (("GloVe", glove), ("default vectors", None)):
        row(
            f"malstm, {name}",
            spread(
                [
                    measure(trained("sick", seed, preset="malstm", vectors=vectors), test)
                    for seed in SEEDS
                ]
            ),
        )


def small():
    """The gain in test Spearman over `mean` from a few pairs alone: mean (worst)."""
    for name in ("sick", "stsb", "sts16", "quora", "de", "zh"):
        train, _, test = splits(name)
        before, cells = npsim.evaluate("mean", test, baselines=False).spearman, []
        for preset in ("default", "best"):
            for count in (50, 200, 1000):
                parts = (
                    train.take(np.random.default_rng(seed).permutation(len(train))[:count])
                    for seed in SEEDS
                )
                models = (
                    npsim.train(part, preset=preset, from_model="mean", avoid=[test], seed=seed)
                    for seed, part in enumerate(parts)
                )
                gains = [
                    npsim.evaluate(model, test, baselines=False).spearman - before
                    for model in models
                ]
                cells.append(f"{np.mean(gains):+.3f} ({min(gains):+.3f})")
        row(name, *cells)


def translations_found(model, pairs):
    """The share of (English, translation) pairs whose translation finds its English text first."""
    english, translated = map(list, zip(*pairs, strict=True))
    hits = npsim.search(translated, english, model, 1, rank="meaning")
    return np.mean(
        [bool(found) and found[0].text == text for found, text in zip(hits, english, strict=True)]
    )


def read_probes(split="test"):
    with open(Path(__file__).parent / "probes" / f"{split}.tsv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def probes():
    """How often a true paraphrase outscores a near-copy that means something else."""
    p = read_probes()
    groups = {kind: p["kind"] == kind for kind in dict.fromkeys(p["kind"])}
    groups |= {f"{twist} paraphrase": p["twist"] == twist for twist in ("negated", "misspelt")} | {
        "all": p["kind"] != ""
    }
    models = {name: [npsim.load(name)] * 2 for name in ("mean", "base")}
    models |= {
        preset: [npsim.train(preset=preset, from_model="mean", seed=seed) for seed in SEEDS]
        for preset in ("default", "best")
    }
    right = [
        [
            model.raw(p["text"], p["paraphrase"]) > model.raw(p["text"], p["near_copy"])
            for model in runs
        ]
        for runs in models.values()
    ]
    for name, inside in groups.items():
        row(
            f"{name} ({inside.sum()})",
            *(spread([run[inside].mean() for run in runs]) for runs in right),
        )
    for _, a, b, label, *_ in EXAMPLES:
        scores = (np.mean([model.score(a, b) for model in runs]) for runs in models.values())
        row(f"{a} / {b}", label, *(f"{score:.2f}" for score in scores))


def ablation():
    """Dev Pearson, or AUC for yes/no labels, with one part changed and no pre-training."""
    changes = {
        "default": {},
        "no LSTM (trained table alone)": {"encoder": "mean"},
        "frozen table": {"vector_lr": 0},
        "no principal axes": {"principal_axes": False},
        "one direction": {"bidirectional": False},
        "no weight averaging": {"averaging": 0},
        "no dropout": {"dropout": 0},
        "no unrelated pairs": {"unrelated": 0},
        "cosine head": {"head": "cosine"},
        "retrofitted to PPDB": {"retrofit": fetch("lexicons/ppdb-xl.txt")},
        "5,000 WordNet pairs": {"augment": 5000},
        "best, one network": {"preset": "best", "ensemble": 1},
        "best, one network, no LSTM": {"preset": "best", "ensemble": 1, "encoder": "mean"},
        "best": {"preset": "best"},
    }
    for change, options in changes.items():
        cells, options = [], {"from_model": "mean", **options}
        for name in ("sick", "stsb", "quora", "sample"):
            runs = (
                npsim.train(seed=seed, **options)
                if name == "sample"
                else trained(name, seed, **options)
                for seed in SEEDS
            )
            cells.append(spread([max(epoch["dev"] for epoch in model.history) for model in runs]))
        row(change, *cells)


def strengths(model, a, b):
    return Guard(model).strengths(a, b, model.score(a, b), 0)


def duplicates():
    """Precision and recall on Quora's test pairs, by default and at the threshold for 90%."""
    _, dev, test = splits("quora")
    mean, plain, p = npsim.load("mean"), npsim.load(), read_probes()
    scores = mean.score(dev.a, dev.b)
    on_dev = functools.partial(Guard(mean).strengths, dev.a, dev.b, scores)
    chosen = choose_thresholds(scores, dev.same, 0.98, mean.thresholds.source, 0, on_dev)
    print("UNTRAINED_THRESHOLDS =", chosen)

    def show(name, rule, said):
        precisions = [test.same[run].mean() for run in said]
        row(name, rule, spread(precisions), spread([run[test.same].mean() for run in said]))

    show("any", "harmless differences only", [strengths(plain, test.a, test.b) == np.inf] * 2)
    models = {"mean": [mean] * 2, "base": [plain] * 2}
    for preset in ("default", "best"):
        models[preset] = [
            trained("quora", seed, preset=preset, from_model="mean") for seed in SEEDS
        ]
    for name, runs in models.items():
        for rule, rate in (("--precision 0.9", strengths), ("--no-guard", npsim.Model.score)):
            said = [
                rate(model, test.a, test.b) >= model.thresholds.dedupe(0.9)[0] for model in runs
            ]
            show(name, rule, said)
    for side in ("near_copy", "paraphrase"):
        found = strengths(mean, p["text"].tolist(), p[side].tolist())
        threshold = mean.thresholds.dedupe(0.9)[0]
        row(
            f"probes, {side} ({len(found)})",
            f"merged by default {(found == np.inf).sum()}",
            f"with --precision 0.9 {(found >= threshold).sum()}",
            f"with --no-guard {(mean.score(p['text'], p[side]) >= threshold).sum()}",
        )


def negated():
    """Short negated sentences from WordNet, of which nearly none are duplicates: rows merged."""
    shape = re.compile(r"(?i)(?=(i|s?he|we|they?) )(?=.*(\b(not|never|no)\b|n't))(\S+ ){3,7}\S+")
    texts = list(filter(shape.fullmatch, corpora.glosses()))
    for preset in ("default", "best"):
        models = [npsim.train(preset=preset, from_model="mean", seed=seed) for seed in SEEDS]
        merged = (
            spread([len(texts) - len(model.dedupe(texts, guard=guard).kept) for model in models])
            for guard in (True, False)
        )
        row(preset, len(texts), *merged)


def causes():
    """Other readings of what the study leaves open, where its figures and npsim's differ."""
    names = ("sick", "pit", "sts16")
    tests = [splits(name)[2] for name in names]

    def show(reading, score):
        row(
            reading,
            *(f"{grouped_pearson(score(test), test.labels, test.groups):.3f}" for test in tests),
        )

    show(
        "baseline, case kept, split at spaces",
        lambda test: term_frequency_cosine(test.a, test.b, str.split),
    )
    glove = load_vectors(fetch("vectors/glove.840B.300d.sick.txt"), tests[0].texts())
    summed = trained("sick", 0, preset="paper", encoder="sum", unit_vectors=False, vectors=glove)
    u, v = summed.encode(tests[0].a), summed.encode(tests[0].b)
    for reading, scores in {
        "minus L1": -abs(u - v).sum(1),
        "minus L2": -np.linalg.norm(u - v, axis=1),
    }.items():
        row(f"GloVe sum, {reading}", f"{grouped_pearson(scores, tests[0].labels, None):.3f}")
    for reading, options in {
        "forget bias 0": {"forget_bias": 0},
        "frozen vectors": {"vector_lr": 0},
    }.items():
        models = (trained(name, 0, preset="paper", vectors="char", **options) for name in names)
        row(
            f"character LSTM, {reading}",
            *(f"{measure(model, test):.3f}" for model, test in zip(models, tests, strict=True)),
        )


if __name__ == "__main__":
    every = presets, papers, small, probes, negated, ablation, duplicates
    jobs = {job.__name__.replace("_", "-"): job for job in (*every, causes)}
    for name in sys.argv[1:] or jobs:
        print(f"\n{name}")
        jobs[name]()
