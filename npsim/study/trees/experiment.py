"""Read SICK's trees, train on them, and score the epoch that was best on dev."""

import dataclasses
from typing import NamedTuple

import numpy as np

from npsim.data.downloads import fetch
from npsim.model.metrics import pearson
from npsim.nn.arrays import Floats, Ints, Ragged, Texts, interleaved
from npsim.nn.losses import Loss, SquaredError
from npsim.nn.network import Network
from npsim.study.trees.forest import ROOT
from npsim.study.trees.head import Divergence, mean_grade
from npsim.study.trees.network import TreeNetwork
from npsim.text.vectors import Vectors
from npsim.training.config import TrainConfig
from npsim.training.loop import Learner
from npsim.training.objectives import LabelledPairs

SPLITS = ("train", "dev", "test")
CONFIG = TrainConfig(
    hidden=150,
    batch_size=25,
    epochs=14,
    lr=0.0015,
    vector_lr=0,
    decay=0.95,
    dropout=0.2,
    averaging=0.6,
    epoch_pairs=0,
)


class Split(NamedTuple):
    """Pair p is the trees 2p and 2p + 1."""

    words: list[list[str]]  # Each node has one. Above the leaves of a constituency tree it is "".
    parents: Ragged
    labels: Floats


def read_split(name: str, trees: str) -> Split:
    def lines(file: str) -> list[str]:
        return fetch(f"sick-trees/{name}/{file}").read_text("utf-8").splitlines()

    kind = "parents" if trees == "dependency" else "cparents"
    all_words, all_parents = [], []
    both = (interleaved(lines(f"a.{ending}"), lines(f"b.{ending}")) for ending in ("toks", kind))
    for text, numbers in zip(*both, strict=True):
        words, parents = text.split(), np.array(numbers.split(), np.int64) - 1
        words += [""] * (len(parents) - len(words))
        order = _left_to_right(parents)
        all_words.append([words[node] for node in order])
        all_parents.append(np.where(parents == ROOT, ROOT, np.argsort(order)[parents])[order])
    starts = np.cumsum([0, *map(len, all_parents)])
    labels = (np.array(lines("sim.txt"), np.float32) - 1) / 4
    return Split(all_words, Ragged(np.concatenate(all_parents), starts), labels)


def _left_to_right(parents: Ints) -> Ints:
    """The nodes in the order of their first words, so that a left child comes before a right."""
    first_word = np.arange(len(parents))
    for word in range(len(parents)):
        node = word
        while (node := parents[node]) != ROOT:
            first_word[node] = min(first_word[node], word)
    return np.argsort(first_word, kind="stable")


def pair_keys(split: Split) -> list[frozenset[str]]:
    """Pairs with the same words have the same key, whichever side stands first."""
    texts = [" ".join(filter(None, words)).lower() for words in split.words]
    return list(map(frozenset, zip(texts[0::2], texts[1::2], strict=True)))


def without(split: Split, *others: Split) -> Split:
    """SICK's splits share about a hundred pairs."""
    held_out = {key for other in others for key in pair_keys(other)}
    is_own = np.array([key not in held_out for key in pair_keys(split)])
    kept = np.flatnonzero(is_own.repeat(2))
    return Split([split.words[k] for k in kept], split.parents.take(kept), split.labels[is_own])


def as_trees(splits: list[Split], vectors: Vectors) -> tuple[Floats, list[Texts]]:
    """A table with a row for each word, of which the first is zero; and each split's trees."""
    words = sorted({""}.union(*(tree for split in splits for tree in split.words)))
    row_of = {word: row for row, word in enumerate(words)}
    table = vectors.of_words(words)
    table[0] = 0
    forests = []
    for split in splits:
        rows = np.array([row_of[word] for tree in split.words for word in tree])
        unused_keys = np.ones(len(split.words), np.int64)
        forests.append(Texts(Ragged(rows, split.parents.starts), unused_keys, split.parents))
    return table, forests


class GradedTrees(LabelledPairs):
    def __init__(self, labels: Floats, head: str) -> None:
        self.labels, self.size, self.head = labels, len(labels), head
        self.texts_of_pair = np.arange(2 * len(labels)).reshape(-1, 2)

    def loss(self, config: TrainConfig) -> Loss:
        return SquaredError() if self.head == "Manhattan" else Divergence()


def scores(network: Network, table: Floats, trees: Texts) -> Floats:
    encoded, _ = network.encode(network.look_up(table, trees)[0])
    left = np.arange(0, len(trees), 2)
    raw, _ = network.head.forward(encoded, trees, left, left + 1)
    return mean_grade(raw) if raw.ndim == 2 else raw


def run(trees: str, head: str, vectors: Vectors, seed: int) -> dict[str, float]:
    """-> Pearson on dev and on test"""
    config = dataclasses.replace(CONFIG, seed=seed)
    train, dev, test = (read_split(name, trees) for name in SPLITS)
    train, dev = without(train, dev, test), without(dev, test)
    table, (train_trees, dev_trees, test_trees) = as_trees([train, dev, test], vectors)
    rng = np.random.default_rng(seed)
    network: Network = TreeNetwork(trees, head, table.shape[1], config.hidden, rng)
    learner = Learner(network, table, GradedTrees(train.labels, head), config, threads=1)
    best = -1.0
    for epoch in range(1, config.epochs + 1):
        learner.train_epoch(train_trees, epoch)
        latest, latest_table = learner.averaged()
        score = pearson(scores(latest.network, latest_table, dev_trees), dev.labels)
        if score > best:
            best, network, table = score, latest.network, latest_table
    return {"dev": best, "test": pearson(scores(network, table, test_trees), test.labels)}
