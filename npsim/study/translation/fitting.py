"""Train a translator with the usual step. A long run goes on from its last checkpoint."""

import contextlib
import logging
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from npsim.nn.arrays import Texts
from npsim.nn.ops import dropout_mask
from npsim.nn.optimizers import Adam
from npsim.nn.stepper import NO_ROWS, Examples, Stepper, Trainable
from npsim.runtime.files import write_bytes
from npsim.runtime.progress import progress
from npsim.study.translation.beam import Trained
from npsim.study.translation.translator import Total, Translator

STEPS_A_CHECKPOINT = 500
WARM_UP = 0.03  # The rates rise for this share of the steps, and then fall to zero.
CLIP = 10.0

log = logging.getLogger("npsim")


@dataclass(frozen=True)
class Recipe:
    width: int
    layers: int
    epochs: int
    batch_size: int
    lr: float
    table_lr: float
    dropout: float


def new_stepper(tokens: int, recipe: Recipe, seed: int, threads: int) -> Stepper:
    rng = np.random.default_rng(seed)
    trainable = Trainable(Translator(tokens, recipe.width, recipe.layers, rng), Total())
    table = rng.normal(0, 0.5, (tokens, recipe.width)).astype(np.float32)
    return Stepper(trainable, table, Adam, train_table=True, threads=threads)


def as_examples(pairs: Texts) -> Examples:
    return Examples(pairs, NO_ROWS, NO_ROWS, pairs.keys)


def fit(
    pairs: Texts,
    tokens: int,
    recipe: Recipe,
    seed: int,
    threads: int,
    checkpoint: Path | None = None,
) -> Trained:
    stepper, rng = new_stepper(tokens, recipe, seed, threads), np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(len(pairs)) for _ in range(recipe.epochs)])
    steps = math.ceil(len(order) / recipe.batch_size)
    optimizers = [each for each in (stepper.dense_optimizer, stepper.table_optimizer) if each]
    arrays = [array for each in optimizers for array in (each.values, *each.state)]
    if checkpoint:
        with contextlib.suppress(FileNotFoundError):
            stored = safetensors.numpy.load(checkpoint.read_bytes())
            for k, array in enumerate(arrays):
                array[...] = stored[str(k)]
            for optimizer in optimizers:
                optimizer.steps = int(stored["steps"][0])

    losses = []
    for step in progress(range(optimizers[0].steps, steps), "Training"):
        chosen = order[step * recipe.batch_size :][: recipe.batch_size]
        mask = dropout_mask(np.random.default_rng((seed, step)), recipe.width, recipe.dropout)
        pace = min((step + 1) / (WARM_UP * steps), 1 - step / steps)
        rates = recipe.lr * pace, recipe.table_lr * pace
        losses.append(
            stepper.step(as_examples(pairs.take(chosen)), mask, *rates, CLIP) / len(chosen)
        )
        if checkpoint and ((step + 1) % STEPS_A_CHECKPOINT == 0 or step + 1 == steps):
            named = {str(k): array for k, array in enumerate(arrays)}
            write_bytes(checkpoint, safetensors.numpy.save(named | {"steps": np.array([step + 1])}))
            log.info(f"Step {step + 1:,} of {steps:,}: loss {np.mean(losses):.2f} a sentence.")
            losses.clear()
    assert isinstance(stepper.trainable.network, Translator)
    return Trained(stepper.trainable.network, stepper.table)
