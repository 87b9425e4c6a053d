"""Outputs, gradients and 20 optimiser steps against PyTorch's own LSTM and autograd, in float64."""

import os

import numpy as np
import pytest

from npsim.checking.pieces import TEXTS, make_texts
from npsim.nn.losses import SquaredError
from npsim.nn.network import Network
from npsim.nn.ops import dropout_mask
from npsim.nn.registry import OPTIMIZERS, lookup
from npsim.nn.stepper import Objective, Stepper
from npsim.settings import PRESETS, override

if not os.environ.get("CI"):  # in CI a missing PyTorch must fail, not skip
    pytest.importorskip("torch")
import torch

from benchmarks.torch_peer import TorchTrainer, padded


@pytest.mark.parametrize(
    ("preset", "options"),
    [
        ("paper", {}),
        ("paper", {"clip": 0.01, "bidirectional": True}),
        ("paper", {"encoder": "rnn"}),
        ("paper", {"encoder": "irnn"}),
        ("paper", {"layers": 2}),
        ("malstm", {}),
        ("default", {"vector_lr": 0.0}),
        ("default", {}),
    ],
)
def test_training_matches_pytorch(preset, options):
    settings, rng = override(PRESETS[preset], {"hidden": 5, **options}), np.random.default_rng(0)
    network, table = Network(7, settings, rng), rng.normal(size=(6, 7))
    optimizer = lookup(OPTIMIZERS, settings.optimizer)
    ours = Stepper(
        Objective(network, SquaredError(settings)), table, optimizer, settings.vector_lr > 0
    )
    ours.weights[:] = rng.normal(0, 0.2, len(ours.weights))
    theirs, texts, labels = TorchTrainer(network, table, settings), make_texts(TEXTS), rng.random(3)
    batch = [torch.tensor(array) for array in (*padded(texts), labels)]
    twins = theirs.model.twins
    assert set(twins) == set(network.parameters().values())

    raw = theirs.model(*batch[:2])
    (raw - batch[2]).square().sum().backward()
    our_raw = network.forward(
        network.look_up(table, texts)[0], texts, *ours.objective.loss.pairs(3)
    )[0]
    np.testing.assert_allclose(our_raw, raw.detach(), atol=1e-12)
    ours.gradient(texts, labels)
    for parameter, (twin, order) in twins.items():
        assert abs(parameter.grad).max() > 1e-6
        np.testing.assert_allclose(order(parameter.grad), twin.grad, atol=1e-11)

    # SparseAdam places epsilon a little differently from Adam.
    tolerance, start = 1e-4 if settings.vector_lr else 1e-8, ours.weights.copy()
    for _ in range(20):
        mask = dropout_mask(rng, 7, 0.3)
        loss = ours.step(texts, labels, mask, settings.lr, settings.vector_lr, settings.clip)
        assert loss == pytest.approx(theirs.step(*batch, torch.tensor(mask)), abs=tolerance)
    assert abs(ours.weights - start).max() > 0.01
    for parameter, (twin, order) in twins.items():
        np.testing.assert_allclose(order(parameter.value), twin.detach(), atol=tolerance)
    np.testing.assert_allclose(table, theirs.model.table.weight.detach(), atol=tolerance)
