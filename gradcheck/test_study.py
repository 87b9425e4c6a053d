"""The study's own backward passes: against central differences, and against PyTorch."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradcheck.strategies import holds
from npsim.inspection.finite import check_gradients
from npsim.inspection.pieces import check_layer
from npsim.nn.arrays import Ragged, Texts
from npsim.nn.ops import gather_backward
from npsim.nn.optimizers import Adam
from npsim.nn.stepper import Stepper, Trainable
from npsim.study.autoencoder import RUN, Autoencoder
from npsim.study.translation.fitting import as_examples
from npsim.study.translation.translator import Total, Translator, as_pairs
from npsim.study.translation.tuning import ramp_loss
from npsim.study.trees.experiment import GradedTrees
from npsim.study.trees.forest import ROOT
from npsim.study.trees.network import CELLS, HEADS, TreeNetwork

WORDS = 5
seeds = st.integers(0, 2**31)
few = settings(max_examples=settings.default.max_examples // 6)


def random_tree(kind, rng):
    """The parents of its nodes, which stand in a random order."""
    parents = [ROOT]
    for _ in range(rng.integers(1, 5)):
        leaves = [node for node in range(len(parents)) if node not in parents]
        parents += (
            [rng.integers(len(parents))] if kind == "dependency" else [rng.choice(leaves)] * 2
        )
    order = rng.permutation(len(parents))
    return np.append(np.argsort(order), ROOT)[parents][order]


def tree_step(kind, head, seed):
    rng = np.random.default_rng(seed)
    trees = [random_tree(kind, rng) for _ in range(6)]
    parents = Ragged(np.concatenate(trees), np.cumsum([0, *map(len, trees)]))
    words = Ragged(rng.integers(WORDS, size=len(parents.values)), parents.starts)
    objective = GradedTrees(rng.random(3), head)
    trainable = Trainable(TreeNetwork(kind, head, 4, 3, rng), objective.loss(None))
    examples = objective.batch(Texts(words, np.ones(6, int), parents), np.arange(3))
    return random_stepper(trainable, rng), examples


def translator_step(seed, layers):
    rng = np.random.default_rng(seed)
    sides = (
        [rng.integers(1, WORDS, rng.integers(least, 5)).tolist() for _ in range(3)]
        for least in (1, 0)
    )
    trainable = Trainable(Translator(WORDS, 4, layers, rng), Total())
    return random_stepper(trainable, rng), as_examples(as_pairs(*sides))


def random_stepper(trainable, rng):
    stepper = Stepper(trainable, rng.normal(size=(WORDS, 4)), Adam, train_table=True)
    stepper.weights[:] = rng.normal(0, 0.5, len(stepper.weights))
    return stepper


def gradients(stepper, examples, mask=None):
    found = stepper.gradient(examples, mask)
    dense = {name: p.grad.copy() for name, p in stepper.trainable.network.parameters().items()}
    return dense | {"table": gather_backward(found.table, found.rows, WORDS)}


def check_step(stepper, examples, drops):
    """This is the very step that trains."""
    live = stepper.trainable.network.named_values() | {"table": stepper.table}
    mask = np.array([1.5, 0, 1.5, 1.5]) if drops else None

    def loss(arrays):
        for name, array in arrays.items():
            live[name][...] = array
        return stepper.gradient(examples, mask).loss

    claimed = gradients(stepper, examples, mask)
    return check_gradients(loss, lambda arrays, dloss: claimed, live)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("kind", CELLS)
@few
@given(seed=seeds, drops=st.booleans())
def test_step_of_a_tree_lstm(kind, head, seed, drops):
    holds(check_step(*tree_step(kind, head, seed), drops))


@few
@given(seed=seeds, layers=st.integers(2, 3), drops=st.booleans())
def test_step_of_the_translator(seed, layers, drops):
    holds(check_step(*translator_step(seed, layers), drops))


@few
@given(seed=seeds)
def test_autoencoder(seed):
    rng = np.random.default_rng(seed)
    network, leaves = Autoencoder(3, rng), rng.normal(size=(2, RUN, 3))
    forward, backward = (
        lambda _: network.forward(leaves),
        lambda _, saved: network.backward(saved) or {},
    )
    holds(check_layer(network, {}, forward, backward, rng))


@given(seed=seeds, kind=st.sampled_from([(1, 0), (0, 1), (1, 1)]))
def test_ramp_losses(seed, kind):
    rng = np.random.default_rng(seed)
    lists = rng.normal(size=(6, 4, 3)), rng.uniform(0, 5, (6, 4)), *kind
    report = check_gradients(
        lambda arrays: ramp_loss(arrays["w"], *lists)[0],
        lambda arrays, dloss: {"w": ramp_loss(arrays["w"], *lists)[1]},
        {"w": rng.normal(size=3)},
    )
    holds(report)


@pytest.mark.parametrize("way", ["by_height", "by_node"])
@pytest.mark.parametrize("kind", CELLS)
def test_the_tree_lstm_matches_pytorch(kind, way):
    peers = pytest.importorskip("benchmarks.torch_study")
    stepper, examples = tree_step(kind, "Tai's", 0)
    network = stepper.trainable.network
    twin, (batch, _) = (
        peers.Trees(network, stepper.table),
        network.look_up(stepper.table, examples.texts),
    )
    roots = getattr(twin, way)(batch)
    np.testing.assert_allclose(roots.detach(), network.encode(batch)[0].sentences, atol=1e-10)
    twin.loss(roots, examples.targets).backward()
    ours = gradients(stepper, examples)
    for name, theirs in twin.gradients().items():
        np.testing.assert_allclose(ours[name], theirs, atol=1e-9, err_msg=name)


def test_the_translator_matches_pytorch():
    peers = pytest.importorskip("benchmarks.torch_study")
    stepper, examples = translator_step(0, 3)
    network = stepper.trainable.network
    twin, (batch, _) = (
        peers.Translator(network, stepper.table),
        network.look_up(stepper.table, examples.texts),
    )
    losses = twin.losses(*twin.inputs(examples.texts))
    np.testing.assert_allclose(
        losses.detach(), network.encode(batch)[0].sentences[:, 0], atol=1e-10
    )
    losses.sum().backward()
    ours = gradients(stepper, examples)
    for name, theirs in (twin.gradients() | {"table": twin.table.grad}).items():
        np.testing.assert_allclose(ours[name], theirs, atol=1e-9, err_msg=name)
    for name, cell in twin.cells.items():
        for part, theirs in zip(("input.W", "U", "input.b"), cell.all_weights[0], strict=False):
            np.testing.assert_allclose(
                peers.torch_order(ours[f"{name}.{part}"]), theirs.grad, atol=1e-9
            )
