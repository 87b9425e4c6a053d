"""Every registered piece, and whole training steps, against central differences in float64."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from gradcheck.strategies import batches, holds, settings, widths
from npsim.inspection.finite import SMALLEST, check_gradients
from npsim.inspection.pieces import Step, check_encoder, check_head, check_loss
from npsim.nn import stepper
from npsim.nn.linear import Prior, logistic_loss
from npsim.nn.network import Network
from npsim.nn.ops import unit_forward
from npsim.nn.registry import ENCODERS, HEADS, LOSSES
from npsim.training.config import PRESETS, override
from npsim.training.imitation import Imitation
from npsim.training.objectives import Sorting


@pytest.mark.parametrize("name", ENCODERS)
@given(data=st.data(), tokens=batches, D=widths)
def test_encoder(name, data, tokens, D):
    holds(check_encoder(data.draw(settings(encoder=name)), tokens, D))


@pytest.mark.parametrize("name", HEADS)
@hypothesis_settings(max_examples=hypothesis_settings.default.max_examples // 3)
@given(data=st.data(), tokens=batches, D=widths)
def test_head(name, data, tokens, D):
    holds(check_head(data.draw(settings(head=name)), tokens, D))


@pytest.mark.parametrize("name", LOSSES)
@given(data=st.data(), tokens=batches)
def test_loss(name, data, tokens):
    holds(check_loss(data.draw(settings(loss=name)), tokens))


@pytest.mark.parametrize("preset", PRESETS)
@hypothesis_settings(max_examples=hypothesis_settings.default.max_examples // 6)
@given(seed=st.integers(0, 2**31), hidden=st.integers(2, 4), tokens=batches, D=widths)
def test_preset_step(preset, seed, hidden, tokens, D):
    holds(Step(override(PRESETS[preset], {"seed": seed, "hidden": hidden}), tokens, D).check())


@pytest.mark.parametrize("name", ENCODERS)
@hypothesis_settings(max_examples=hypothesis_settings.default.max_examples // 3)
@given(data=st.data(), tokens=batches, D=widths)
def test_step_of_any_encoder_and_loss(name, data, tokens, D):
    heads, losses = st.sampled_from(["manhattan", "cosine"]), st.sampled_from(list(LOSSES))
    drawn = data.draw(settings(encoder=name, head=heads, loss=losses, curve="power"))
    holds(Step(drawn, tokens, D).check())


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("curve", ["exp", "power"])
def test_a_text_against_itself_has_a_finite_gradient(head, curve):
    step = Step(
        override(PRESETS["default"], {"head": head, "curve": curve}), [(1, 2, 3), (1, 2, 3)]
    )
    for name, gradient in step.gradients().items():
        assert np.isfinite(gradient).all(), name
        assert head != "manhattan" or not gradient.any(), name


@pytest.mark.parametrize("preset", ["paper", "default", "best"])
@given(seed=st.integers(0, 2**31), tokens=batches)
def test_float32_is_close_to_float64(preset, seed, tokens):
    assume(all(a != b for a, b in zip(tokens[::2], tokens[1::2], strict=True)))
    chosen = override(PRESETS[preset], {"seed": seed})
    single, double = (Step(chosen, tokens, 20, dtype) for dtype in (np.float32, np.float64))
    assert single.loss() == pytest.approx(double.loss(), rel=1e-4)
    exact = double.gradients()
    for name, gradient in single.gradients().items():
        assert gradient.dtype == np.float32, name
        scale = max(abs(exact[name]).max(), SMALLEST)  # a lone number can cancel to nearly nothing
        assert abs(gradient - exact[name]).max() <= 1e-4 * scale, name


@given(
    chosen=settings(head=st.sampled_from(list(HEADS)), loss=st.sampled_from(list(LOSSES))),
    tokens=batches,
)
def test_threads_give_the_same_gradient(chosen, tokens):
    whole, split = Step(chosen, tokens).gradients(), Step(chosen, tokens, threads=3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stepper, "SHARD_WORK", 1)
        for name, gradient in split.gradients().items():
            np.testing.assert_allclose(gradient, whole[name], atol=1e-10, err_msg=name)
    assert len(split.stepper.replicas) > 1


@hypothesis_settings(max_examples=hypothesis_settings.default.max_examples // 3)
@given(chosen=settings(head="cosine", layers=1), D=widths, threads=st.integers(1, 2))
def test_step_that_learns_from_a_teacher(chosen, D, threads):
    rng = np.random.default_rng(chosen.seed)
    teacher, start = (unit_forward(rng.normal(size=(12, 5)))[0] for _ in range(2))
    objective = Imitation([""] * 12, teacher, start, chosen.seed, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stepper, "SHARD_WORK", 1)
        holds(Step(chosen, D=D, threads=threads, objective=objective).check())


@hypothesis_settings(max_examples=hypothesis_settings.default.max_examples // 3)
@given(chosen=settings(head="cosine", layers=1), D=widths, threads=st.integers(1, 2))
def test_step_that_learns_categories(chosen, D, threads):
    rng = np.random.default_rng(chosen.seed)
    centres = rng.normal(size=(3, Network(D, chosen, rng).encoder.width))
    objective = Sorting([""] * 8, rng.integers(3, size=8), centres, chosen.seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stepper, "SHARD_WORK", 1)
        step = Step(chosen, D=D, threads=threads, objective=objective)
        assert "loss.centres" in step.arrays
        holds(step.check())


@given(seed=st.integers(0, 2**31), examples=st.integers(0, 9), width=widths)
def test_logistic_fit_of_a_few_weights(seed, examples, width):
    rng = np.random.default_rng(seed)
    prior = Prior(rng.normal(size=width), rng.uniform(1, 3, width), np.zeros(width))
    given = rng.normal(size=(examples, width)), rng.integers(2, size=examples), prior
    report = check_gradients(
        lambda arrays: logistic_loss(arrays["w"], *given)[0],
        lambda arrays, dloss: {"w": logistic_loss(arrays["w"], *given)[1]},
        {"w": rng.normal(size=width)},
    )
    holds(report)
