"""Categories and themes, beside their peers: python -m benchmarks.sorting [JOB ...]"""

import functools
import sys
import time

import numpy as np
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import npsim
from benchmarks.accuracy import SEEDS, row, spread
from benchmarks.distilling import intents
from benchmarks.harness import race
from benchmarks.no_labels import MiniLM, table


def timed(work, *given, **named):
    began = time.perf_counter()
    return work(*given, **named), time.perf_counter() - began


def trained(texts, categories, **options):
    return npsim.train(list(zip(texts, categories, strict=True)), category_column=2, **options)


def svm(texts, categories):
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    return make_pipeline(make_union(words, letters), LinearSVC()).fit(texts, categories)


def categories():
    for name in ("banking77", "clinc150"):
        (texts, known), (asked, answers) = intents(name, "train"), intents(name, "test")
        models, seconds = zip(*(timed(trained, texts, known, seed=k) for k in SEEDS), strict=True)
        always = [np.mean(answers == model.classify(asked, threshold=0)) for model in models]
        usually = [np.mean(answers == model.classify(asked)) for model in models]
        row(
            name,
            "npsim",
            spread(always),
            f"with refusals {spread(usually)}",
            f"{min(seconds):.1f} s",
        )
        if name == "clinc150":
            strays = [each["text"] for each in table(f"intents/{name}/test-out-of-scope.csv")]
            refused = [model.classify(strays).count(None) / len(strays) for model in models]
            row(name, "out-of-scope texts refused", spread(refused))
        peer, peer_seconds = timed(svm, texts, known)
        row(name, "TF-IDF and SVM", f"{peer.score(asked, answers):.3f}", f"{peer_seconds:.1f} s")
        ways = {"npsim": models[0].classify, "SVM": peer.predict}
        sorting = race({who: functools.partial(way, asked) for who, way in ways.items()})
        row(name, "npsim sorts faster by", f"{sorting['SVM'] / sorting['npsim']:.1f}x")


def few():
    (texts, known), (asked, answers) = intents("banking77", "train"), intents("banking77", "test")
    distilled = npsim.distill(texts)
    found = {"npsim": [], "npsim after distill": [], "TF-IDF and SVM": []}
    for seed in range(5):
        rng = np.random.default_rng(seed)
        members = (np.flatnonzero(known == category) for category in np.unique(known))
        rows = np.concatenate([rng.permutation(each)[:10] for each in members])
        examples = [texts[k] for k in rows], known[rows]
        starts = (trained(*examples, from_model=start, seed=seed) for start in (None, distilled))
        guesses = [
            *(model.classify(asked, threshold=0) for model in starts),
            svm(*examples).predict(asked),
        ]
        for accuracies, given in zip(found.values(), guesses, strict=True):
            accuracies.append(np.mean(answers == given))
    for name, accuracies in found.items():
        row("banking77, 10 examples a category", name, spread(accuracies))


def themes():
    texts, answers = intents("banking77", "test")
    minilm = MiniLM()
    ways = {
        "npsim, 77 themes": lambda: npsim.cluster(texts, clusters=77).labels,
        "npsim, any number": lambda: npsim.cluster(texts).labels,
        "MiniLM and k-means": lambda: KMeans(77, random_state=0).fit_predict(minilm.encode(texts)),
    }
    seconds = race(ways, rounds=2)
    for name, way in ways.items():
        labels = way()
        score = normalized_mutual_info_score(answers, labels)
        row(name, f"{len(set(labels))} themes", f"NMI {score:.3f}", f"{seconds[name]:.2f} s")


if __name__ == "__main__":
    for job in sys.argv[1:] or ["categories", "few", "themes"]:
        globals()[job]()
