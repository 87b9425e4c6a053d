"""Dev scores of a model with no labels: python -m pretraining.dev [MODEL ...]

No test split is read. A benchmark's training pairs serve as dev, since pre-training sees none.
"""

import sys

import numpy as np

import npsim
from benchmarks import corpora
from benchmarks.accuracy import read_probes, translations_found
from benchmarks.distilling import intents, nearest_example_accuracy
from npsim.data.benchmarks import load_pairs
from npsim.model.metrics import grouped_pearson, pearson
from npsim.model.model import Model
from npsim.model.thresholds import choose_thresholds
from pretraining.corpus import dev_translations

GRADED = ("sick:train", "stsb:dev", "sts16:dev", "pit:train")


def dev_scores(model: Model) -> dict[str, float]:
    found = {}
    for name in GRADED:
        pairs = load_pairs(name, "dev")
        found[name] = grouped_pearson(model.score(pairs.a, pairs.b, 1), pairs.labels, pairs.groups)
    for name, pairs in (("msrp", load_pairs("msrp", "train")), ("quora", corpora.quora()[0])):
        scores = model.score(pairs.a, pairs.b, 1)
        threshold = choose_thresholds(scores, pairs.same, 1, name).match
        found[name] = np.mean((scores >= threshold) == pairs.same)
    for name in ("banking77", "clinc150"):
        texts, categories = intents(name, "train")
        vectors, asked = model.encode(texts, 1), np.arange(len(texts)) % 5 == 0
        known = vectors[~asked], categories[~asked]
        found[name] = nearest_example_accuracy(*known, vectors[asked], categories[asked])
    for language in ("de", "zh"):
        pairs = corpora.translated(language)[1]
        found[language] = pearson(model.score(pairs.a, pairs.b, 1), pairs.labels)
    for language in ("deu", "fra", "spa", "rus", "cmn"):
        found[language] = translations_found(model, dev_translations(language))
    probes = read_probes("dev")
    paraphrase, near_copy = (
        model.raw(probes["text"], probes[side]) for side in ("paraphrase", "near_copy")
    )
    found["negation"] = np.mean((paraphrase > near_copy)[probes["kind"] == "negation"])
    return found


def described(model: Model) -> str:
    return "  ".join(f"{name} {score:.3f}" for name, score in dev_scores(model).items())


if __name__ == "__main__":
    for path in sys.argv[1:] or ["mean", "base"]:
        print(f"{path}: {described(npsim.load(path))}")
