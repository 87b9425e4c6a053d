"""npsim against PyTorch's own LSTM, autograd, clipping and optimisers."""

import os

import numpy as np
import pytest

from gradcheck import reference

every_case = pytest.mark.parametrize("case", reference.CASES)


def stored(case, name):
    with np.load(reference.STORED) as arrays:
        return arrays[f"{case}: {name}"]


@every_case
def test_training_matches_what_pytorch_gave(case):
    config, stepper, *_ = reference.start(case)
    # SparseAdam places epsilon a little differently from Adam.
    after_steps = 1e-4 if config.vector_lr else 1e-8
    for name, ours in reference.from_npsim(case).items():
        tolerance = 1e-11 if name in ("raw", "gradient") else after_steps
        np.testing.assert_allclose(ours, stored(case, name), atol=tolerance, err_msg=name)
    stepper.gradient(reference.start(case).examples)
    for parameter in stepper.trainable.parameters().values():
        assert abs(parameter.grad).max() > 1e-6
    assert abs(stored(case, "weights") - stepper.weights).max() > 0.01


@every_case
def test_pytorch_still_gives_the_stored_arrays(case):
    if not os.environ.get("CI"):  # In CI, a missing PyTorch must fail and not skip.
        pytest.importorskip("torch")
    for name, array in reference.from_pytorch(case).items():
        np.testing.assert_allclose(array, stored(case, name), atol=1e-9, err_msg=name)
