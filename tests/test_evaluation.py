"""`eval` and `explain`."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import npsim
from npsim.jobs.evaluation import term_frequency_cosine


def test_measures_agree_with_scipy(models, rows):
    a, b, labels = zip(*rows, strict=True)
    scores, result = (
        models["default"].score(a, b),
        npsim.evaluate(models["default"], rows, hardest=3),
    )
    reference = stats.pearsonr(scores, labels)
    assert result.pearson == pytest.approx(reference.statistic, abs=1e-6)
    assert result.intervals["pearson"] == pytest.approx(reference.confidence_interval(), abs=0.02)
    assert result.spearman == pytest.approx(stats.spearmanr(scores, labels).statistic, abs=1e-6)
    errors = abs(scores - np.array(labels) / 5)
    assert result.mse == pytest.approx(np.mean(errors**2), abs=1e-6)
    assert (result.hardest[0]["a"], len(result.hardest)) == (a[errors.argmax()], 3)
    assert result.baselines["untrained mean"]["pearson"] == npsim.evaluate("mean", rows).pearson


def test_term_frequency_cosine():
    assert term_frequency_cosine(["A a b", "", "猫吃鱼"], ["a c", "x", "猫"]) == pytest.approx(
        [2 / 10**0.5, 0, 3**-0.5]
    )


@pytest.mark.parametrize("count", [1, 3])
def test_constant_labels_are_undefined_not_nan(count, rows, run, write):
    path = write("p.csv", [("a", "b", "label"), *((a, b, 3) for a, b, _ in rows[:count])])
    assert json.loads(run("eval", path, "--json").stdout)["pearson"] is None
    assert "labels are the same" in run("eval", path).stdout
    assert "nothing to learn" in run("train", path, status=1).stderr


def test_ranks_and_false_answers():
    pairs = [
        ("reset my password", "password reset"),
        ("red apple", "tax return"),
        ("apple pie", "a red apple"),
    ]
    result = npsim.evaluate(None, pairs)
    assert (result.recall_at_1, result.recall_at_5, result.false_answers) == pytest.approx(
        (2 / 3, 1, 1 / 3)
    )
    grown = npsim.evaluate(None, pairs, corpus=["reset my password now", "a bicycle"])
    assert grown.false_answers == pytest.approx(2 / 3)


def test_explain_gives_the_model_s_score_and_every_word(model):
    result = model.explain("The parcel never came", "My package came, Zürich")
    assert result.score == model.score("The parcel never came", "My package came, Zürich")
    assert [word.text for word in result.b] == ["My", "package", "came", ",", "Zürich"]
    assert sum(word.importance for word in result.a + result.b) == pytest.approx(1, abs=1e-5)
    assert ("came", "came") in result.aligned
    assert model.explain("", "a").score == 0 and model.explain("a", "a").score == 1


@pytest.mark.parametrize("name", ["mean", "base", "default", "paper", "best"])
def test_deleting_the_top_word_moves_the_score_more_than_a_random_one(models, rows, name):
    from benchmarks.explanations import deletion_effects

    top, random = deletion_effects(models[name], [row[:2] for row in rows[:200]])
    assert top.mean() > 1.2 * random.mean()


def test_markup_and_escapes_in_a_text_stay_text(run):
    shown = run("explain", "<script>alert</script> [red]x", "\x9b31m red", "-o", "page.html").stdout
    assert (
        "<script>" not in Path("page.html").read_text()
        and "&lt;script&gt;" in Path("page.html").read_text()
    )
    assert "\x9b" not in shown and "<script>" in shown
