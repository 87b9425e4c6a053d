import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from sacrebleu import corpus_bleu

import npsim
from npsim.nn.arrays import Ragged
from npsim.study import counts, parsing
from npsim.study.translation import experiment, fitting, tatoeba, tuning
from npsim.study.translation.beam import beam_search, log_chances
from npsim.study.translation.translator import as_pairs
from npsim.study.trees import experiment as trees
from npsim.study.trees.forest import plant

TINY = fitting.Recipe(
    width=32, layers=3, epochs=12, batch_size=16, lr=0.01, table_lr=0.02, dropout=0
)
SOURCES = [np.random.default_rng(k).integers(1, 7, 2 + k % 3).tolist() for k in range(420)]
BACKWARDS = as_pairs(SOURCES[20:], [source[::-1] for source in SOURCES[20:]])


def test_the_forest_of_the_worked_example():
    forest = plant(np.arange(4), Ragged(np.array([1, -1, 3, 1]), np.array([0, 4])))
    assert (forest.steps.tolist(), forest.row.tolist()) == ([0, 2, 3, 4], [0, 2, 3, 1])
    assert (forest.child.tolist(), forest.parent.tolist()) == ([1, 0, 2], [2, 3, 3])


def test_a_constituency_tree_s_leaves_read_as_its_sentence(benchmarks):
    split = trees.read_split("dev", "constituency")
    forest = plant(np.arange(len(split.parents.values)), split.parents)
    words = [word for tree in split.words for word in tree]

    def leaves(node):
        children = forest.child[forest.starts[node] : forest.starts[node + 1]]
        return " ".join(map(leaves, children)) or words[forest.row[node]]

    expected = Path(benchmarks, "sick-trees/dev/a.toks").read_text().splitlines()
    assert list(map(leaves, forest.roots[::2])) == expected


def test_the_translator_learns_and_the_beam_agrees_with_training():
    model = fitting.fit(BACKWARDS, 7, TINY, 0, 1)
    found = beam_search(model, SOURCES[:20], 4, 2)
    right = [row[0].tokens == source[::-1] for row, source in zip(found, SOURCES, strict=False)]
    assert np.mean(right) >= 0.9 and set(map(len, found)) == {4}
    last = [row[-1] for row in found]
    forced = log_chances(model, SOURCES[:20], [each.tokens for each in last], 1)
    np.testing.assert_allclose(forced, [each.log_chance for each in last], atol=1e-3)


def test_a_stopped_run_goes_on_to_the_same_model(here, monkeypatch):
    recipe = dataclasses.replace(TINY, epochs=1, dropout=0.2)
    whole = fitting.fit(BACKWARDS, 7, recipe, 0, 1)
    monkeypatch.setattr(fitting, "STEPS_A_CHECKPOINT", 10)
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "progress", lambda steps, title: steps[:13])
        fitting.fit(BACKWARDS, 7, recipe, 0, 1, here / "saved")
    np.testing.assert_array_equal(
        fitting.fit(BACKWARDS, 7, recipe, 0, 1, here / "saved").table, whole.table
    )


@pytest.fixture(scope="module")
def lists(texts):
    """Each candidate has lost some words. The first feature is noise, and the second tells."""
    rng, references = np.random.default_rng(0), texts[:60]
    lost = rng.integers(4, size=(60, 5))
    candidates = [
        [" ".join(text.split()[n:]) for n in row]
        for text, row in zip(references, lost, strict=True)
    ]
    features = np.dstack([rng.normal(size=lost.shape), rng.normal(-lost, 0.3)])
    found = tuning.Lists.of(features, candidates, references)
    chosen = [row[k] for row, k in zip(candidates, features[:, :, 0].argmax(axis=1), strict=True)]
    assert found.bleu([1, 0]) == pytest.approx(corpus_bleu(chosen, [references]).score)
    return found


def test_the_line_search_is_exact(lists):
    w = np.array([1.0, 0.2])
    line = tuning.bleu_line(lists, w, 1)
    for step in np.linspace(-5, 5, 41):
        assert line.values[line.edges.searchsorted(step)] == lists.bleu(w + [0, step])


@pytest.mark.parametrize("name", tuning.TUNERS)
def test_each_tuning_finds_the_telling_feature(name, lists):
    start = np.array([1.0, 0])
    tuned = tuning.TUNERS[name](lists, start, np.random.default_rng(0))
    assert lists.bleu(tuned) > lists.bleu(start) + 5


def test_counts_follow_their_definition(monkeypatch):
    monkeypatch.setattr(counts, "SKIPPED", 0)
    monkeypatch.setattr(counts, "CONTEXTS", 2)
    corpus = counts.Corpus.of(["red cars go", "go go", "car car red car", "blue"])
    assert corpus.spelt[:2] == ["car", "go"]
    (red,) = corpus.word_vectors(["red"]).of_words(["red"])
    assert red == pytest.approx([(4 / 5) / (4 / 7), (1 / 5) / (3 / 7)])
    seen, unseen = corpus.phrase_vectors([("red", "car"), ("car", "blue")], 0)
    assert seen == pytest.approx([(2 / 3) / (4 / 7), (1 / 3) / (3 / 7)]) and not unseen.any()


def test_no_held_out_sentence_is_trained_on(benchmarks):
    train, test = (trees.read_split(name, "constituency") for name in ("train", "test"))
    kept = trees.without(train, test)
    assert 4300 < len(kept.labels) < 4450 and len(kept.parents) == len(kept.words)
    data = tatoeba.load()
    seen = {text for pairs in data.train.values() for side in pairs for text in side}
    assert seen.isdisjoint(text for pairs in data[1:] for side in pairs for text in side)


def test_the_report_has_every_further_experiment(benchmarks, here, monkeypatch):
    whole = tatoeba.load()

    def cut(pairs, count):
        return tatoeba.Parallel(pairs.sources[:count], pairs.targets[:count])

    train = {language: cut(pairs, 200) for language, pairs in whole.train.items()}
    monkeypatch.setattr(
        tatoeba, "load", lambda: tatoeba.Data(train, *(cut(p, 8) for p in whole[1:]))
    )
    monkeypatch.setattr(trees, "CONFIG", dataclasses.replace(trees.CONFIG, hidden=8, epochs=1))
    for module in (experiment, parsing):
        monkeypatch.setattr(module, "RECIPE", dataclasses.replace(TINY, epochs=1))
    chosen = ["trees", "translation", "parsing"]
    figures = npsim.reproduce(experiment=chosen, seeds=1, threads=1)
    assert len(figures["trees"]) == 4 and min(row["test"][0] for row in figures["trees"]) > 0.2
    assert json.loads(Path("report.json").read_text()) == figures
    page = Path("report.html").read_text()
    assert all(title in page for title in ("Tree-LSTMs", "zero-shot", "Semantic parsing"))


def test_an_experiment_without_its_data_says_so(rows, run, write, monkeypatch):
    monkeypatch.delenv("NPSIM_DATA", raising=False)
    assert "sick-trees" in run("reproduce", "--experiment", "trees", status=1).stderr
    assert "own data" in run("reproduce", "sick", "--experiment", "trees", status=2).stderr
