"""Gather what a training run needs: its pairs, split and free of leaks, and its vectors."""

import dataclasses
import logging
from pathlib import Path

import numpy as np

from npsim.data.benchmarks import benchmark_name, load_pairs
from npsim.data.splits import hold_out, without
from npsim.errors import NpsimError
from npsim.model.builtin import untrained
from npsim.nn.arrays import Floats
from npsim.nn.ops import unit_forward
from npsim.runtime.files import Source
from npsim.runtime.progress import quiet
from npsim.runtime.threads import one_blas_thread
from npsim.tables.layout import Layout
from npsim.tables.pairs import Pairs
from npsim.text.lexicons import retrofit, swap_synonym, wordnet_synonyms
from npsim.text.vectors import Vectors, check_coverage, coverage, paper_kind
from npsim.training.config import TrainConfig

SAMPLE = Path(__file__).parent.parent / "data" / "sample.tsv"

log = logging.getLogger("npsim")


def training_pairs(
    data: Source,
    dev: Source,
    layout: Layout,
    label_range: tuple[float, float] | None,
    avoid: tuple[Pairs, ...] = (),
) -> tuple[Pairs, Pairs, tuple[Pairs, ...]]:
    """-> train, dev, and the pairs that nothing may train on."""
    if data is None:
        log.info("No data given: using the bundled sample of model-labelled support tickets.")
        with quiet():
            data = dataclasses.replace(load_pairs(SAMPLE, "train"), name="the sample")
    train = load_pairs(data, "train", layout, label_range)
    log.info(f"{train.name}: {train.describe()}.")
    is_named = np.mean([len(text.split()) for text in train.b]) <= 3
    if train.kind == "matching" and is_named and 2 * len(set(train.b)) <= len(train):
        log.info("The second texts look like categories. To learn them, pass --category-column.")
    if train.kind != "matching" and np.ptp(train.values) == 0:
        raise NpsimError(
            f"{train.name}: every label is {train.values[0]:g}, so there is nothing to learn."
        )

    name = benchmark_name(data)
    if name and train.name != f"{name}:test":
        avoid = (*avoid, load_pairs(name, "test"))
    if dev is None and train.name == f"{name}:train":
        dev = name
    if dev is None:
        train, held = hold_out(without(train, *avoid))
        held = dataclasses.replace(held, name="the dev pairs")
    else:
        # A benchmark's labels have a scale of their own. A file's share that of the training file.
        has_own_scale = benchmark_name(dev) or train.kind == "matching"
        held = load_pairs(dev, "dev", layout, label_range if has_own_scale else train.range)
        if held.kind == "binary" and train.kind == "graded":
            held = dataclasses.replace(held, kind="graded")
        # A user who names a benchmark's test split as dev means to use it.
        others = [other for other in avoid if not (benchmark_name(dev) and other.name == held.name)]
        held = without(held, *others)
        train = without(train, held, *avoid)
    if not len(train):
        raise NpsimError(
            f"{train.name}: no pair is left to train on, as all are dev or test pairs."
        )
    return train, held, (held, *avoid)


def augmented(train: Pairs, settings: TrainConfig, avoid: tuple[Pairs, ...]) -> Pairs:
    """Add copies of pairs in which one word of one text is swapped for a WordNet synonym."""
    if not settings.augment:
        return train
    synonyms, rng = wordnet_synonyms(settings.wordnet), np.random.default_rng(settings.seed)
    rows, sides = list(range(len(train))), (list(train.a), list(train.b))
    eligible = [
        (row, side)
        for row in rows
        for side in (0, 1)
        if swap_synonym(sides[side][row], synonyms, rng)
    ]
    for k in rng.integers(len(eligible), size=settings.augment) if eligible else []:
        row, side = eligible[k]
        rows.append(row)
        sides[side].append(swap_synonym(sides[side][row], synonyms, rng))
        sides[1 - side].append(sides[1 - side][row])
    log.info(f"Added {len(rows) - len(train):,} pairs with WordNet synonyms.")
    return without(dataclasses.replace(train.take(rows), a=sides[0], b=sides[1]), *avoid)


def with_unrelated(
    train: Pairs, settings: TrainConfig, vectors: Vectors, avoid: tuple[Pairs, ...]
) -> Pairs:
    """Add random pairs of the training texts, with the lowest label.

    People label pairs that look alike. From those alone a model may learn that any two negated
    texts are the same, which no dev pair shows, and which ruins a search.
    """
    # A small data set is repeated within an epoch, and overfits the most. So it gets random pairs
    # for each repeat too, at twice the usual share.
    extra_repeats = settings.repeats(len(train)) - 1
    count = round(settings.unrelated * (len(train) * (1 + 2 * extra_repeats)))
    if train.kind == "matching" or not count:  # a ranking loss meets such pairs in every batch
        return train
    spares = count // 4  # Some random pairs match by chance, so the most alike are thrown away.
    rng = np.random.default_rng(settings.seed)
    first, second = rng.integers(len(train), size=(2, count + spares))
    drawn = dataclasses.replace(
        train.take(first), b=train.take(second).b, values=np.full(len(first), train.range[0])
    )
    cosines = untrained(vectors).raw(drawn.a, drawn.b)
    unlike = np.argsort(cosines, kind="stable")[:count]
    with quiet():
        drawn = without(drawn.take(unlike), train, *avoid)
    return dataclasses.replace(
        train,
        a=train.a + drawn.a,
        b=train.b + drawn.b,
        values=np.append(train.values, drawn.values),
        groups=None,
    )


def prepared(vectors: Vectors, settings: TrainConfig) -> Vectors:
    """The table that training starts from."""
    if settings.retrofit:
        vectors, moved = retrofit(vectors, settings.retrofit)
        log.info(f"Retrofitted {moved:,} words to {settings.retrofit}.")
    table = vectors.table
    if settings.unit_vectors:
        table = unit_forward(table.astype(np.float32))[0]
    if settings.principal_axes:
        table = _on_principal_axes(table.astype(np.float32, copy=False))
    return vectors._replace(table=table.astype(vectors.table.dtype, copy=False))


def _on_principal_axes(table: Floats) -> Floats:
    """A rotation changes no cosine. But the Manhattan distance, the residual encoder's scale and
    Adam all work column by column, and they do better on columns that are not correlated.
    """
    mean = table.mean(axis=0)
    with one_blas_thread:  # so that the result does not depend on the number of cores
        axes = np.linalg.eigh(table.T @ table / len(table) - np.outer(mean, mean)).eigenvectors
        return table @ np.where(axes.sum(axis=0) < 0, -axes, axes)  # LAPACK's signs are arbitrary


def describe_vectors(vectors: Vectors, texts: list[str], preset: str | None) -> None:
    check_coverage(vectors, texts)
    rows, width = vectors.table.shape
    note = f"Vectors: {vectors.name}, {rows:,} x {width}"
    log.info(f"{note}; {coverage(vectors, texts).describe()}.")
    if preset in ("paper", "malstm"):
        theirs = ("GloVe", "word2vec", "char") if preset == "paper" else ("word2vec",)
        alike = paper_kind(vectors) in theirs
        verdict = "By name and width these are" if alike else "These are not"
        log.info(f"{verdict} the paper's vectors ({' or '.join(theirs)}).")
