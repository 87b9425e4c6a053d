import json
import os
import shlex
from pathlib import Path

import numpy as np
import pytest

import npsim
from npsim.data.splits import hold_out
from npsim.model.calibration import fit_calibration
from npsim.model.thresholds import choose_thresholds
from npsim.nn import stepper
from npsim.nn.losses import SquaredError
from npsim.tables.layout import Layout
from npsim.tables.pairs import read_pairs
from npsim.training.config import TrainConfig
from npsim.training.inputs import prepared


def test_principal_axes_keep_every_cosine_and_leave_no_correlation(models):
    vectors = models["mean"].vectors
    before, after = (v.table.astype(float) for v in (vectors, prepared(vectors, TrainConfig())))
    products = [table[500:600] @ table[500:600].T for table in (before, after)]
    np.testing.assert_allclose(*products, atol=1e-3 * products[0].max())
    worst = [abs(np.corrcoef(table.T) - np.eye(256)).max() for table in (before, after)]
    assert worst[0] > 0.1 and worst[1] < 1e-3


def test_the_sample_teaches_negation(models):
    pairs = ["the door is locked"] * 2, ["the door has been locked up", "the door is not locked"]
    assert np.diff(models["mean"].score(*pairs)) > 0 > np.diff(models["default"].score(*pairs))


NEGATED = [
    *("Order 31284 has not arrived", "the door is not locked", "I never got the invoice"),
    *("The discount code does not work", "my cat is not hungry", "She never plays tennis"),
    *("he never sings", "we did not go", "it is not raining", "they never read novels"),
]


def test_random_pairs_keep_unrelated_negated_texts_apart(models, rows):
    a, b = NEGATED[:5], NEGATED[5:]
    without = npsim.train(rows, unrelated=0)
    assert models["default"].raw(a, b).mean() < without.raw(a, b).mean() - 0.2


@pytest.mark.parametrize("seed", range(4))
def test_no_seed_takes_unrelated_negated_texts_for_duplicates(rows, seed):
    assert not npsim.train(rows, seed=seed).dedupe(NEGATED, guard=False).groups


def test_the_guard_holds_back_what_only_the_trained_model_finds_alike(models):
    texts = ["my card was not charged", "they never billed me", "my card was not charged yet"]
    model = models["default"]
    threshold = model.score(*texts[:2]) - 0.01
    assert model.dedupe(texts, threshold=threshold, guard=False).duplicate_of == [None, 0, 0]
    result = model.dedupe(texts, threshold=threshold)
    assert result.duplicate_of == [None, None, 0]
    assert [pair.reason for pair in result.borderline] == ["other words"]


@pytest.mark.parametrize("options", [{}, {"preset": "best", "ensemble": 2, "epoch_pairs": 0}])
def test_the_same_seed_and_threads_give_the_same_bytes(rows, here, monkeypatch, options):
    monkeypatch.setattr(stepper, "SHARD_WORK", 1)
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        npsim.train(
            rows, seed=seed, threads=2, epochs=1, encoder="residual", output=name, **options
        )
    assert Path("a").read_bytes() == Path("b").read_bytes() != Path("c").read_bytes()


def test_the_best_epoch_is_kept_and_patience_ends_the_run(rows):
    model = npsim.train(rows[:600], dev=rows[600:], preset="paper", epochs=50, patience=2)
    scores = [epoch["dev"] for epoch in model.history]
    assert len(scores) == np.argmax(scores) + 3 < 50
    assert npsim.evaluate(model, rows[600:]).pearson == pytest.approx(max(scores), abs=1e-4)


def test_no_text_is_on_both_sides_of_the_split(rows):
    train, dev = hold_out(read_pairs(rows, Layout()))
    assert (
        len(dev) > 150
        and len(train) + len(dev) == len(rows)
        and not set(train.texts()) & set(dev.texts())
    )


