"""Scores, gradients and 20 optimiser steps, in float64, from npsim and from PyTorch's autograd.

PyTorch's are stored in reference.npz. To write that again: python -m gradcheck.reference
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from npsim.inspection.pieces import TEXTS, make_examples
from npsim.nn.losses import SquaredError
from npsim.nn.network import Network
from npsim.nn.ops import dropout_mask
from npsim.nn.registry import OPTIMIZERS, lookup
from npsim.nn.stepper import Examples, Stepper, Trainable
from npsim.training.config import PRESETS, TrainConfig, override

STORED = Path(__file__).with_suffix(".npz")
CASES = {
    "paper": ("paper", {}),
    "clipped": ("paper", {"clip": 0.01, "bidirectional": True}),
    "rnn": ("paper", {"encoder": "rnn"}),
    "irnn": ("paper", {"encoder": "irnn"}),
    "two layers": ("paper", {"layers": 2}),
    "adadelta": ("malstm", {}),
    "frozen table": ("default", {"vector_lr": 0.0}),
    "default": ("default", {}),
}


class Start(NamedTuple):
    config: TrainConfig
    stepper: Stepper
    examples: Examples
    masks: list


def start(case):
    preset, options = CASES[case]
    config = override(PRESETS[preset], {"hidden": 5, **options})
    rng = np.random.RandomState(0)  # Unlike a Generator's, its numbers never change.
    trainable = Trainable(Network(7, config, rng), SquaredError())
    optimizer = lookup(OPTIMIZERS, config.optimizer)
    stepper = Stepper(trainable, rng.normal(size=(6, 7)), optimizer, config.vector_lr > 0)
    stepper.weights[:] = rng.normal(0, 0.2, len(stepper.weights))
    examples = make_examples(TEXTS, False, rng)
    return Start(config, stepper, examples, [dropout_mask(rng, 7, 0.3) for _ in range(20)])


def from_npsim(case):
    config, stepper, examples, masks = start(case)
    network = stepper.trainable.network
    encoded, _ = network.encode(network.look_up(stepper.table, examples.texts)[0])
    raw, _ = network.head.forward(encoded, None, examples.left, examples.right)
    gradient = stepper.gradient(examples).dense.copy()
    losses = [
        stepper.step(examples, mask, config.lr, config.vector_lr, config.clip) for mask in masks
    ]
    return {
        "raw": raw,
        "gradient": gradient,
        "losses": losses,
        "weights": stepper.weights,
        "table": stepper.table,
    }


def from_pytorch(case):
    import torch

    from benchmarks.torch_peer import TorchTrainer, padded

    config, stepper, examples, masks = start(case)
    network = stepper.trainable.network
    trainer = TorchTrainer(network, stepper.table, config)

    def in_our_order(read):
        """PyTorch's arrays, as one flat array like `stepper.weights`."""
        parts = []
        for parameter in network.parameters().values():
            twin, reorder = trainer.model.twins[parameter]
            places = reorder(np.arange(parameter.value.size).reshape(parameter.value.shape))
            parts.append(read(twin).numpy().ravel()[places.ravel().argsort()])
        return np.concatenate(parts)

    rows, lengths = map(torch.tensor, padded(examples.texts))
    labels = torch.tensor(examples.targets, dtype=torch.float64)
    raw = trainer.model(rows, lengths)
    (raw - labels).square().sum().backward()
    gradient = in_our_order(lambda twin: twin.grad)
    losses = [trainer.step(rows, lengths, labels, torch.tensor(mask)) for mask in masks]
    return {
        "raw": raw.detach().numpy(),
        "gradient": gradient,
        "losses": np.array(losses),
        "weights": in_our_order(torch.Tensor.detach),
        "table": trainer.model.table.weight.detach().numpy(),
    }


if __name__ == "__main__":
    arrays = {
        f"{case}: {name}": array for case in CASES for name, array in from_pytorch(case).items()
    }
    np.savez_compressed(STORED, **arrays)
