"""Categories and themes, beside their peers: python -m benchmarks.sorting [JOB ...]"""

import functools
import sys

import numpy as np
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import npsim
from benchmarks.accuracy import SEEDS, row, spread
from benchmarks.distilling import intents
from benchmarks.harness import race, report
from benchmarks.no_labels import MiniLM, table


def trained(texts, categories, **options):
    return npsim.train(list(zip(texts, categories, strict=True)), category_column=2, **options)


def svm(texts, categories):
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    return make_pipeline(make_union(words, letters), LinearSVC()).fit(texts, categories)


def categories():
    for name in ("banking77", "clinc150"):
        (texts, known), (asked, answers) = intents(name, "train"), intents(name, "test")
        models = [trained(texts, known, seed=k) for k in SEEDS]
        always = [np.mean(answers == model.classify(asked, threshold=0)) for model in models]
        usually = [np.mean(answers == model.classify(asked)) for model in models]
        row(
            name,
            "npsim",
            spread(always),
            f"with refusals {spread(usually)}",
        )
        if name == "clinc150":
            strays = [each["text"] for each in table(f"intents/{name}/test-out-of-scope.csv")]
            refused = [model.classify(strays).count(None) / len(strays) for model in models]
            row(name, "out-of-scope texts refused", spread(refused))
        row(name, "TF-IDF and SVM", f"{svm(texts, known).score(asked, answers):.3f}")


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


def _ways_to_cluster(texts):
    return {
        "npsim": lambda: npsim.cluster(texts, clusters=77).labels,
        "npsim, any number": lambda: npsim.cluster(texts).labels,
        "MiniLM and k-means": lambda: KMeans(77, random_state=0).fit_predict(
            MiniLM().encode(texts)
        ),
    }


def themes():
    texts, answers = intents("banking77", "test")
    for name, way in _ways_to_cluster(texts).items():
        labels = way()
        row(
            name,
            f"{len(set(labels))} themes",
            f"NMI {normalized_mutual_info_score(answers, labels):.3f}",
        )


def timed_jobs():
    examples, (asked, _), models = intents("banking77", "train"), intents("banking77", "test"), {}
    training = {
        "npsim": lambda: models.update(npsim=trained(*examples).classify),
        "npsim, 1 thread": lambda: trained(*examples, threads=1),
        "TF-IDF and SVM": lambda: models.update(SVM=svm(*examples).predict),
    }
    report("train, Banking77's categories", race(training, 1))
    report(
        "classify, 3,080 tickets",
        race({who: functools.partial(way, asked) for who, way in models.items()}),
    )
    report("cluster, 3,080 tickets", race(_ways_to_cluster(asked), 2))


if __name__ == "__main__":
    for job in sys.argv[1:] or ["categories", "few", "themes"]:
        globals()[job]()