def test_pairs_that_all_share_a_text_still_split(texts):
    train, dev = hold_out(
        read_pairs([("hub", text, k % 2) for k, text in enumerate(texts[:100])], Layout())
    )
    assert (len(train), len(dev)) == (80, 20)


@pytest.mark.parametrize("count", [2, 5, 50, 400])
def test_labels_that_teach_nothing_leave_the_untrained_model(rows, count, run, write):
    labels = [0, 5, *np.random.default_rng(0).integers(0, 6, count - 2)]
    noise = [(a, b, label) for (a, b, _), label in zip(rows, labels, strict=False)]
    assert "did not help" in run("train", write("p.csv", noise)).stderr
    assert not npsim.load("model.safetensors").is_trained
    assert npsim.train(noise, encoder="lstm", epochs=1).is_trained


def test_an_undefined_dev_score_still_gives_a_model(rows):
    model = npsim.train(
        rows[:100], dev=[(a, b, 3) for a, b, _ in rows[100:130]], preset="paper", epochs=7
    )
    assert len(model.history) == 7 and model.is_trained


def test_a_non_finite_loss_costs_no_model(run, write, monkeypatch):
    monkeypatch.setattr(SquaredError, "backward", lambda self, error: error * np.nan)
    assert "not finite" in run("train", "-o", write("m", "old"), status=1).stderr
    assert Path("m").read_text() == "old" and os.listdir() == ["m"]


def test_yes_no_labels_get_the_threshold_that_is_most_accurate_on_dev(rows):
    binary = [(a, b, "yes" if label >= 4 else "no") for a, b, label in rows]
    model = npsim.train(binary[:700], dev=binary[700:])
    a, b, labels = map(np.array, zip(*binary[700:], strict=True))
    scores, same = model.score(a, b), labels == "yes"
    best = max(np.mean((scores >= threshold) == same) for threshold in scores)
    assert npsim.evaluate(model, binary[700:]).accuracy == pytest.approx(best)
    assert best > max(same.mean(), 1 - same.mean()) + 0.1


@pytest.mark.parametrize("loss", ["log", "hinge", "ramp", "pairwise"])
def test_matching_pairs_teach_a_mapping_that_the_words_do_not_show(loss, texts):
    topics = {"refund": "apple", "password": "river", "parcel": "violin", "invoice": "tiger"}
    pairs = [(f"{text} {topic}", answer) for text in texts[:60] for topic, answer in topics.items()]
    result = npsim.evaluate(npsim.train(pairs[40:], loss=loss, epochs=3), pairs[:40])
    assert result.recall_at_1 > 0.9 > 0.6 > result.baselines["untrained mean"]["recall_at_1"]
    with pytest.raises(npsim.NpsimError, match="matching pairs"):
        npsim.train([(a, b, k % 2) for k, (a, b) in enumerate(pairs)], loss=loss)


def test_pretraining_drops_dev_pairs(rows, run, write):
    first = write("first.csv", rows[:300] + [(b.upper(), a, label) for a, b, label in rows[-7:]])
    notes = run(
        "train",
        write("p.csv", rows[300:800]),
        "--dev",
        write("dev.csv", rows[800:]),
        "--pretrain",
        first,
        "--epochs",
        1,
    ).stderr
    assert "first.csv: dropped 7 pairs" in notes and "Pre-training on first.csv" in notes


def test_going_on_from_a_model_never_loses_ground(rows, models):
    start = models["default"]
    model = npsim.train(rows, from_model=start, lr=1.0, epochs=2)
    np.testing.assert_allclose(model.encode("my order"), start.encode("my order"), atol=1e-5)
    with pytest.raises(npsim.NpsimError, match="hidden"):
        npsim.train(rows, from_model=start, hidden=7)


def test_going_on_from_a_model_can_improve_it(rows):
    start = npsim.train(rows[:600], dev=rows[600:780], encoder="residual", epochs=1)
    model = npsim.train(rows[:600], dev=rows[600:780], from_model=start, epochs=5)
    before, after = (npsim.evaluate(each, rows[780:]).pearson for each in (start, model))
    assert after > before + 0.2


