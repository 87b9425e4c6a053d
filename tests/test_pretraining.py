"""The corrections that pre-training makes to its teacher, and their gradient."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from npsim.inspection.pieces import Step
from npsim.nn.ops import unit_forward
from npsim.training.config import DISTILL, override
from pretraining import objective
from pretraining.corpus import Corpus


def corrected(seed):
    rng = np.random.default_rng(seed)
    teacher = unit_forward(1 + rng.normal(size=(12, 5)))[0]
    pairs = {"entailment": np.array([[0, 1]]), "negated": np.array([[0, 2], [3, 4]])}
    return teacher, objective.CorrectedImitation(
        Corpus([""] * 12, pairs), teacher, teacher, seed, 1
    )


def test_only_a_text_s_partners_are_corrected():
    teacher, imitation = corrected(0)
    members = imitation.groups(np.array([0, 7])).ravel()
    assert members[:3].tolist() == [0, 1, 2]
    expected = teacher[members] @ teacher[members].T
    original = expected[0, 2]
    expected[0, 1] = expected[1, 0] = 1 - 0.6 * (1 - expected[0, 1])
    expected[0, 2] = expected[2, 0] = 0.3 * original
    targets = imitation.targets(members)
    np.testing.assert_allclose(targets[:, 0], expected, atol=1e-6)
    assert targets[0, 1, 2] == pytest.approx(max(original, 0.3 * original))


@settings(max_examples=5)
@given(seed=st.integers(0, 2**31))
def test_its_step_has_the_right_gradient(seed):
    config = override(DISTILL, {"hidden": 2, "seed": seed})
    report = Step(config, objective=corrected(seed)[1]).check()
    assert not report.wrong, str(report)
    assume(report.ok)
