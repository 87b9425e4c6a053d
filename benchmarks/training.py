"""A training epoch against PyTorch and JAX.

The peers get their batches padded and their masks drawn in advance, and JAX's compiling is not
counted. npsim's time includes shuffling, batching and dropout.
"""

import dataclasses
import functools

import numpy as np
import torch

import npsim
from benchmarks import corpora
from benchmarks import torch_objectives as theirs
from benchmarks.distilling import intents
from benchmarks.harness import busy_cores, race, report
from benchmarks.jax_peer import JaxTrainer
from benchmarks.torch_peer import TorchTrainer, padded
from npsim.data.benchmarks import load_pairs
from npsim.data.downloads import fetch
from npsim.nn.align import _shared
from npsim.nn.losses import Logistic
from npsim.nn.network import Network
from npsim.nn.ops import dropout_mask
from npsim.runtime.threads import cores, one_blas_thread
from npsim.text.vectors import load_vectors
from npsim.training.config import DISTILL, PRESETS, SORTING, override
from npsim.training.imitation import Imitation
from npsim.training.inputs import prepared
from npsim.training.loop import Learner, renumbered
from npsim.training.objectives import Sorting, objective_for

GLOVE = "vectors/glove.840B.300d.sick.txt"


def epoch(job, pairs, source, preset, with_jax=False, rounds=3, **options):
    settings = override(PRESETS[preset], {"epoch_pairs": 0, **options})
    objective = objective_for(pairs)
    their_loss = theirs.aligned if settings.head == "align" else theirs.squared_error
    if isinstance(objective.loss(settings), Logistic):
        their_loss = theirs.logistic
    steps(job, objective, source, settings, their_loss, with_jax, rounds)


def steps(job, objective, source, settings, their_loss, with_jax=False, rounds=3):
    strings, aligns = objective.texts, settings.head == "align"
    vectors, rng = load_vectors(source, strings), np.random.default_rng(0)
    vectors = prepared(vectors, settings)
    rows, texts = renumbered(strings, vectors, aligns)
    table, size = vectors.table[rows].astype(np.float32), settings.batch_size
    network = Network(table.shape[1], settings, rng)
    order = rng.permutation(objective.size)
    batches = [
        (objective.batch(texts, part), dropout_mask(rng, table.shape[1], settings.dropout))
        for part in np.split(order, range(size, len(order), size))
    ]

    def ours(threads):
        return Learner(network, table.copy(), objective, settings, threads)

    def our_epoch(learner):
        with one_blas_thread:
            learner.train_epoch(texts, 1)

    def their_epoch(inputs, trainer):
        return float([trainer.step(*batch) for batch in inputs][-1])

    def torch_trainer(threads):
        torch.set_num_threads(threads)
        return TorchTrainer(network, table, settings, their_loss, objective.loss(settings))

    def as_arrays(multiple=1):
        return [(*padded(batch.texts, multiple), batch.targets, mask) for batch, mask in batches]

    tensors = [list(map(torch.tensor, arrays)) for arrays in as_arrays()]
    for inputs, (batch, _) in zip(tensors, batches if aligns else [], strict=False):
        inputs.append(torch.tensor(_shared(batch.texts, np.arange(len(batch.texts)))).float())
    peers = {
        f"PyTorch, {n} thread{'s' * (n > 1)}": (functools.partial(torch_trainer, n), tensors)
        for n in {1, cores()}
    }
    if with_jax:
        compiled = JaxTrainer(network, table, settings)
        peers["JAX"] = (lambda: compiled, as_arrays(4))

    stepper = ours(1).stepper
    losses = [
        stepper.step(*batch, settings.lr, settings.vector_lr, settings.clip)
        for batch in batches[:2]
    ]
    for name, (make, inputs) in peers.items():
        trainer = make()
        np.testing.assert_allclose(
            [float(trainer.step(*batch)) for batch in inputs[:2]], losses, rtol=0.01, err_msg=name
        )

    contenders = {
        "npsim": (lambda: ours(cores()), our_epoch),
        "npsim, 1 thread": (lambda: ours(1), our_epoch),
    }
    contenders |= {
        name: (make, functools.partial(their_epoch, inputs))
        for name, (make, inputs) in peers.items()
    }
    report(job, race(contenders, rounds))


def headline():
    sick, long = load_pairs("sick", "train"), corpora.long_texts()
    epoch("epoch, paper, SICK", sick, fetch(GLOVE), "paper", with_jax=True, rounds=6)
    epoch(
        "epoch, H=256, batch 128",
        sick,
        fetch(GLOVE),
        "paper",
        with_jax=True,
        rounds=3,
        hidden=256,
        batch_size=128,
        init_scale=0.005,
        lr=0.001,
    )
    epoch("epoch, default, SICK", sick, None, "default")
    epoch(
        "epoch, default, 200 tokens",
        dataclasses.replace(sick.take(slice(512)), a=long[0:1024:2], b=long[1:1024:2]),
        None,
        "default",
        rounds=3,
    )


def objectives():
    """One network of each, on the default table."""
    epoch("epoch, best, SICK", load_pairs("sick", "train"), None, "best", rounds=2)
    texts, names = intents("banking77", "train")
    start, teacher = (npsim.load(name).encode(texts[::5]) for name in ("mean", "base"))
    imitation = Imitation(texts[::5], teacher, start, 0, 1)
    steps("steps of distill, Banking77", imitation, None, DISTILL, theirs.agreement)
    numbers = np.unique(names, return_inverse=True)[1]
    centres = np.random.default_rng(0).normal(size=(numbers.max() + 1, 256))
    sorting = Sorting(texts, numbers, centres, 0)
    steps("steps of categories, Banking77", sorting, None, SORTING, theirs.categories)


def ensemble():
    train = functools.partial(npsim.train, "sick", preset="best", epochs=2)
    ways = {"npsim": train, "npsim, 1 thread": functools.partial(train, threads=1)}
    report("train, best, SICK, four networks for two epochs", race(ways, 1))


def busy():
    with busy_cores():
        epoch(
            "epoch, default, SICK, with another process on each core",
            load_pairs("sick", "train"),
            None,
            "default",
            rounds=2,
        )


def others():
    sick, quora = load_pairs("sick", "train"), corpora.quora()[0]
    epoch("epoch, paper, Quora (not tuned on)", quora, None, "paper", with_jax=True, rounds=3)
    epoch("epoch, default, Quora (not tuned on)", quora, None, "default", rounds=3)
    for encoder in ("lstm", "rnn", "irnn"):
        lr = {"lr": 1e-4} if encoder == "irnn" else {}
        epoch(
            f"epoch, {encoder}, characters",
            sick,
            "char",
            "paper",
            rounds=2,
            encoder=encoder,
            vector_lr=0.01,
            **lr,
        )
        if encoder != "lstm":
            epoch(
                f"epoch, {encoder}, words",
                sick,
                fetch(GLOVE),
                "paper",
                rounds=3,
                encoder=encoder,
                **lr,
            )
    epoch("epoch, bidirectional lstm", sick, fetch(GLOVE), "paper", rounds=3, bidirectional=True)
    epoch("epoch, lstm of 4 layers", sick, fetch(GLOVE), "paper", rounds=3, layers=4)
