"""The parts of the built-in models' recipes, and the gradients of their steps."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import npsim
from npsim.inspection.pieces import Step
from npsim.model.builtin import untrained
from npsim.nn.ops import unit_forward
from npsim.training.config import DISTILL, override
from pretraining import objective
from pretraining.corpus import Corpus
from pretraining.edits import Editor, negations_in
from pretraining.meanings import Meanings
from pretraining.vocabulary import grown

TEXTS = "one two three four five six seven eight nine ten eleven twelve".split()


def corrected(seed):
    teacher = unit_forward(2 + np.random.default_rng(seed).normal(size=(12, 5)))[0]
    corpus = Corpus(TEXTS, alike=[("one", "two")], unlike=[("three", "four")])
    meanings = Meanings(TEXTS, teacher, np.array([0] * 11 + [1]))
    return teacher, objective.CorrectedImitation(corpus, meanings, seed, 1)


def test_the_teacher_is_corrected_on_labelled_pairs_and_on_negations(monkeypatch):
    monkeypatch.setattr(objective, "PAIRS_OF_A_KIND", 1)
    teacher, imitation = corrected(0)
    members = imitation.groups(np.array([11])).ravel()
    assert members[[0, 1, 4, 5, 8]].tolist() == [0, 1, 2, 3, 11]
    cosines = 1 - imitation.stretch * (1 - teacher[members] @ teacher[members].T)
    wanted, emphasis = imitation.targets(members).transpose(1, 0, 2)
    assert wanted[0, 1] == wanted[1, 0] == pytest.approx(1 - 0.6 * (1 - cosines[0, 1]))
    assert wanted[4, 5] == wanted[5, 4] == pytest.approx(0.6 * cosines[4, 5])
    assert wanted[0, 4] == pytest.approx(cosines[0, 4])
    assert wanted[8, 9] == pytest.approx(cosines[8, 9] - 0.8 * cosines[8, 9] ** 6)
    assert emphasis[8, 9] == pytest.approx(cosines[8, 9])


@pytest.mark.parametrize("head", ["contrast", "align"])
@settings(max_examples=3)
@given(seed=st.integers(0, 2**31))
def test_each_step_has_the_right_gradient(head, seed):
    config = override(DISTILL, {"hidden": 2, "seed": seed, "head": head})
    lesson = corrected(seed)[1]
    lesson = objective.CompanionPairs(lesson, 4) if head == "align" else lesson
    report = Step(config, objective=lesson).check()
    assert not report.wrong, str(report)
    assume(report.ok)


def test_a_grown_vocabulary_has_fewer_tokens_and_the_same_sums():
    mean = npsim.load("mean")
    texts = ["Zucchini and aubergines, 2019", "a zucchini in Ouagadougou", "नमस्ते 你好"]
    larger = untrained(grown(mean.vectors, texts[:2], 24_500, "larger"))
    assert larger.tokenize(["zucchini"]).tokens.lengths.tolist() == [1]
    assert larger.tokenize(["2019"]).tokens.lengths.tolist() == [5]
    np.testing.assert_allclose(larger.encode(texts[:2]), mean.encode(texts[:2]), atol=1e-3)


def test_a_negated_copy_has_one_more_negation():
    editor = Editor([], np.random.default_rng(0))
    for text in ["The shop is open.", "She walked home.", "Somebody called.", "We can pay."] * 5:
        assert negations_in(editor.negated(text)) == 1 + negations_in(text) == 1
    assert negations_in("It stopped working, so I am unable to pay.") == 2
    assert negations_in("The payment failed, and the train stopped in India.") == 0
    assert editor.swapped("The dog bit the man.") == "The man bit the dog."
