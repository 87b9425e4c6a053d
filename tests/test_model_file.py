import dataclasses
import json
import lzma
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npsim
from npsim.indexing import database
from npsim.model import storage
from npsim.nn.registry import ENCODERS

STORED = Path(__file__).with_name("stored")


def test_a_saved_model_scores_the_same(model, texts, here):
    model.save("m.safetensors")
    loaded = npsim.load("m.safetensors")
    np.testing.assert_array_equal(loaded.score(texts, texts[::-1]), model.score(texts, texts[::-1]))
    assert (loaded.thresholds, loaded.label_range, loaded.settings) == (
        model.thresholds,
        model.label_range,
        model.settings,
    )
    assert loaded.fingerprint == model.fingerprint and os.listdir() == ["m.safetensors"]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_every_encoder_trains_saves_and_loads(encoder, rows, here):
    model = npsim.train(
        rows,
        encoder=encoder,
        hidden=4,
        layers=2,
        skip_connections=True,
        epochs=2,
        epoch_pairs=0,
        output="m",
    )
    assert model.history[1]["loss"] < model.history[0]["loss"]
    assert npsim.load("m").score(*rows[0][:2]) == model.score(*rows[0][:2])


def test_a_transposed_array_is_stored_whole(here):
    array = np.arange(6.0).reshape(2, 3).T
    storage.write("f", "model", {}, {"a": array})
    with storage.read("f", "model") as (_, tensors):
        np.testing.assert_array_equal(tensors["a"], array)


@pytest.mark.parametrize("folder", sorted(STORED.glob("format-*")), ids=lambda folder: folder.name)
def test_files_of_every_released_format_still_open(folder):
    for name, (a, b, score) in json.loads((folder / "scores.json").read_text()).items():
        assert npsim.load(folder / name).score(a, b) == pytest.approx(score, abs=1e-5)
    index = npsim.index(folder / "corpus.index", folder / "residual.model")
    hit = index.search("where is my parcel")[0]
    assert (hit.id, hit.text) == ("B", "where is my parcel")
    assert len(index) > 200
    assert index.search("my order is here", k=1) == index.search("my order is here", 1, exact=True)


@pytest.mark.parametrize("folder", sorted(STORED.glob("format-*")), ids=lambda folder: folder.name)
def test_files_with_the_default_tokeniser_keep_their_tokens(folder, here):
    """The texts hold what later rules read in another way: soft hyphens, powers and Telugu."""
    Path("m").write_bytes(lzma.decompress((folder / "wordpieces.model.xz").read_bytes()))
    expected = json.loads((folder / "wordpieces.json").read_text("utf-8"))
    for index, model in (("wordpieces.index", "m"), ("untrained.index", None)):
        opened = npsim.index(folder / index, model)
        for query, hits in expected[index].items():
            found = {hit.text: hit.score for hit in opened.search(query)}
            assert found == pytest.approx(hits, abs=1e-5)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/jobs.model")), ids=lambda p: p.parent.name)
def test_stored_categories_and_rules_for_matching_give_the_same_answers(path):
    expected, support = json.loads(path.with_suffix(".json").read_text()), Path(__file__).parents[1]
    tables = (support / f"examples/support/{name}.csv" for name in ("customers", "orders"))
    np.testing.assert_allclose(npsim.match(*tables, path).pairs, expected["pairs"], atol=1e-5)
    texts, categories, scores = zip(*expected["verdicts"], strict=True)
    _, *found = zip(*npsim.classify(texts, path, threshold=0).rows(), strict=True)
    assert found == [categories, pytest.approx(scores, abs=1e-4)]


def test_the_current_format_has_stored_examples():
    assert (STORED / f"format-{max(storage.FORMAT, database.FORMAT)}").is_dir()


@settings(max_examples=200)
@given(data=st.data())
def test_a_damaged_model_is_refused_or_unchanged(data, tmp_path_factory):
    original = STORED / "format-1" / "align.model"
    content = bytearray(original.read_bytes())
    at = data.draw(st.one_of(st.integers(0, 4000), st.integers(0, len(content) - 1)))
    content[at : at + data.draw(st.sampled_from([0, 1, 1, 10**9]))] = data.draw(
        st.binary(max_size=1)
    )
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content)
    try:
        loaded = npsim.load(path)
    except npsim.NpsimError as error:
        assert "damaged" in str(error)
    else:
        assert loaded.fingerprint == npsim.load(original).fingerprint


def test_a_table_too_small_for_its_tokeniser_is_refused(models, here):
    model = models["char"]
    dataclasses.replace(model, vectors=model.vectors._replace(table=model.vectors.table[:5])).save(
        "m"
    )
    with pytest.raises(npsim.NpsimError, match="lacks rows"):
        npsim.load("m")


def test_a_later_format_asks_for_an_upgrade(models, here, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", storage.FORMAT + 1)
        models["char"].save("m")
    with pytest.raises(npsim.NpsimError, match="Upgrade"):
        npsim.load("m")


def test_a_failed_save_leaves_the_old_model(models, here, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    Path("m").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(npsim.NpsimError, match="No space"):
        models["char"].save("m")
    assert Path("m").read_bytes() == b"old" and os.listdir() == ["m"]


def test_a_model_does_not_tell_where_it_was_trained(rows, write, here):
    write("first.csv", rows[:200])
    model = npsim.train(
        rows[200:], pretrain=here / "first.csv", epochs=1, encoder="mean", output="m"
    )
    assert (
        model.settings.pretrain == "first.csv" and here.name.encode() not in Path("m").read_bytes()
    )


def test_training_s_settings_may_come_and_go(models, here):
    models["char"].save("m")
    with storage.read("m", "model") as (record, tensors):
        record["provenance"]["settings"] |= {"warm_up": 10, "optimizer": "retired"}
    storage.write("m", "model", record, tensors)
    loaded = npsim.load("m")
    assert loaded.fingerprint == models["char"].fingerprint and loaded.settings.batch_size == 30


def test_format_1_keeps_its_settings_and_thresholds():
    model = npsim.load(STORED / "format-1" / "align.model")
    assert (model.settings.head, model.settings.ensemble) == ("align", len(model.members))
    assert (model.thresholds.precision, model.thresholds.related) == (0.9, 0.6)


def test_an_unknown_setting_asks_for_an_upgrade(models, here):
    models["char"].save("m")
    with storage.read("m", "model") as (record, tensors):
        record["spec"]["attention"] = True
    storage.write("m", "model", record, tensors)
    with pytest.raises(npsim.NpsimError, match="attention.*Upgrade"):
        npsim.load("m")
