"""The models in the package: what they know, how they are named, and how training starts there."""

import logging

import numpy as np
import pytest

import npsim
from benchmarks.accuracy import read_probes
from npsim.model.builtin import BUILT_IN, untrained

FINGERPRINTS = [3369149833, 3721819691, 1444695971]
FAQ = ["How do I reset my password?", "Where is my parcel?", "I want my money back."]


def test_the_weights_never_change():
    """Users' indexes hold these fingerprints. Better weights need a new name."""
    assert [npsim.load(name).fingerprint for name in BUILT_IN] == FINGERPRINTS


def test_base_is_the_default_everywhere(run):
    score = npsim.load("base").score(*FAQ[:2])
    assert npsim.load().score(*FAQ[:2]) == score != npsim.load("mean").score(*FAQ[:2])
    assert run("score", *FAQ[:2]).stdout == f"{score:.4f}\n"
    assert npsim.load().encode(FAQ).shape == (3, 256)


def test_base_knows_negation_and_keeps_unrelated_negated_texts_apart():
    base, probes = npsim.load(), read_probes("dev")
    paraphrase, copy = (
        base.raw(probes["text"], probes[side]) for side in ("paraphrase", "near_copy")
    )
    assert np.mean((paraphrase > copy)[probes["kind"] == "negation"]) >= 0.6
    assert base.score("The shop isn't open today.", "The shop is not open today.") > 0.9
    assert base.score("I can't log in", "I am unable to log in") > base.thresholds.match
    assert base.score("The app does not work", "The app fails to work") > base.thresholds.match
    assert base.score("The password is incorrect", "The password is wrong") > 0.75
    assert base.score("reset my password", "How do I reset my password?") > 0.8
    assert base.score("👍", "👎") < base.thresholds.match
    assert base.score("The shop is not open.", "I do not like fish.") < 0.3
    assert untrained(base.vectors).score("The shop is open.", "The shop is not open.") > 0.8


@pytest.mark.parametrize(
    "query", ["Wo ist mein Paket?", "Où est mon colis ?", "¿Dónde está mi paquete?"]
)
def test_multilingual_finds_an_english_answer(query):
    assert npsim.search(query, FAQ, "multilingual", k=1)[0].row == 1


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_index_of_a_built_in_model_opens_without_its_name(name, run, write):
    run("index", write("faq.txt", "\n".join(FAQ)), "-m", name, "-o", "faq.index")
    expected = npsim.search("lost package", FAQ, name)
    assert npsim.search("lost package", "faq.index") == expected
    assert npsim.search("lost package", npsim.index("faq.index")) == expected
    other = "mean" if name == "base" else "base"
    refused = run("search", "x", "--corpus", "faq.index", "-m", other, status=1)
    assert "another model" in refused.stderr


@pytest.mark.parametrize("name", ["base", "multilingual"])
def test_explain_and_trace_take_a_built_in_name(name):
    pair = "the door is open", "the door is not open"
    assert npsim.explain(*pair, name).score == npsim.load(name).score(*pair)
    assert npsim.trace(*pair, name).raw == pytest.approx(npsim.load(name).raw(*pair)[0], abs=1e-5)


def test_a_file_comes_before_a_built_in_model_of_its_name(here):
    npsim.load("mean").save("base")
    assert npsim.load("base").spec.encoder == "mean"
    assert npsim.load().spec.encoder == "residual"


@pytest.mark.parametrize(
    ("options", "start", "is_noted"),
    [
        ({}, "base", False),
        ({"preset": "best", "ensemble": 1}, "base", False),
        ({"head": "cosine", "hidden": 32}, "base", False),
        ({"from_model": "multilingual"}, "multilingual", False),
        ({"from_model": "mean"}, "default", False),
        ({"hidden": 8}, "default", True),
        ({"from_model": "multilingual", "hidden": 8}, "default", True),
        ({"unit_vectors": True}, "default", True),
        ({"preset": "paper", "encoder": "lstm"}, "default", False),
    ],
)
def test_where_training_starts(options, start, is_noted, rows, caplog):
    caplog.set_level(logging.INFO, "npsim")
    almost_still = {"encoder": "residual", "epochs": 1, "lr": 1e-9, "vector_lr": 0}
    model = npsim.train(rows[:200], **almost_still | options)
    assert model.vectors.name == start and model.is_trained
    assert ("starts from the plain table" in caplog.text) == is_noted
    if start != "default":
        assert (model.encode(FAQ) * npsim.load(start).encode(FAQ)).sum(axis=1).min() > 0.95


def test_training_that_cannot_beat_base_keeps_it(rows, here):
    kept = npsim.train(rows[:30], output="kept")
    assert not kept.is_trained and kept.fingerprint == npsim.load().fingerprint
    assert kept.thresholds.match == npsim.load().thresholds.match
    kept.index(FAQ, output="faq.index")
    with pytest.raises(npsim.NpsimError, match="another model"):  # Its scores may be its own.
        npsim.index("faq.index")
    assert npsim.train(rows, from_model="kept", epochs=8).spec.head == "manhattan"


def test_only_a_pretrained_start_gets_the_lower_rate(rows):
    def rate(**options):
        return npsim.train(rows[:200], encoder="residual", epochs=1, **options).settings.lr

    assert [rate(), rate(lr=0.02), rate(from_model="mean")] == [0.006, 0.02, 0.012]


def test_eval_shows_base_beside_the_mean(models, rows):
    def shown(model):
        return list(npsim.evaluate(model, rows[:50]).baselines)[:-1]

    assert shown(models["default"]) == shown("multilingual") == ["base", "untrained mean"]
    assert shown(None) == ["untrained mean"]
    assert shown("mean") == []
