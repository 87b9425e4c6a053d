"""`distill`: a model from unlabelled texts and a teacher."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import npsim
from npsim.retrieval import neighbours
from npsim.training import teachers

TOPICS = [("apple", "river"), ("violin", "tiger"), ("cloud", "hammer"), ("desert", "button")]
TOPIC_OF = {word: k for k, words in enumerate(TOPICS) for word in words}


def teacher(texts):
    """It knows what no vectors do: that an apple is a river, and a violin a tiger."""
    beginnings, _, words = zip(*(text.rpartition(" ") for text in texts), strict=True)
    topics = np.eye(4)[[TOPIC_OF[word] for word in words]]
    return np.hstack([topics, npsim.load().encode(beginnings)])


@pytest.fixture(scope="module")
def unlabelled(texts):
    words = list(TOPIC_OF)
    return [f"{text} {words[k % 8]}" for k, text in enumerate(texts[::5][:240])]


@pytest.fixture(scope="module")
def student(unlabelled):
    return npsim.distill(unlabelled, teacher=teacher, epochs=12, batch_size=16)


def test_the_student_learns_what_only_the_teacher_knows(student):
    query = "Send me the invoice. apple"
    candidates = ["Where is my parcel? river", "Where is my parcel? violin"]
    assert np.diff(npsim.load().score(query, candidates)) > -0.03
    assert np.diff(student.score(query, candidates)) < -0.2


def test_it_is_an_ordinary_model(student, rows, here):
    student.save("m")
    loaded = npsim.load("m")
    assert loaded.score("a cat", "a dog") == student.score("a cat", "a dog")
    assert loaded.provenance["teacher"] == "teacher"
    assert loaded.explain("my apple", "a river").score > 0.5
    assert npsim.trace("my apple", "a river", loaded).encoder == "residual"
    tuned = npsim.train(rows, from_model=loaded, epochs=2)
    assert npsim.evaluate(tuned, rows).pearson > npsim.evaluate(loaded, rows).pearson


def test_its_score_merges_no_rows_unless_asked(student):
    pair = ["send me the red apple today", "send me the red river today"]
    assert student.dedupe(pair).kept == [0, 1]
    assert student.dedupe(pair, threshold=0.8).kept == [0]


def test_its_threshold_passes_as_many_pairs_as_the_built_in_one_s(student, unlabelled):
    def share(model):
        vectors = model.encode(unlabelled)
        return np.mean(vectors @ vectors.T >= model.thresholds.match)

    assert student.thresholds.match != npsim.load().thresholds.match
    assert share(student) == pytest.approx(share(npsim.load()), abs=1e-4)


def test_vectors_line_up_with_the_rows_even_past_blanks_and_repeats(
    unlabelled, student, run, write
):
    lines = ["", unlabelled[0], *unlabelled]
    np.save("v.npy", np.vstack([np.full(260, np.nan), teacher(lines[1:])]))
    command = "distill", write("t.txt", "\n".join(lines)), "--teacher", "v.npy"
    result = run(*command, "--epochs", 12, "--batch-size", 16, "--json")
    assert "before and finds" in result.stderr
    model = npsim.load(json.loads(result.stdout)["model"])
    assert model.score("my apple", "a river") == pytest.approx(
        student.score("my apple", "a river"), abs=0.02
    )


def test_a_teacher_whose_cosines_are_all_high_teaches_the_same(unlabelled, student):
    def squeezed(texts):
        return np.column_stack([teachers.unit_rows(teacher(texts)), np.full(len(texts), 3)])

    model = npsim.distill(unlabelled, teacher=squeezed(unlabelled), epochs=12, batch_size=16)
    pairs = ["my apple"] * 2, ["a river", "a violin"]
    np.testing.assert_allclose(model.score(*pairs), student.score(*pairs), atol=0.05)


def test_a_teacher_that_adds_nothing_costs_no_model(unlabelled, write):
    with pytest.raises(npsim.NpsimError, match="none was saved"):
        npsim.distill(unlabelled, teacher=npsim.load().encode, epochs=1, output=write("m", "old"))
    assert Path("m").read_text() == "old"


def test_vectors_in_another_order_are_refused(unlabelled):
    shuffled = np.random.default_rng(0).permutation(npsim.load().encode(unlabelled))
    with pytest.raises(npsim.NpsimError, match="order of the texts"):
        npsim.distill(unlabelled, teacher=shuffled)


def test_a_column_of_vectors_may_have_zeros_for_missing_ones(unlabelled, caplog):
    vectors = teacher(unlabelled)
    vectors[::10] = 0
    with caplog.at_level("INFO", "npsim"):
        npsim.distill(unlabelled, teacher=pd.Series(list(vectors)), hidden=4, batch_size=16)
    assert "Leaving out 24 texts" in caplog.text and "on 195 texts" in caplog.text


def test_another_teacher_of_the_same_name_is_not_served_from_the_cache(unlabelled, here):
    for sign in (1, -1):
        found = teachers.read_by_teacher(unlabelled, lambda some, by=sign: by * teacher(some), here)
        np.testing.assert_allclose(found, teachers.unit_rows(sign * teacher(unlabelled)), atol=1e-3)


def test_a_stopped_teacher_goes_on_where_it_was(unlabelled, here, monkeypatch):
    monkeypatch.setattr(teachers, "CHUNK", 60)
    calls = []

    def tiring(texts):
        calls.append(len(texts))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return teacher(texts)

    with pytest.raises(KeyboardInterrupt):
        npsim.distill(unlabelled, teacher=tiring, output="m")
    npsim.distill(unlabelled, teacher=tiring, output="m", hidden=4)
    assert calls == [60, 60, 60, 1, 1, 60, 60] and os.listdir() == ["m"]


def test_many_texts_are_sampled(unlabelled):
    seen = []
    npsim.distill(
        unlabelled, teacher=lambda some: seen.extend(some) or teacher(some), max_texts=100, epochs=1
    )
    assert len(set(seen)) == len(seen) == 100


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.ones((7, 4)), "7 vectors for 240 texts"),
        (np.ones(240), "a vector in each row"),
        (np.full((240, 4), np.inf), "not finite"),
        (np.array([{}] * 240), "not a NumPy array of numbers"),
    ],
)
def test_bad_vectors_are_named(vectors, message, unlabelled, run, write):
    np.save("v.npy", vectors)
    command = "distill", write("t.txt", "\n".join(unlabelled)), "--teacher", "v.npy"
    assert message in run(*command, status=1).stderr and not Path("model.safetensors").exists()


def test_too_few_texts_are_refused(unlabelled):
    with pytest.raises(npsim.NpsimError, match="50 distinct texts"):
        npsim.distill(unlabelled[:50] * 3, teacher=teacher)


def test_a_sentence_transformers_folder_teaches(here):
    library = pytest.importorskip("sentence_transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(
        models.WordLevel({"?": 4} | {w: 5 + k for k, w in enumerate(TOPIC_OF)}, "?")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    table = np.vstack([np.zeros((5, 260)), teacher(list(TOPIC_OF))]).astype(np.float32)
    module = library.sentence_transformer.modules.StaticEmbedding(tokenizer, table)
    library.SentenceTransformer(modules=[module]).save("folder", create_model_card=False)
    found = teachers.read_by_teacher(["my apple", "a tiger"], here / "folder", None)
    np.testing.assert_allclose(found, teachers.unit_rows(table[[5, 8]]), atol=1e-3)
    assert teachers.teacher_name(here / "folder") == "folder"


def test_cells_find_most_true_neighbours(texts, monkeypatch):
    vectors = npsim.load("mean").encode(texts)
    exact = neighbours.nearest_others(vectors, 3, 2)
    cosines = vectors @ vectors.T - 2 * np.eye(len(texts))
    found = np.sort(np.take_along_axis(cosines, exact, 1))
    np.testing.assert_allclose(found, np.sort(cosines)[:, -3:], atol=1e-5)
    monkeypatch.setattr(neighbours, "EXACT_ROWS", 100)
    monkeypatch.setattr(neighbours, "ROWS_PER_CELL", 200)
    rough = neighbours.nearest_others(vectors, 3, 2)
    assert 0.7 < (rough[:, :, None] == exact[:, None, :]).any(axis=2).mean() < 1