def test_tune_prints_a_command_that_gives_its_model(rows, run, write):
    found = json.loads(
        run("tune", write("my pairs.csv", rows), "--trials", 3, "--epochs", 2, "--json").stdout
    )
    scores = [trial["dev"] for trial in found["trials"]]
    assert len(set(scores)) == 3 and scores == sorted(scores, reverse=True)
    again = json.loads(run(*shlex.split(found["command"])[1:], "--json").stdout)
    assert Path(again["model"]).read_bytes() == Path(found["model"]).read_bytes()
    assert max(epoch["dev"] for epoch in again["history"]) == scores[0]


def test_calibration_recovers_a_curve_and_keeps_the_order():
    rng = np.random.default_rng(0)
    raw = rng.random(3000)
    x, y = fit_calibration(raw, raw**3 + rng.normal(0, 0.1, 3000))
    assert (np.diff(x) > 0).all() and (np.diff(y) > 0).all() and (y[0], y[-1]) == (0, 1)
    assert abs(np.interp(raw, x, y) - raw**3).max() < 0.05


def test_the_dedupe_threshold_reaches_its_precision_or_says_that_it_cannot_tell():
    rng = np.random.default_rng(0)
    scores = rng.random(2000)
    same = rng.random(2000) < scores
    thresholds = choose_thresholds(scores, same, 0.98, "dev")
    threshold, _ = thresholds.dedupe(0.9)
    assert (
        0.4 < thresholds.match < 0.6 < threshold < 0.85 and same[scores >= threshold].mean() >= 0.9
    )
    threshold, note = choose_thresholds(scores[:15], same[:15], 0.98, "dev").dedupe(0.9)
    assert threshold >= 0.98 and "too few" in note


def test_added_rows_do_not_move_trained_pairs_into_dev(rows):
    train, _ = hold_out(read_pairs(rows[:-20], Layout()))
    _, dev = hold_out(read_pairs(rows[::-1], Layout()))
    assert np.isin(dev.a, train.a).mean() < 0.05


def test_a_few_pairs_cannot_undo_a_model(rows, models):
    with pytest.raises(npsim.NpsimError, match="too few"):
        npsim.train(rows[:12], from_model=models["default"])


def test_dev_pairs_that_show_no_slope_leave_scores_uncalibrated():
    raw = np.linspace(0, 1, 100)
    assert fit_calibration(raw, 1 - raw).tolist() == [[0, 1], [0, 1]]


def test_a_few_stray_labels_do_not_lift_the_scores_of_unrelated_pairs():
    rng = np.random.default_rng(0)
    strays, wrong, right = (
        rng.normal(-0.5, 0.03, 5),
        rng.normal(0.3, 0.1, 500),
        rng.normal(0.6, 0.1, 500),
    )
    labels = np.repeat([1, 0, 1], [5, 500, 500])
    table = fit_calibration(np.concatenate([strays, wrong, right]), labels)
    unrelated, match = np.interp([-0.1, 0.65], *table)
    assert unrelated < 0.1 and match > 0.9


def test_a_few_pairs_that_the_untrained_model_picked_cannot_show_a_win(rows, caplog):
    cosines = npsim.load().score([row[0] for row in rows], [row[1] for row in rows])
    picked = [row for row, cosine in zip(rows, cosines, strict=True) if cosine > 0.8]
    with caplog.at_level("INFO", "npsim"):
        assert not npsim.train(picked).is_trained
    assert "all look alike" in caplog.text


def test_a_colon_in_a_file_s_name_changes_nothing(models, rows, write):
    narrow = [row for row in rows if 1 <= row[2] <= 4]
    errors = [
        npsim.evaluate(models["default"], write(name, narrow)).mse for name in ("a.csv", "c:a.csv")
    ]
    assert errors[0] == errors[1]
