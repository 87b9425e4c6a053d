"""The example in plain NumPy takes the same steps as the real trainer, and it learns."""

import numpy as np
import pytest

from examples import plain_trainer
from npsim.inspection.pieces import TEXTS, make_examples
from npsim.nn.losses import SquaredError
from npsim.nn.network import Network
from npsim.nn.optimizers import Adam
from npsim.nn.stepper import Stepper, Trainable
from npsim.training.config import PRESETS, override


@pytest.mark.parametrize("clip", [0.001, 100.0])
def test_its_steps_equal_the_real_trainer_s(clip):
    rng, config = np.random.default_rng(0), override(PRESETS["paper"], {"hidden": 5})
    table, examples = rng.normal(size=(6, 7)), make_examples(TEXTS, False, rng)
    network = Network(7, config, rng)
    stepper = Stepper(Trainable(network, SquaredError()), table, Adam)
    stepper.weights[:] = rng.normal(0, 0.3, len(stepper.weights))

    def real_weights():
        (cell,) = network.encoder.first_cells()
        wholes = {"W": cell.input.W.value, "U": cell.U.value, "b": cell.input.b.value}
        return {
            f"{name}_{gate}": part.copy()
            for name, whole in wholes.items()
            for gate, part in zip("gifo", np.split(whole, 4, axis=-1), strict=True)
        }

    start, adam = real_weights(), plain_trainer.Adam(real_weights())
    arrays = [table[list(text)] for text in TEXTS]
    batch = list(
        map(plain_trainer.Pair, arrays[0::2], arrays[1::2], examples.targets.tolist(), strict=True)
    )
    for _ in range(20):
        loss = stepper.step(examples, None, plain_trainer.LEARNING_RATE, 0, clip)
        assert plain_trainer.train_step(batch, adam, clip) == pytest.approx(loss, abs=1e-9)
    for name, weight in real_weights().items():
        np.testing.assert_allclose(adam.weights[name], weight, atol=1e-8)
        assert abs(weight - start[name]).max() > 0.01


def test_it_learns_on_the_sample():
    correlations = plain_trainer.main(epochs=4)
    assert correlations[-1] > max(0.6, correlations[0] + 0.05)
