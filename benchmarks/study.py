"""Training steps of the Tree-LSTM and the translator, against PyTorch from the same weights."""

import functools

import numpy as np
import torch

from benchmarks import torch_study
from benchmarks.harness import race, report
from benchmarks.training import GLOVE
from npsim.data.downloads import fetch
from npsim.nn.optimizers import Adam
from npsim.nn.stepper import Stepper, Trainable
from npsim.runtime.threads import cores, one_blas_thread
from npsim.study.translation import experiment, fitting, tatoeba
from npsim.study.trees import experiment as trees
from npsim.study.trees.head import Divergence
from npsim.study.trees.network import CELLS, TreeNetwork
from npsim.text.vectors import load_vectors


def _ours(stepper, batches):
    with one_blas_thread:
        for batch in batches:
            stepper.step(batch, None, 1e-4, 1e-4, 1.0)


def _theirs(threads, weights, losses):
    optimizer = torch.optim.Adam(weights, 1e-4, fused=True)

    def run():
        torch.set_num_threads(threads)
        for loss in losses:
            optimizer.zero_grad()
            loss().backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()

    return run


def _tree_steps(kind, steps=20):
    rng, split = np.random.default_rng(0), trees.read_split("train", kind)
    table, (forest,) = trees.as_trees([split], load_vectors(fetch(GLOVE)))
    objective = trees.GradedTrees(split.labels, "Tai's")
    batches = [objective.batch(forest, rng.choice(objective.size, 25)) for _ in range(steps)]
    network = TreeNetwork(kind, "Tai's", table.shape[1], 150, rng)
    twin = torch_study.Trees(network, table)
    stepper = Stepper(Trainable(network, Divergence()), table, Adam, threads=cores())
    laid_out = [network.look_up(table, batch.texts)[0] for batch in batches]

    def losses(encode):
        return [
            lambda inputs=inputs, batch=batch: twin.loss(encode(inputs), batch.targets)
            for inputs, batch in zip(laid_out, batches, strict=True)
        ]

    for encode in (twin.by_height, twin.by_node):
        np.testing.assert_allclose(
            losses(encode)[0]().item(), stepper.gradient(batches[0]).loss, 1e-4
        )
    peers = {
        f"PyTorch by height, {n} threads": _theirs(n, twin.dense(), losses(twin.by_height))
        for n in (1, cores())
    }
    peers["PyTorch by node"] = _theirs(1, twin.dense(), losses(twin.by_node))
    report(
        f"{steps} steps, {kind} Tree-LSTM",
        race({"npsim": lambda: _ours(stepper, batches)} | peers, 3),
    )


def _translator_steps(steps=8):
    data, rng = tatoeba.load(), np.random.default_rng(0)
    pieces = experiment.wordpieces(data)
    pairs = experiment.lessons(data, pieces)
    batches = [
        pairs.take(rng.choice(len(pairs), experiment.RECIPE.batch_size)) for _ in range(steps)
    ]
    stepper = fitting.new_stepper(pieces.count, experiment.RECIPE, 0, cores())
    twin = torch_study.Translator(stepper.trainable.network, stepper.table)

    def losses(parts):
        """A batch that is cut into parts by length needs less padding."""
        for batch in batches:
            by_length = np.array_split(np.argsort(batch.tokens.lengths), parts)
            inputs = [twin.inputs(batch.take(rows)) for rows in by_length]
            yield lambda inputs=inputs: sum(twin.losses(*each).sum() for each in inputs)

    examples, weights = list(map(fitting.as_examples, batches)), [*twin.dense(), twin.table]
    np.testing.assert_allclose(next(losses(3))().item(), stepper.gradient(examples[0]).loss, 1e-4)
    peers = {f"PyTorch in {n} parts": _theirs(cores(), weights, list(losses(n))) for n in (1, 2, 4)}
    ours = {"npsim": functools.partial(_ours, stepper, examples)}
    report(f"{steps} steps, the translator", race(ours | peers, 3))


def steps():
    for kind in CELLS:
        _tree_steps(kind)
    _translator_steps()
