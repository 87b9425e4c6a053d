"""What `distill` gains on a user's own texts: python -m benchmarks.distilling [TEACHER ...]

A model sees the training texts without their categories. Each test text then takes the category of
its nearest among 10 examples a category. A figure is the mean over 10 draws of those examples.
"""

import csv
import sys
import time

import numpy as np

import npsim
from benchmarks.accuracy import SEEDS, row, spread
from npsim.data.downloads import fetch
from npsim.training.teachers import DEFAULT_TEACHER, read_by_teacher


def intents(name, split):
    with open(fetch(f"intents/{name}/{split}.csv"), encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    texts, categories = zip(*rows, strict=True)
    return list(texts), np.array(categories)


def nearest_example_accuracy(known, categories, asked, answers):
    accuracies = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        members = [np.flatnonzero(categories == category) for category in np.unique(categories)]
        examples = np.concatenate([rng.permutation(rows)[:10] for rows in members])
        nearest = examples[(asked @ known[examples].T).argmax(axis=1)]
        accuracies.append(np.mean(categories[nearest] == answers))
    return np.mean(accuracies)


def compare(name, teacher):
    (train, categories), (test, answers) = intents(name, "train"), intents(name, "test")

    def accuracy(model):
        return nearest_example_accuracy(
            model.encode(train), categories, model.encode(test), answers
        )

    known, asked = (read_by_teacher(texts, teacher, None) for texts in (train, test))
    students, seconds = [], []
    for seed in SEEDS:
        began = time.perf_counter()
        students.append(npsim.distill(train, teacher=known, seed=seed))
        seconds.append(time.perf_counter() - began)
    row(
        f"{name}, {len(train):,} texts",
        teacher,
        f"base {accuracy(npsim.load()):.3f}",
        f"student {spread(list(map(accuracy, students)))}",
        f"teacher {nearest_example_accuracy(known, categories, asked, answers):.3f}",
        f"{min(seconds):.0f} s",
    )


if __name__ == "__main__":
    for teacher in sys.argv[1:] or [DEFAULT_TEACHER]:
        for name in ("banking77", "clinc150"):
            compare(name, teacher)
