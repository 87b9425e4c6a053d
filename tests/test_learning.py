"""`trace`, the exercises, and pieces of a learner's own."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import npsim
from exercises.solutions.new_head import Solved
from npsim.nn import lstm_numpy, registry
from npsim.nn.arrays import Encoded
from npsim.nn.encoders import Mean
from npsim.nn.heads import Head
from npsim.nn.layer import Parameter
from npsim.tables.layout import Layout
from npsim.tables.pairs import read_pairs
from npsim.training.objectives import LabelledPairs

ROOT = Path(__file__).parent.parent
EXERCISES = sorted(path.stem for path in ROOT.glob("exercises/[!_]*.py"))
LONG = "the old man who lives at the far end of our street walks his dog every day"


def test_trace_shows_the_plain_lstm_s_numbers(models):
    model = models["paper"]
    tokens, member = npsim.trace(LONG, "a dog", model).a, model.ensemble.members[0]
    cell = member.network.encoder.first_cells()[0]
    named = {"W": cell.input.W.value, "U": cell.U.value, "b": cell.input.b.value}
    weights = {
        f"{name}_{k}": part
        for name, whole in named.items()
        for k, part in zip("gifo", np.split(whole, 4, -1), strict=True)
    }
    x = member.table[model.tokenize([LONG]).tokens.values]
    h, saved = lstm_numpy.lstm_forward(x, weights)
    for name, values in zip("ifgoc", zip(*saved, strict=True), strict=False):
        np.testing.assert_allclose([token.units[name] for token in tokens], values, atol=1e-5)
    dh = np.zeros_like(h)
    dh[-1] = -model.score(LONG, "a dog") * np.sign(h[-1] - model.encode("a dog"))
    dx = lstm_numpy.lstm_backward(dh, x, weights, saved)["x"]
    np.testing.assert_allclose(
        [token.dx for token in tokens], np.linalg.norm(dx, axis=1), rtol=1e-3
    )


def test_gradients_vanish_in_the_rnn_and_survive_in_the_lstm(run):
    traces = {name: npsim.trace(LONG, "a dog", encoder=name).a for name in ("rnn", "lstm")}
    reach = {name: tokens[0].dx / tokens[-1].dx for name, tokens in traces.items()}
    assert reach["rnn"] < 1e-9 and reach["lstm"] > 0.05
    assert "▁street" in run("trace", LONG, "a dog", "--encoder", "rnn").stdout


@pytest.mark.parametrize("name", EXERCISES)
def test_an_exercise_fails_until_it_is_solved(name):
    unsolved, solved = (
        subprocess.run(
            [sys.executable, "-m", f"{package}.{name}"], cwd=ROOT, capture_output=True, text=True
        )
        for package in ("exercises", "exercises.solutions")
    )
    assert (
        unsolved.returncode == 1
        and "is wrong" in unsolved.stdout
        and "Traceback" not in unsolved.stderr
    )
    assert solved.returncode == 0 and "Right." in solved.stdout, solved.stderr


@pytest.mark.parametrize(("kind", "piece"), [("encoder", Mean), ("head", Solved)])
def test_a_model_needs_its_own_pieces_registered(kind, piece, here):
    getattr(npsim, f"register_{kind}")("mine", piece)
    try:
        model = npsim.train(epochs=1, output="m", **{"encoder": "residual", kind: "mine"})
        assert npsim.load("m").score("a cat", "a dog") == model.score("a cat", "a dog")
    finally:
        del getattr(registry, f"{kind.upper()}S")["mine"]
    with pytest.raises(npsim.NpsimError, match=f"{kind} 'mine'"):
        npsim.load("m")


class Assigns(Solved):
    def backward(self, draw, saved):
        self.w.grad = np.ones_like(self.w.grad)


class Lopsided(Solved):
    def forward(self, encoded, texts, left, right):
        return encoded.sentences[left, 0], None


class ReturnsAnArray(Solved):
    def backward(self, draw, saved):
        return super().backward(draw, saved).sentences


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (Assigns, r"\+="),
        (Lopsided, "symmetric"),
        (ReturnsAnArray, "Encoded"),
        (Mean, "subclass of Head"),
    ],
)
def test_a_beginner_s_mistake_is_named(head, message):
    with pytest.raises(npsim.NpsimError, match=message):
        npsim.register_head("mine", head)


def test_the_checker_catches_a_text_counted_once(monkeypatch):
    class CountsOnce(Solved):
        def backward(self, draw, saved):
            y, left, right, gap, raw = saved
            dy = super().backward(draw, saved)
            dgap, dy.sentences[:] = -2 * (raw * draw)[:, None] * self.w.value * gap, 0
            dy.sentences[left] += dgap
            dy.sentences[right] -= dgap
            return dy

    monkeypatch.setitem(registry.HEADS, "once", CountsOnce)
    assert npsim.gradcheck(head="once")["head once"].wrong == ["sentences"]


def weighted_dot(hold, fetch, error=0):
    """A head whose one parameter is stored by `hold` and found again by `fetch`."""

    class WeightedDot(Head):
        def __init__(self, K, spec, rng):
            self.held = hold(Parameter(np.ones(K)))

        def forward(self, encoded, texts, left, right):
            y = encoded.sentences
            return (y[left] * y[right]) @ fetch(self.held).value, (y, left, right)

        def backward(self, draw, saved):
            (y, left, right), w = saved, fetch(self.held)
            w.grad += draw @ (y[left] * y[right]) + error
            dy = np.zeros_like(y)
            np.add.at(dy, left, draw[:, None] * w.value * y[right])
            np.add.at(dy, right, draw[:, None] * w.value * y[left])
            return Encoded(dy)

    return WeightedDot


@pytest.mark.parametrize(("hold", "key"), [(lambda w: {"w": w}, "w"), (lambda w: (w, w), 1)])
def test_parameters_in_any_container_are_checked_trained_and_saved(
    hold, key, rows, here, monkeypatch
):
    for error in (999, 0):
        monkeypatch.setitem(
            registry.HEADS, "dot", weighted_dot(hold, lambda held: held[key], error)
        )
        assert npsim.gradcheck(head="dot")["head dot"].ok == (error == 0)
    npsim.train(rows, head="dot", encoder="mean", epochs=1, output="m")
    assert np.ptp(npsim.load("m").members[0].network.head.held[key].value) > 0


def test_a_parameter_that_cannot_be_reached_is_refused():
    hidden = weighted_dot(lambda w: SimpleNamespace(w=w), lambda held: held.w)
    with pytest.raises(npsim.NpsimError, match="must keep each Parameter"):
        npsim.register_head("dot", hidden)


def test_tune_sends_a_registered_head_to_its_workers(rows, monkeypatch):
    monkeypatch.setitem(registry.HEADS, "dot", weighted_dot(lambda w: w, lambda held: held))
    assert len(npsim.tune(rows, head="dot", epochs=1, trials=2, threads=2).trials) == 2


def test_an_objective_that_counts_outside_its_batch_is_refused(rows):
    class Outside(LabelledPairs):
        def batch(self, texts, chosen):
            return super().batch(texts, chosen)._replace(left=2 * chosen)

    objective = Outside(read_pairs(rows[:700], Layout()))
    for call in (
        lambda: npsim.gradcheck(objective=objective),
        lambda: npsim.train(objective, dev=rows[700:]),
    ):
        with pytest.raises(npsim.NpsimError, match="count within the batch"):
            call()
